"""Socket Mode: Slack's clicks, commands and mentions, for a service that Slack cannot reach."""

import json
import logging
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from connectors.core.delivery import NotDelivered
from connectors.core.text import load_json
from connectors.slack.api import call, web_client
from connectors.slack.message import SILENT
from connectors.slack.posting import SLACK
from connectors.slack.settings import SlackSettings

if TYPE_CHECKING:
    from slack_sdk.socket_mode.client import BaseSocketModeClient
    from slack_sdk.socket_mode.request import SocketModeRequest

_log = logging.getLogger(__name__)

_CHECK_SECONDS, _MAX_BACKOFF_SECONDS = 1, 60
_HANDLED = ("interactive", "slash_commands", "events_api")

Handler = Callable[[Mapping[str, Any]], dict[str, Any] | None]


class SlackSocket:
    """It keeps a connection up in the background, so that Slack being down never keeps the service from starting."""

    def __init__(self, settings: SlackSettings, handle: Handler) -> None:
        self._settings, self._handle = settings, handle
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="slack-socket", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join(self._settings.timeout_seconds)

    def _run(self) -> None:
        from slack_sdk.socket_mode import SocketModeClient

        assert self._settings.app_token
        token, web = self._settings.app_token.get_secret_value(), web_client(self._settings)
        # The SDK's own reconnecting begins only after a first success, and would not tell why it fails.
        client = SocketModeClient(token, SILENT, web, auto_reconnect_enabled=False, concurrency=4)
        client.socket_mode_request_listeners.append(self._answer)
        wait: float = 0
        while not self._stop.wait(wait):
            try:
                with client.connect_operation_lock:
                    if not client.is_connected():
                        client.wss_uri = str(call(lambda: web.apps_connections_open(app_token=token))["url"])
                        client.connect()
                        if not client.is_connected():
                            raise NotDelivered("Slack's socket could not be opened", "outage")
                        _log.info("Socket Mode is connected to Slack")
                wait = _CHECK_SECONDS
            except Exception as raised:
                error = raised if isinstance(raised, NotDelivered) else SLACK.unreachable(raised)
                wait = min(max(2 * wait, _CHECK_SECONDS, error.retry_after_seconds), _MAX_BACKOFF_SECONDS)
                _log.warning("Socket Mode: %s. Buttons do not work until it connects. Next try in %g s", error, wait)
        client.close()

    def _answer(self, client: "BaseSocketModeClient", request: "SocketModeRequest") -> None:
        """If the work fails there is no acknowledgement, so Slack tells the person that it did."""
        from slack_sdk.socket_mode.response import SocketModeResponse

        try:
            payload = load_json(json.dumps(request.payload))  # As over HTTP: the SDK leaves broken surrogates in.
            answer = self._handle(payload) if request.type in _HANDLED else None
            client.send_socket_mode_response(SocketModeResponse(request.envelope_id, answer))
        except Exception:
            _log.exception("A request from Slack could not be handled")
