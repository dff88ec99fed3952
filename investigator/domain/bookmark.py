"""A place in a recording. Its id spells the place out, so it resolves in any process, with nothing stored."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, cast, get_args
from urllib.parse import quote, unquote

from pydantic import AwareDatetime

from connectors.core.errors import InputError
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import to_datetime, to_nanoseconds
from investigator.domain import wording
from investigator.domain.report import Evidence, EvidenceContent

# People keep these in tickets and chats, so a kind is never renamed.
BookmarkTarget = Literal["place", "span", "versus", "line", "value", "shift", "change", "event", "finding"]

MILLISECOND = 1_000_000
_ID = re.compile(
    r"(?P<service>[^@~]+)@(?P<time>(19[7-9]|2[01]\d)\d-[\dT:.-]{14,18}Z)"
    rf"(~(?P<target>{'|'.join(get_args(BookmarkTarget))})\.(?P<key>[^@~]+))?",
    re.ASCII,
)
# The service holds many recordings, so there a bookmark begins with whose it is.
IN_THE_SERVICE = re.compile(r"(?P<incident>\d{8}-[0-9a-f]{8})/(?P<revision>\d{1,9})/", re.ASCII)


class UnknownPosition(InputError):
    """A bookmark, service or signal that the recording does not hold. The message says what it does hold."""


@dataclass(frozen=True)
class Position:
    service: Identity
    time: int  # In nanoseconds, and a whole number of milliseconds.
    target: BookmarkTarget = "place"
    key: str = ""

    @classmethod
    def of(cls, service: Identity, time: int | datetime, target: BookmarkTarget = "place", key: str = "") -> "Position":
        """Rounded up, so that what happened at this time is not after it."""
        nanoseconds = to_nanoseconds(time) if isinstance(time, datetime) else int(time)
        return cls(service, -(-nanoseconds // MILLISECOND) * MILLISECOND, target, key)

    @classmethod
    def parse(cls, text: str) -> "Position":
        try:
            text = IN_THE_SERVICE.sub("", text.strip(), 1)
            if not (found := _ID.fullmatch(text)) or found["service"].count("/") > 2:
                raise ValueError
            service = Identity(*map(unquote, reversed(found["service"].split("/"))))
            target = cast(BookmarkTarget, found["target"] or "place")
            return cls.of(service, datetime.fromisoformat(found["time"]), target, unquote(found["key"] or ""))
        except ValueError:
            example = "checkout@2026-03-01T12:10:00Z"
            raise UnknownPosition(f"{wording.one_line(text, 80)!r} is not a bookmark, such as {example}") from None

    @property
    def moment(self) -> datetime:
        return to_datetime(self.time)

    @property
    def clock(self) -> str:
        return f"{self.moment:%H:%M:%S} UTC"

    def __str__(self) -> str:
        service = "/".join(map(_quoted, (*self.service.place, self.service.name))).lstrip("/")
        time = self.moment.isoformat(timespec="milliseconds").removesuffix("+00:00").removesuffix(".000")
        return f"{service}@{time}Z" + (f"~{self.target}.{_quoted(self.key)}" if self.key else "")


def _quoted(text: str) -> str:
    return quote(text, safe=":", errors="replace").replace("~", "%7E")


class Bookmark(EvidenceContent, frozen=True):
    """What is at a position, as evidence."""

    id: str
    service: str
    time: AwareDatetime

    @property
    def evidence(self) -> Evidence:
        """It has no number yet."""
        return Evidence(id="", bookmark=self.id, **self.model_dump(exclude={"id", "service", "time"}))
