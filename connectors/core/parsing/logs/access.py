"""The request that an access line reports. It is kept in the line's attributes, so that a replay needs no parsing."""

import re
from typing import Literal

import msgspec

from connectors.core.parsing.logs.line import READ_AS, LogRow

UpstreamFailure = Literal["refused", "timeout"]

STATUS, ROUTE, MICROSECONDS = "access.status", "access.route", "access.microseconds"
UPSTREAM, UPSTREAM_FAILURE = "access.upstream", "access.upstream_failure"
_OWN_FAILURE = "own"  # In place of an `UpstreamFailure`.

METHOD = "GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS"
UNIT = "ns|us|µs|μs|ms|s"
AMOUNT = r"[0-9]{1,15}(?:\.[0-9]+)?"

_MICROSECONDS_IN = {"ns": 1e-3, "us": 1, "µs": 1, "μs": 1, "ms": 1e3, "s": 1e6}
_MAX_MICROSECONDS = 86_400 * 10**6  # More than a day is a timestamp, or in another unit.
_MAX_NAME = 120
_AROUND_THE_PATH = re.compile(r"^[a-z]+://[^/]*|[?#;].*")
_ID = re.compile(r"(?<=/)(?!v[0-9]{1,2}(?:/|$))[^/0-9]*[0-9][^/]*")
# HAProxy's termination states, and Envoy's response flags.
_FLAGS: dict[UpstreamFailure, re.Pattern[str]] = {
    "refused": re.compile(r"^[SD][CH]..$|\bU[FHC]\b"),
    "timeout": re.compile(r"^(?:s[CHQ]|C[CHQ])..$|\bUT\b"),  # With a C, the client gave up waiting first.
}
# No flag, or only that the upstream failed each retry too, or that its answer was malformed.
_PASSED_ON = ("-", "URX", "PH-")
# These say that the next hop failed. A 503 may be the program's own.
_GATEWAY_STATUSES: dict[int, UpstreamFailure] = {502: "refused", 504: "timeout"}


class Access(msgspec.Struct, gc=False):
    status: int
    method: str = ""
    path: str = ""
    minutes: str = ""  # Go writes a long duration as 1m30s.
    duration: str = ""
    unit: str = ""
    upstream: str = ""
    flags: str = ""

    @property
    def route(self) -> str:
        """Without the query and the ids, which would make each request a route of its own."""
        path = _ID.sub("{id}", _AROUND_THE_PATH.sub("", self.path)[:_MAX_NAME])
        return f"{self.method} {path}".strip()

    @property
    def microseconds(self) -> int | None:
        if not (self.duration and self.unit):
            return None
        value = round(float(self.duration) * _MICROSECONDS_IN[self.unit]) + int(self.minutes or 0) * 60 * 10**6
        return value if value <= _MAX_MICROSECONDS else None

    @property
    def upstream_failure(self) -> UpstreamFailure | None:
        if self.status < 500:
            return None
        if self.flags:  # With none set, the proxy only passed on its upstream's answer.
            return next((failure for failure, flags in _FLAGS.items() if flags.search(self.flags)), None)
        return _GATEWAY_STATUSES.get(self.status)

    @property
    def is_proxys_own(self) -> bool:
        """A 5xx for a reason of its own, such as a limit or a missing route."""
        flagged = bool(self.flags) and not self.flags.startswith(_PASSED_ON)
        return self.status >= 500 and flagged and not self.upstream_failure


def lift_access(line: LogRow, access: Access) -> None:
    upstream = access.upstream.strip("-")[:_MAX_NAME]
    values = {
        STATUS: access.status,
        ROUTE: access.route or None,
        MICROSECONDS: access.microseconds,
        UPSTREAM: upstream or None,
        UPSTREAM_FAILURE: _OWN_FAILURE if access.is_proxys_own else access.upstream_failure,
    }
    line.attributes |= {key: value for key, value in values.items() if value is not None}
    line.attributes.setdefault(READ_AS, "access")
