"""The DNS, TCP, HTTP and TLS checks. Each gives the target's answer, or raises where there was none."""

import socket
import ssl
import time
from base64 import b64encode
from contextlib import closing
from datetime import UTC, datetime
from http.client import HTTPConnection
from urllib.parse import unquote_to_bytes, urlsplit

from cryptography import x509

from connectors.core.errors import SourceError
from connectors.core.telemetry.inspections import Reachability
from connectors.network.connection import TargetConnection, does_not_exist, is_address

# OpenSSL's verification codes. It gives those for a name or a date only once it has found a trusted issuer.
_NOT_YET_VALID, _EXPIRED, _WRONG_NAME, _WRONG_ADDRESS = 9, 10, 62, 64


def check_dns(route: TargetConnection) -> Reachability:
    host, started = route.target.host, time.monotonic()
    try:
        addresses = ", ".join(sorted(route.addresses)[:3])
        healthy, what = True, "is an address, and needs no lookup" if is_address(host) else f"resolves to {addresses}"
    except socket.gaierror as error:
        if not does_not_exist(error):
            raise
        healthy, what = False, "does not resolve"
    return Reachability(check="dns", healthy=healthy, summary=f"{host} {what}", seconds=time.monotonic() - started)


def check_tcp(route: TargetConnection) -> Reachability:
    _ = route.addresses  # The lookup is no part of the time to connect.
    started = time.monotonic()
    with route.plain():
        seconds = time.monotonic() - started
    summary = f"{route.target.address} accepts a connection in {seconds * 1000:.0f} ms"
    return Reachability(check="tcp", healthy=True, summary=summary, seconds=seconds)


def check_http(route: TargetConnection) -> Reachability:
    """`http.client` on our own socket knows nothing of proxies or redirects, and the body is left unread."""
    target, parts = route.target, urlsplit(route.target.url)
    headers = {"Host": parts.netloc.rpartition("@")[2], "User-Agent": "incident-investigator", "Connection": "close"}
    if parts.username or parts.password:
        account = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        headers["Authorization"] = f"Basic {b64encode(account).decode()}"
    started = time.monotonic()
    opened = route.secure() if parts.scheme == "https" else route.plain()
    with opened as connection, closing(HTTPConnection(target.host, target.port)) as client:
        client.sock = connection
        client.request("GET", (parts.path or "/") + (f"?{parts.query}" if parts.query else ""), headers=headers)
        with client.getresponse() as reply:
            status, seconds = reply.status, time.monotonic() - started
    healthy = 200 <= status < 400
    if not (healthy or status == 429 or 500 <= status < 600):
        what = "refused us" if status in (401, 403) else "did not take the request"
        raise SourceError(f"{what} (HTTP {status}), which says nothing of its health")
    summary = f"{target.shown_url} answers HTTP {status} in {seconds * 1000:.0f} ms"
    return Reachability(check="http", healthy=healthy, summary=summary, seconds=seconds)


def check_tls(route: TargetConnection) -> Reachability:
    started = time.monotonic()
    rejection = None
    try:
        with route.secure() as connection:
            certificate = _certificate(connection)
    except ssl.SSLCertVerificationError as error:
        rejection = error
        # A rejected certificate can be read only on a connection that does not verify. Nothing is sent on it.
        with route.secure(route.last_address, verify=False) as connection:
            certificate = _certificate(connection)
    now, begins, expires = datetime.now(UTC), certificate.not_valid_before_utc, certificate.not_valid_after_utc

    def found(healthy: bool, what: str, expires: datetime | None = expires) -> Reachability:
        summary = f"The certificate of {route.target.address} {what}"
        seconds = time.monotonic() - started
        return Reachability(check="tls", healthy=healthy, summary=summary, seconds=seconds, expires=expires)

    if expires < now:
        return found(False, f"expired at {expires:%Y-%m-%d %H:%M} UTC")
    if rejection is None:
        days = (expires - now).days
        return found(True, f"is valid, with {days} {'day' if days == 1 else 'days'} left")
    if rejection.verify_code in (_WRONG_NAME, _WRONG_ADDRESS):
        return found(False, "is for another name")
    if rejection.verify_code == _NOT_YET_VALID and now < begins:
        return found(False, f"is not valid until {begins:%Y-%m-%d %H:%M} UTC")
    if rejection.verify_code == _EXPIRED:
        return found(False, "rests on an issuer's certificate that has expired", None)
    raise rejection


def _certificate(connection: ssl.SSLSocket) -> x509.Certificate:
    return x509.load_der_x509_certificate(connection.getpeercert(binary_form=True) or b"")
