"""Socket Mode, on loopback."""

import contextlib
import json
import logging
import threading
import uuid

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.support.slack.workspace import APP

_SILENT = logging.Logger(__name__, logging.CRITICAL)  # Keeps the server's lines out of the logs that tests read.


class Sockets:
    def __init__(self, is_down):
        self.open = []
        self._is_down = is_down
        self._server = None
        self._paths = set()
        self._acks = {}
        self._last = None
        self._changed = threading.Condition()

    def new_url(self):
        if not self._server:
            self._server = serve(
                self._converse,
                "127.0.0.1",
                0,
                process_request=self._admit,
                compression=None,
                ping_interval=0.1,  # The SDK cannot close a connection until its read returns, so wake it often.
                ping_timeout=None,
                close_timeout=0.1,  # The SDK never answers a close frame.
                logger=_SILENT,
            )
            threading.Thread(target=self._server.serve_forever, daemon=True).start()
        path = f"/link/?ticket={uuid.uuid4()}&app_id={APP}"
        self._paths.add(path)
        return f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}{path}"

    def deliver(self, payload, timeout):
        kind = "events_api" if "event" in payload else "slash_commands" if "command" in payload else "interactive"
        self._last = {
            "envelope_id": str(uuid.uuid4()),
            "type": kind,
            "accepts_response_payload": payload.get("type") not in ("block_actions", "event_callback"),
            "payload": payload,
        }
        return self._client(self._last, timeout)

    def redeliver(self, timeout):
        """Returns the envelope's payload and the ack's."""
        assert self._last, "nothing was sent yet"
        self._last = self._last | {"retry_attempt": self._last.get("retry_attempt", 0) + 1, "retry_reason": "timeout"}
        return self._last["payload"], self._client(self._last, timeout)

    def drop(self):
        with self._changed:
            dropped, self.open = self.open, []
        for connection in dropped:
            _disconnect(connection, "refresh_requested")
        with self._changed:  # Like Slack, leave a moment to open the next connection first.
            self._changed.wait_for(lambda: len(self.open) >= len(dropped) or self._is_down(), 3)
        for connection in dropped:
            connection.close()

    def close(self):
        if self._server:
            self._server.shutdown()

    def _client(self, envelope, timeout):
        envelope_id = envelope["envelope_id"]
        with self._changed:
            assert self._changed.wait_for(lambda: self.open, 10), "no app is connected"
            self._acks.pop(envelope_id, None)
            connection = self.open[0]  # Slack picks any one connection; here they take turns.
            self.open = [*self.open[1:], connection]
        connection.send(json.dumps(envelope))
        with self._changed:
            assert self._changed.wait_for(lambda: envelope_id in self._acks, timeout), f"no ack within {timeout} s"
            return self._acks[envelope_id].get("payload")

    def _admit(self, connection, request):
        if self._is_down():
            return connection.respond(503, "Service Unavailable")
        return None if request.path in self._paths else connection.respond(401, "Unauthorized")

    def _converse(self, connection):
        try:
            with self._changed:
                if len(self.open) == 10:
                    _disconnect(connection, "too_many_websockets")
                    return
                hello = {"type": "hello", "num_connections": len(self.open) + 1, "connection_info": {"app_id": APP}}
                connection.send(json.dumps(hello))
                self.open.append(connection)
                self._changed.notify_all()
            for frame in connection:
                ack = json.loads(frame)
                with self._changed:
                    self._acks[ack.get("envelope_id")] = ack
                    self._changed.notify_all()
        except ConnectionClosed:
            pass
        finally:
            with self._changed:
                self.open = [opened for opened in self.open if opened is not connection]


def _disconnect(connection, reason):
    with contextlib.suppress(ConnectionClosed):
        connection.send(json.dumps({"type": "disconnect", "reason": reason, "debug_info": {"host": "stand-in"}}))
