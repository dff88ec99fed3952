"""`investigator serve`."""

import logging
import os
import signal
import socket
import sys
from contextlib import nullcontext
from pathlib import Path

from connectors.core.errors import InputError
from connectors.core.system.private_files import is_open_to_others
from connectors.core.telemetry.addresses import is_loopback
from investigator.analysis.gather.playbooks import load_playbooks
from investigator.domain.settings import Settings
from investigator.infra.db.data_dir import restrict_data_dir
from investigator.infra.observability.logs import start_logging
from investigator.render.postmortem.draft import load_template
from investigator.render.slack.message_text import MessageText
from investigator.server.http.strength import refuse_guessable_secrets

_log = logging.getLogger("investigator")


def run_service(settings: Settings, host: str, port: int, recording: Path | None) -> None:
    _check_rollback(settings)
    load_playbooks(settings.playbooks)  # A broken one should stop us now, not at the first alert.
    load_template(settings.postmortem.template)
    MessageText(settings.links, settings.slack).template()
    with _bind(host, port, settings) as listener:
        import uvicorn

        from investigator.server.http.app import create_app
        from investigator.server.http.authorization import NO_APPROVER
        from investigator.server.service import Service
        from investigator.server.slack_handler import SlackHandler

        if recording:
            from investigator.analysis.gather.recording import Recording

            Recording.open(recording, settings.masker)  # A broken one should stop us now, not at the first alert.
        restrict_data_dir(settings.data_dir)
        service = Service(_with_own_url(settings, listener), recording and recording.absolute())
        start_logging(settings.log_format == "json", service.settings.masker)
        # uvicorn raises the signal again once it has stopped, which by default would skip our own stopping.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        slack = settings.posts_to
        with service, SlackHandler(service, slack) if slack and slack.is_interactive else nullcontext() as handler:
            if not (settings.has_sources or recording):
                _log.warning("No source is set up, so reports will be inconclusive. Set INVESTIGATOR_PROMETHEUS__URL.")
            if settings.shadow:
                _log.warning("Shadow mode is on: reports are stored, and nothing is posted or rolled back.")
            address = f"[{host}]" if ":" in host else host
            _log.info("Incidents are stored in %s", service.database)
            if service.database.is_sqlite and is_open_to_others(Path(str(service.database))):
                _log.warning("Other users can open that file. Make this user its owner, who can make it private.")
            webhooks = f"http://{address}:{listener.getsockname()[1]}/webhooks"
            _log.info("Send alerts to %s/alertmanager, or from Grafana to %s/grafana", webhooks, webhooks)
            unset = "" if settings.links.base else " (messages link there too, until you set external_url)"
            _log.info("The pages are at %s%s", service.settings.links.to(""), unset)
            if slack and slack.bot_token and not slack.is_interactive:
                _log.warning("Slack's messages have no buttons. Set slack.app_token, or slack.signing_secret.")
            if settings.rollback.enabled and not settings.approver_token:
                who = "Only slack.approvers can" if handler and slack and slack.approvers else "No one can"
                _log.warning("%s decide a rollback. Over HTTP, %s.", who, NO_APPROVER)
            app = create_app(service, handler, host)
            config = uvicorn.Config(
                app, log_config=None, log_level="warning", lifespan="off", timeout_graceful_shutdown=10
            )

            class Server(uvicorn.Server):
                async def on_tick(self, counter: int) -> bool:
                    return await super().on_tick(counter) or service.heartbeat.needs_restart

            (server := Server(config)).run([listener])
    if not server.should_exit:  # A start makes the tables, and the queue's own, as nothing else can.
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _check_rollback(settings: Settings) -> None:
    if not settings.rollback.enabled:
        return
    if settings.token is None:  # Even on loopback, where any local program could otherwise approve.
        raise InputError(
            "rollback.enabled lets a request change the cluster, so it needs a token; set INVESTIGATOR_TOKEN"
        )
    if settings.kubernetes is None:
        raise InputError("rollback.enabled needs a cluster to act on; set kubernetes")


def _with_own_url(settings: Settings, listener: socket.socket) -> Settings:
    """For links and commands in messages, unless the settings name a better address."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = settings.links.base or (f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
    return settings.model_copy(update={"external_url": url})


def _bind(host: str, port: int, settings: Settings) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        is_open = not is_loopback(str(address[0]))
        if is_open and not settings.has_token:
            raise InputError(f"--host {host} is open to the network, so it needs a token; set INVESTIGATOR_TOKEN")
        refuse_guessable_secrets(settings, listens_beyond_loopback=is_open)
        listener = socket.socket(family, kind, protocol)
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
            listener.listen()  # Until then, a second service could bind the same port.
        except OSError:
            listener.close()
            raise
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}") from None
    return listener
