"""The labels by which Loki's streams name their origin."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, model_validator

from connectors.core.errors import requiring


def _is_re2(pattern: str) -> str:
    try:
        re.compile(f"(?:{pattern})")
    except re.error as error:
        raise ValueError(f"not a regular expression: {error.msg}") from None
    if re.search(r"\(\?<?[=!]|\\[1-9]", pattern):
        raise ValueError("Loki's regular expressions have no lookaround and no backreferences")
    return pattern


_NO_LABEL = "a label's name may hold only letters, digits and underscores; Loki turns dots into those"
Label = Annotated[str, requiring(re.compile(r"[A-Za-z_]\w*", re.ASCII).fullmatch, _NO_LABEL)]
Labels = tuple[Label, ...]
Form = Literal["name", "app", "pod", "namespace/name", "container", "last resort"]


class StreamLayout(BaseModel, frozen=True, extra="forbid"):
    """`service` is a stream label. The other labels may be structured metadata too. The first that is set counts."""

    name: str
    service: Label | None = None
    form: Form = "name"
    copy_of: Labels = ()
    own_with: Labels = ()
    ignore: tuple[Annotated[str, AfterValidator(_is_re2)], ...] = ()  # Whole values of `service` that name none.
    level: Labels = ()
    level_number: Labels = ()
    trace_id: Labels = ()
    span_id: Labels = ()
    resource: dict[str, Labels] = {}
    attributes: dict[str, Labels] = {}

    @model_validator(mode="after")
    def _has_a_label_to_read(self) -> Self:
        if not self.service and (self.ignore or self.copy_of or self.form != "name"):
            raise ValueError("form, copy_of and ignore need a service label")
        return self

    @property
    def ignored(self) -> str:
        """A pattern for the values that name no service. Empty if all do."""
        return "|".join((*self.ignore, "[^/]*") if self.form == "namespace/name" else self.ignore)


def pooled(layouts: Sequence[StreamLayout]) -> StreamLayout:
    """One layout with the labels of all, since a stream may have any of them, whatever names its service."""

    def joined(lists: Iterable[Labels]) -> Labels:
        return tuple(dict.fromkeys(label for labels in lists for label in labels))

    def merged(tables: Sequence[dict[str, Labels]]) -> dict[str, Labels]:
        return {key: joined(table.get(key, ()) for table in tables) for table in tables for key in table}

    return StreamLayout(
        name="all",
        level=joined(layout.level for layout in layouts),
        level_number=joined(layout.level_number for layout in layouts),
        trace_id=joined(layout.trace_id for layout in layouts),
        span_id=joined(layout.span_id for layout in layouts),
        resource=merged([layout.resource for layout in layouts]),
        attributes=merged([layout.attributes for layout in layouts]),
    )
