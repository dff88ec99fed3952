"""`investigator rollback`, a client of the running service."""

import getpass
import json
from contextlib import closing
from typing import TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from connectors.core.errors import InputError
from connectors.core.http.redirects import location_of, redirect_reason
from connectors.core.http.settings import check_url
from connectors.core.http.transport import Transport
from connectors.core.telemetry.addresses import host_of, is_loopback
from investigator.domain import wording
from investigator.domain.rollback import Choice, DecisionResult, Rollback, Rollbacks
from investigator.domain.settings import Settings

Reply = TypeVar("Reply", bound=BaseModel)

_DEFAULT_URL = "http://127.0.0.1:8080"
_TIMEOUT_SECONDS = 60


class RollbackClient:
    """Each method raises InputError."""

    def __init__(self, settings: Settings, url: str | None) -> None:
        try:
            self._url = check_url(url or settings.links.base or _DEFAULT_URL).rstrip("/")
        except ValueError:
            raise InputError(f"--url: expected the address of the service, such as {_DEFAULT_URL}") from None
        self._is_approver = bool(settings.rollback.approver_token)
        token = settings.rollback.approver_token or settings.token or settings.read_token
        self._headers = {"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}

    def list(self, incident_id: str | None, as_json: bool) -> None:
        path = f"incidents/{quote(incident_id, safe='')}/rollbacks" if incident_id else "rollbacks"
        found = self._request(Rollbacks, path)
        if as_json:
            print(found.model_dump_json(ensure_ascii=True))
            return
        for rollback in found.rollbacks:
            _print_line(f"{rollback.id}  {rollback.incident_id}  {rollback.title}  {rollback.standing}")
        if not found.rollbacks:
            print("No rollback has been suggested.")

    def show(self, rollback_id: str, as_json: bool) -> None:
        rollback = self._request(Rollback, f"rollbacks/{quote(rollback_id, safe='')}")
        if as_json:
            print(rollback.model_dump_json(ensure_ascii=True))
            return
        _describe(rollback)
        print()
        for event in rollback.audit:
            what = f"{event.time:%Y-%m-%dT%H:%M:%SZ}  {event.who}  {event.what}  {event.outcome}"
            _print_line(f"{what}  {event.detail}" if event.detail else what)

    def decide(self, rollback_id: str, choice: Choice, by: str | None, note: str | None) -> bool:
        """Whether the request now stands as decided."""
        decision = {"by": _login_name() if by is None else by, "note": note}
        answer = self._request(DecisionResult, f"rollbacks/{quote(rollback_id, safe='')}/{choice}", decision)
        _print_line(answer.detail)
        _describe(answer.rollback)
        return answer.outcome != "refused"

    def _request(self, model: type[Reply], path: str, body: dict[str, str | None] | None = None) -> Reply:
        method, url = "POST" if body else "GET", f"{self._url}/api/{path}"
        remote = not is_loopback(host_of(url))  # A proxy has a loopback of its own, and would see the token.
        content = json.dumps(body).encode() if body else None
        headers = self._headers | ({"Content-Type": "application/json"} if body else {})
        try:
            with closing(Transport(httpx.create_ssl_context, use_proxy=remote)) as transport:
                reply = transport.send(method, url, content, headers, _TIMEOUT_SECONDS, _read_body)
        except TimeoutError:
            raise InputError(f"the service at {self._url} timed out after {_TIMEOUT_SECONDS:g} s; see --url") from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise InputError(f"the service at {self._url} did not answer: {error}; see --url") from None
        if location := location_of(reply.status_code, reply.headers):
            reason = redirect_reason(reply.status_code, location, self._url, f"/api/{path}", "--url")
            raise InputError(f"the service at {self._url} {reason}")
        if reply.status_code == 401:
            variable = "INVESTIGATOR_ROLLBACK__APPROVER_TOKEN" if body or self._is_approver else "INVESTIGATOR_TOKEN"
            raise InputError(f"the service refused the token; set {variable} to the one that it runs with")
        try:
            if reply.is_success or reply.status_code == 409:
                return model.model_validate_json(reply.content)
            raise InputError(f"{wording.one_line(str(reply.json()['detail']), 300)} (HTTP {reply.status_code})")
        except (ValidationError, ValueError, KeyError, TypeError):
            raise InputError(f"{self._url} answered HTTP {reply.status_code}, but not as the service does") from None


def _read_body(reply: httpx.Response) -> httpx.Response:
    reply.read()
    return reply


def _describe(rollback: Rollback) -> None:
    action = rollback.action
    rows = {
        "Request": rollback.id,
        "Incident": rollback.incident_id,
        "Roll back": rollback.title,
        "Why": action.description,
        "Confidence": action.confidence is not None and wording.percent(action.confidence),
        "Warning": action.warning,
        "By hand": action.command,
        "State": rollback.standing,
        "Until": rollback.deadline and f"{rollback.deadline:%Y-%m-%dT%H:%M:%SZ}",
    }
    for label, value in rows.items():
        if value:
            _print_line(f"{label + ':':<12}{value}")


def _print_line(line: str) -> None:
    print(wording.printable(line).replace("\n", " "))


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        raise InputError("there is no login name; say who is deciding with --by NAME") from None
