"""The TLS check."""

import ssl
import time
from datetime import UTC, datetime

from cryptography import x509

from connectors.core.telemetry.inspections import Reachability
from connectors.network.route import TargetConnection

# OpenSSL's verification codes. It gives those for a name or a date only once it has found a trusted issuer.
_NOT_YET_VALID, _EXPIRED, _WRONG_NAME, _WRONG_ADDRESS = 9, 10, 62, 64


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
