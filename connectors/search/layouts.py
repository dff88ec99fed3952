"""Where a search index holds each part of a log line."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from connectors.core.config.spelling import OR_ONE_ITEM
from connectors.core.parsing.logs.owners import SIDECARS

_Name = Annotated[str, StringConstraints(pattern=r"^[^\s,]+$")]
Names = Annotated[tuple[_Name, ...], OR_ONE_ITEM]
_NOT_FIELDS = {"name", "indices", "sidecars", "message_object"}


class LogLayout(BaseModel, frozen=True, extra="forbid"):
    """Each part is one field or a list, of which the first that a line has wins. See conventions/logs.yaml."""

    name: str
    indices: Names = ()
    time: Names = Field(default=("@timestamp",), min_length=1)
    order: Names = ()
    message: Names = Field(min_length=1)
    message_object: Names = ()
    level: Names = ()
    level_number: Names = ()
    trace_id: Names = ()
    span_id: Names = ()
    span_event: Names = ()
    service: Names = ()
    app: Names = ()
    pod: Names = ()
    container: Names = ()
    sidecars: Names = ()
    namespace: Names = ()
    cluster: Names = ()
    resource: dict[str, Names] = {}
    attributes: dict[str, Names] = {}
    request: dict[str, Names] = {}

    @cached_property
    def all_sidecars(self) -> frozenset[str]:
        return SIDECARS.union(self.sidecars)

    @property
    def naming(self) -> tuple[str, ...]:
        """The fields that can tell a line's service."""
        return *self.service, *self.app, *self.pod, *self.container

    @property
    def origin(self) -> tuple[str, ...]:
        return *self.naming, *self.namespace, *self.cluster

    @property
    def searched(self) -> tuple[str, ...]:
        levels = (*self.level, *self.level_number)
        texts = (*self.message, *self.message_object)
        return _joined(
            [self.time, texts, levels, self.trace_id, self.span_event, self.origin, *self.attributes.values()]
        )

    @property
    def read(self) -> tuple[str, ...]:
        return _joined([self.searched, self.order, self.span_id, *self.resource.values(), *self.request.values()])

    def among(self, present: Collection[str]) -> "LogLayout":
        """Without the fields that a set of lines lacks, which is most of them, so that each line is read quickly."""

        def kept(names: Iterable[str]) -> tuple[str, ...]:
            return tuple(name for name in names if name in present)

        parts: dict[str, object] = {}
        for part in LogLayout.model_fields.keys() - _NOT_FIELDS:
            if isinstance(names := getattr(self, part), dict):
                parts[part] = {key: own for key, fields in names.items() if (own := kept(fields))}
            else:
                parts[part] = kept(names)
        return self.model_copy(update=parts)


def combined(layouts: Sequence[LogLayout]) -> LogLayout:
    """One line can mix layouts, as when Fluent Bit merges ECS keys into its own. So all are read as one."""
    parts: dict[str, object] = {"name": "all"}
    for part in LogLayout.model_fields.keys() - {"name"}:
        values = [getattr(layout, part) for layout in layouts]
        if isinstance(values[0], dict):
            parts[part] = {key: _joined(value.get(key, ()) for value in values) for value in values for key in value}
        else:
            parts[part] = _joined(values)
    return LogLayout.model_validate(parts)


def _joined(lists: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for names in lists for name in names))
