"""What a tool answers."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import AwareDatetime, BaseModel, Field

from investigator.domain.bookmark import Bookmark, Position


@dataclass(frozen=True)
class Move:
    """Where the cursor is afterwards, and the positions to show."""

    to: Position
    note: str
    seen: Sequence[Position] = ()
    detail: str | None = None
    is_origin: bool = False
    opened: bool = False  # What is seen is wanted in full.


class BookmarkRef(BaseModel, frozen=True):
    id: str = Field(description="A bookmark. Cite it, open it with `bookmark`, or pass it as `at`.")
    summary: str


class ToolReply(BaseModel, frozen=True):
    at: str = Field(description="The cursor, as a bookmark.")
    service: str
    time: AwareDatetime
    note: str
    bookmarks: list[BookmarkRef]
    detail: str | None = None
    origin: bool = Field(default=False, description="The causal chain ends here, as far as the recording shows.")
    opened: Bookmark | None = None

    def under(self, prefix: str) -> "ToolReply":
        """With this before each bookmark."""
        mentions = [bookmark.model_copy(update={"id": prefix + bookmark.id}) for bookmark in self.bookmarks]
        opened = self.opened and self.opened.model_copy(update={"id": prefix + self.opened.id})
        return self.model_copy(update={"at": prefix + self.at, "bookmarks": mentions, "opened": opened})
