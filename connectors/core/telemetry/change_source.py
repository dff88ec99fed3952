"""What a source of changes gives."""

from typing import TYPE_CHECKING, Protocol

from connectors.core.errors import SourceError
from connectors.core.telemetry.changes import Change

if TYPE_CHECKING:  # Commands name this protocol before Polars may be loaded.
    from connectors.core.telemetry.queries import Window


class SomeChangesMissing(SourceError):
    """A source could read only some kinds of change."""

    def __init__(self, reason: str, found: list[Change]) -> None:
        super().__init__(reason)
        self.found = found


class ChangeSource(Protocol):
    @property
    def name(self) -> str:
        """What a gap calls it."""

    def changes(self, window: "Window") -> list[Change]:
        """Raises SourceError, which may be SomeChangesMissing."""
