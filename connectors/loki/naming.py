"""Whose a stream is."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import get_args

from connectors.core.config.patterns import TimedPattern
from connectors.core.errors import SourceError
from connectors.core.parsing.logs.owners import SIDECARS, AskedNames, names_of
from connectors.core.telemetry.labels import first_of
from connectors.loki.api import LabelSet
from connectors.loki.layouts import Form, Labels, StreamLayout, pooled


class StreamNaming:
    def __init__(self, layouts: Sequence[StreamLayout]) -> None:
        self.labels = pooled(layouts)
        self.asked = AskedNames()
        self._layouts = [(layout, layout.service, _ignoring(layout)) for layout in layouts if layout.service]
        naming = (label for layout, service, _ in self._layouts for label in (service, *layout.copy_of, *layout.own_with))
        # All the labels that `resource` reads.
        self.telling = tuple({*naming, *(label for names in self.labels.resource.values() for label in names)})

    def resource(self, labels: LabelSet, wanted: Collection[str] = ()) -> dict[str, str] | None:
        """Its OpenTelemetry attributes. None if it names no service."""
        resource, said = present(labels, self.labels.resource), self._said(labels)
        jobs = [job.partition("/") for job in said["namespace/name"]]
        own, pod, container = (next(iter(said[form]), "") for form in ("name", "pod", "container"))
        names = names_of(own, said["app"], pod, container, (name for _, _, name in jobs))
        names = names or [name for name in said["last resort"] if name.rpartition("/")[2] not in SIDECARS][:1]
        if jobs and resource.setdefault("k8s.namespace.name", jobs[0][0]) != jobs[0][0]:
            resource.setdefault("service.namespace", jobs[0][0])
        return resource | {"service.name": self.asked.choose(names, wanted)} if names else None

    def _said(self, labels: LabelSet) -> dict[str, list[str]]:
        said: dict[str, list[str]] = {form: [] for form in get_args(Form)}
        for layout, label, ignored in self._layouts:
            if (value := labels.get(label)) and not ignored(value):
                copied = any(labels.get(other) == value for other in layout.copy_of)
                said["last resort" if copied and not first_of(labels, layout.own_with) else layout.form].append(value)
        return said


def _ignoring(layout: StreamLayout) -> Callable[[str], bool]:
    """Whether a value names no service. It raises SourceError once the layout's patterns have run out of time."""
    pattern = TimedPattern(layout.ignored)

    @cache
    def is_ignored(value: str) -> bool:
        try:
            return pattern.matches_all_of(value)
        except TimeoutError:
            slow = f"the pattern {layout.ignored} of the convention {layout.name} ran out of time"
            raise SourceError(f"could not be read: {slow}") from None

    return is_ignored


def present(labels: LabelSet, wanted: dict[str, Labels]) -> dict[str, str]:
    return {key: value for key, names in wanted.items() if (value := first_of(labels, names))}
