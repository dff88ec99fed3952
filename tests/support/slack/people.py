"""People acting in Slack, as the payloads that an app then gets."""

import copy
import hashlib
import hmac
import json
import time
from urllib.parse import urlencode

from tests.support.slack.blocks import controls_of, options_of
from tests.support.slack.hooks import ResponseUrl
from tests.support.slack.markup import decoded, echoed
from tests.support.slack.workspace import APP, DOMAIN, TEAM

_VERIFICATION_TOKEN = "deprecated-verification-token"


class People:
    """A part of FakeSlack."""

    def click(self, post, label, user="U0ANA"):
        assert not post.deleted, "the post was deleted"
        assert label in post.buttons, f"no button {label!r} among {list(post.buttons)}"
        message = post.as_message()
        block, button = next(
            (block, control)
            for block in echoed(post.blocks)
            for control in controls_of(block)
            if control["type"] == "button" and decoded(control["text"]["text"]) == label
        )
        action = {key: value for key, value in button.items() if key not in ("confirm", "accessibility_label")}
        container = {"type": "message", "message_ts": post.ts, "channel_id": post.channel, "is_ephemeral": False}
        return self._interaction("block_actions", user) | {
            "container": container | ({"thread_ts": post.thread_ts} if post.thread_ts else {}),
            "channel": {"id": post.channel, "name": _channel_name(self.find_channel(post.channel))},
            "message": message,
            "state": {"values": {}},
            "response_url": self._response_url("actions", user, post.channel, post),
            "actions": [action | {"block_id": block["block_id"], "action_ts": self.new_ts()}],
        }

    def submit(self, view, values=None, user="U0ANA"):
        """`values` has, by action_id, a text, an option's value, or a list of those for checkboxes. None clears."""
        assert view["submit"], "the modal has no submit button"
        values, state = values or {}, {}
        for block in view["blocks"]:
            for control in controls_of(block):
                if control["type"] not in ("button", "overflow"):
                    key, value = _filled(control, values)
                    required = block["type"] == "input" and not block.get("optional")
                    assert value or not required, f"{control['action_id']} is required"
                    field = {"type": control["type"], key: value}
                    state.setdefault(block["block_id"], {})[control["action_id"]] = field
        unknown = set(values).difference(*state.values())
        assert not unknown, f"the modal has no input {sorted(unknown)}"
        submitted = copy.deepcopy(view | {"state": {"values": state}})
        return self._interaction("view_submission", user) | {"view": submitted, "response_urls": []}

    def command(self, command, text="", user="U0ANA", channel="#incidents"):
        assert "commands" in self.scopes, "slash commands need the commands scope"
        found = self.find_channel(channel)
        assert found, f"there is no channel {channel}"
        return {
            "token": _VERIFICATION_TOKEN,
            "team_id": TEAM,
            "team_domain": DOMAIN,
            "channel_id": found.id,
            "channel_name": _channel_name(found),
            "user_id": user,
            "user_name": _user_name(user),
            "command": command,
            "text": text,
            "api_app_id": APP,
            "is_enterprise_install": "false",
            "response_url": self._response_url("commands", user, found.id),
            "trigger_id": self._trigger(),
        }

    def mention(self, text, post=None, user="U0ANA", channel="#incidents", **more):
        """A message that names the app, in the thread of a post or in the channel itself."""
        assert "app_mentions:read" in self.scopes, "mentions need the app_mentions:read scope"
        ts, where = self.new_ts(), post.channel if post else self.find_channel(channel).id
        event = {"type": "app_mention", "user": user, "text": f"<@U0APP> {text}", "ts": ts, "event_ts": ts}
        event |= {"channel": where} | ({"thread_ts": post.thread_ts or post.ts} if post else {}) | more
        envelope = {"token": _VERIFICATION_TOKEN, "team_id": TEAM, "api_app_id": APP, "event_id": self.new_id("Ev")}
        return envelope | {"type": "event_callback", "event": event}

    def signed(self, payload, secret=None, timestamp=None):
        """The body and headers of Slack's POST. The time is the real one, since the app compares it with its own."""
        is_event = payload.get("type") in ("event_callback", "url_verification")
        form = payload if "command" in payload else {"payload": json.dumps(payload)}
        body = (json.dumps(payload) if is_event else urlencode(form)).encode()
        timestamp = time.time() if timestamp is None else timestamp
        timestamp = timestamp if isinstance(timestamp, str) else str(int(timestamp))
        key = (self.signing_secret if secret is None else secret).encode()
        digest = hmac.new(key, f"v0:{timestamp}:".encode() + body, hashlib.sha256).hexdigest()
        return body, {
            "Content-Type": "application/json" if is_event else "application/x-www-form-urlencoded",
            "X-Slack-Request-Timestamp": timestamp,
            "X-Slack-Signature": f"v0={digest}",
        }

    def _interaction(self, kind, user):
        return {
            "type": kind,
            "token": _VERIFICATION_TOKEN,
            "api_app_id": APP,
            "team": {"id": TEAM, "domain": DOMAIN},
            "user": {"id": user, "username": _user_name(user), "name": _user_name(user), "team_id": TEAM},
            "enterprise": None,
            "is_enterprise_install": False,
            "trigger_id": self._trigger(),
        }

    def _trigger(self):
        trigger = self.new_id("1000.2000.")
        self.triggers[trigger] = self.clock()
        return trigger

    def _response_url(self, kind, user, channel_id, post=None):
        path = self.new_id(f"/{kind}/{TEAM}/")
        self.response_urls[path] = ResponseUrl(self.clock(), user, channel_id, post)
        return self.url + path


def _user_name(user):
    return user[1:].lstrip("0").lower()


def _channel_name(channel):
    if channel.id.startswith("D"):
        return "directmessage"
    return "privategroup" if channel.private else channel.name


def _filled(control, values):
    """The key under which Slack reports this control's state, and that state."""
    name = control["action_id"]
    if control["type"] == "plain_text_input":
        text = values.get(name, control.get("initial_value")) or None
        least, most = control.get("min_length", 0), control.get("max_length", 3000)
        assert text is None or least <= len(text) <= most, f"{name} takes {least} to {most} characters"
        return "value", text

    offered = {option["value"]: option for option in options_of(control)}

    def option(value):
        assert value in offered, f"{name} has no option {value!r} among {list(offered)}"
        return offered[value]

    if control["type"] == "checkboxes":
        initial = [option["value"] for option in control.get("initial_options", [])]
        return "selected_options", [option(value) for value in values.get(name, initial) or []]
    value = values.get(name, control.get("initial_option", {}).get("value"))
    return "selected_option", None if value is None else option(value)
