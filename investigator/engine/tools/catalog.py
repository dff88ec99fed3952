"""The one list of tools. Their names and arguments are public: they may be added to, and never renamed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BaseModel, Field, create_model

from investigator.domain.bookmark import Position
from investigator.domain.user_input import validated
from investigator.engine.tools import inspection, navigation
from investigator.engine.tools.bookmarks import BookmarkResolver
from investigator.engine.tools.reply import BookmarkRef, Move, ToolReply

_Text = Annotated[str, Field(max_length=300)]
_ANOTHER = "Another service than the cursor's."


@dataclass(frozen=True)
class Tool:
    run: Callable[..., Move]
    description: str
    arguments: Mapping[str, str] = field(default_factory=dict)  # Each is optional, and comes with its meaning.

    @property
    def name(self) -> str:
        return self.run.__name__

    def model(self, **more: Any) -> type[BaseModel]:
        fields: dict[str, Any] = {
            name: (int, Field(0, ge=0, description=told)) if name == "frame" else (_Text, Field("", description=told))
            for name, told in self.arguments.items()
        }
        return create_model(self.name, __config__={"extra": "forbid"}, **fields, **more)

    def use(self, resolver: BookmarkResolver, at: Position, arguments: Mapping[str, object]) -> ToolReply:
        """Raises InputError, with what would have been understood."""
        given = validated(self.model(), {name: value for name, value in arguments.items() if value is not None})
        resolver.open(at)
        move = self.run(resolver, at, **given.model_dump())
        seen = [resolver.open(position) for position in dict.fromkeys(move.seen)]
        return ToolReply(
            at=str(move.to),
            service=move.to.service.name,
            time=move.to.moment,
            note=move.note,
            bookmarks=[BookmarkRef(id=bookmark.id, summary=bookmark.summary) for bookmark in seen],
            detail=move.detail,
            origin=move.is_origin,
            opened=seen[0] if move.opened else None,
        )


_TOOLS = (
    Tool(inspection.where_am_i, "The cursor's service and time, what is wrong there, its neighbours and its signals."),
    Tool(
        navigation.step_to_cause,
        "Move from a failing or slow request to the span or service that caused it. Repeat until `origin` is true.",
        {"service": "Step into this dependency, in place of the one to blame."},
    ),
    Tool(
        inspection.value_of,
        "The value of a metric at the cursor, beside its usual value.",
        {"signal": "Such as error_ratio. With none, the most unusual ones.", "service": _ANOTHER},
    ),
    Tool(
        navigation.last_change,
        "Move back to when a metric last changed, and list its other changes. For restarts, the signal is `restarts`.",
        {"signal": "With none, any.", "service": _ANOTHER},
    ),
    Tool(
        navigation.first_occurrence,
        "Move back to the first occurrence of the error at the cursor, or of a text in logs and errors.",
        {"text": "Plain text, in any case.", "service": "Only in this service."},
    ),
    Tool(
        inspection.logs_here,
        "The log lines and the stack trace at the cursor.",
        {"text": "Only lines that hold this.", "service": _ANOTHER},
    ),
    Tool(
        inspection.source_at_frame,
        "The file, line, function and deployed version of a frame of the stack trace at the cursor.",
        {"frame": "1 is the innermost. With none, the innermost that is not a library's."},
    ),
    Tool(
        inspection.changes_before,
        "What came just before the cursor: deploys, other changes, warnings, and the start of each symptom.",
        {"service": "Only in this service."},
    ),
    Tool(inspection.compare_with_good, "How the bad request at the cursor differs from a good one."),
    Tool(inspection.bookmark, "Open a bookmark in full and move the cursor to it, or get the bookmark of the cursor."),
)
TOOLS = {tool.name: tool for tool in _TOOLS}
