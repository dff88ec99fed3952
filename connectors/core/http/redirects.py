"""No redirect is followed, since the credentials would go along. The message says what to set instead."""

from collections.abc import Mapping
from urllib.parse import quote, urljoin, urlsplit

from connectors.core.errors import SourceError

_LONGEST_PATH = 80


class Redirected(SourceError):
    def __init__(self, reason: str, location: str) -> None:
        super().__init__(reason, down=True)
        self.location = location  # As it was sent, so it may hold a secret.


def location_of(status: int, headers: Mapping[str, str]) -> str | None:
    return headers.get("Location") if 300 <= status < 400 else None


def redirect_reason(status: int, location: str, base_url: str, target: str | None, setting: str) -> str:
    """`target` is what was asked for below `base_url`. It is None where the URL's path is a secret."""
    prefix, asked = f"sent a redirect (HTTP {status})", (target or "").partition("?")[0]
    try:
        there = urlsplit(urljoin(base_url + asked, location))
    except ValueError:
        return f"{prefix} to an address that is not valid; check {setting}"
    origin = _plain(f"{there.scheme}://{there.netloc.rpartition('@')[2]}")
    own = urlsplit(base_url)
    is_same_server = (own.scheme, own.netloc) == (there.scheme, there.netloc)
    if target is None:
        place = "another path on the same server" if is_same_server else origin
        return f"{prefix} to {place}, which is not followed; set {setting} to the final address"
    path = _plain(there.path) if len(there.path.removesuffix(asked)) <= _LONGEST_PATH else ""
    if path.endswith(asked) and (moved := origin + path.removesuffix(asked)) != base_url:
        return f"{prefix}, which is not followed; if you trust the new address, set {setting} to {moved}"
    place = path if is_same_server and path else origin + path
    return f"{prefix} to {place}, which is not followed; check {setting}, and the credentials if that is a sign-in"


def _plain(text: str) -> str:
    """A server wrote it, and a terminal or a report will show it."""
    return quote(text, safe="/:%[]=+,*~", errors="replace")
