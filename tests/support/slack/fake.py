"""The stand-in itself, which joins the other parts."""

import time

from tests.support.slack import api, hooks
from tests.support.slack.blocks import Refused, check_modal
from tests.support.slack.people import People
from tests.support.slack.rates import Throttled
from tests.support.slack.sockets import Sockets
from tests.support.slack.workspace import Workspace
from tests.support.stand_in import Reply, StandIn

_SCOPES = ("app_mentions:read", "chat:write", "chat:write.public", "commands")


class FakeSlack(StandIn, Workspace, People):
    def __init__(self, scopes=_SCOPES, rate_limited=False, clock=time.monotonic):
        StandIn.__init__(self, self._answer)
        Workspace.__init__(self, rate_limited, clock)
        self.scopes = list(scopes)
        self.bot_token = "xoxb-stand-in"
        self.app_token = "xapp-stand-in"
        self.signing_secret = "stand-in-signing-secret"
        self.api_url = f"{self.url}/api/"
        self.webhook_url = f"{self.url}/services/T000/B000/secret"
        self.messages = []  # What the incoming webhook accepted.
        self.scripted = []  # Replies to give before accepting anything.
        self.down = False
        self.refused = []  # Error codes, other than scripted ones.
        self.throttled = 0
        self.response_urls = {}
        self.sockets = Sockets(lambda: self.down)

    def __exit__(self, *error):
        super().__exit__(*error)
        self.sockets.close()

    @property
    def connected(self):
        return len(self.sockets.open)

    def over_socket(self, payload, timeout=3):
        """The payload of the app's ack, or None. Slack waits three seconds for it."""
        return self.acknowledged(payload, self.sockets.deliver(payload, timeout))

    def redeliver(self, timeout=3):
        return self.acknowledged(*self.sockets.redeliver(timeout))

    def drop_sockets(self):
        self.sockets.drop()

    def acknowledged(self, payload, answer):
        """Checks and shows what an app put in its ack, and returns it. Over HTTP, pass the response's JSON."""
        try:
            with self.lock:
                if answer and "command" in payload:
                    hooks.reply(self, payload["user_id"], payload["channel_id"], answer)
                elif answer and payload.get("type") == "view_submission":
                    _check_response_action(payload["view"], answer)
        except Refused as refused:
            raise AssertionError(f"Slack would show an error for this ack: {refused}") from None
        return answer

    def _answer(self, request):
        is_api = request.path.startswith("/api/")
        with self.lock:
            if self.down:
                return Reply(503, "Service Unavailable")
            if self.scripted:
                return self.scripted.pop(0)
            try:
                return self._accept(request, is_api)
            except Throttled as throttled:
                self.throttled += 1
                code = "ratelimited" if is_api else "rate_limited"
                self.refused.append(code)
                return Reply(429, {"ok": False, "error": code} if is_api else code, {"Retry-After": throttled.seconds})
            except Refused as refused:
                self.refused.append(refused.code)
                if is_api:
                    return Reply(200, {"ok": False, "error": refused.code} | refused.details)
                return Reply(hooks.STATUSES.get(refused.code, 400), refused.code)

    def _accept(self, request, is_api):
        if is_api:
            return Reply(200, {"ok": True} | api.call(self, request), {"x-oauth-scopes": ",".join(self.scopes)})
        is_response = request.path.startswith(("/actions/", "/commands/"))
        (hooks.respond if is_response else hooks.incoming)(self, request)
        return Reply(200, "ok")


def _check_response_action(view, answer):
    match answer:
        case {"response_action": "errors", "errors": dict(errors)}:
            inputs = {block["block_id"] for block in view["blocks"] if block["type"] == "input"}
            assert errors and set(errors) <= inputs, f"errors go under the block_id of an input: {sorted(inputs)}"
            assert all(isinstance(error, str) for error in errors.values()), "an error is a string"
        case {"response_action": "update" | "push", "view": next_view}:
            check_modal(next_view)
        case _:
            assert answer.get("response_action") == "clear", f"not an answer to a submission: {answer}"
