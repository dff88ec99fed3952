"""What differs where a rollout swaps a generated ConfigMap for the next, as kustomize has it do."""

import re
from collections.abc import Iterable, Iterator, Mapping

from connectors.core.telemetry.queries import Window
from connectors.kubernetes.config_maps import ConfigMap, MapContent, MapName, uses_of_maps
from connectors.kubernetes.difference import by_name
from connectors.kubernetes.history import RevisionHistory, WorkloadRevision

_GENERATED = re.compile(r"(.+)-[a-z0-9]{10}")
_MOST_COMPARED = 20  # Each takes two requests.


def maps_to_compare(
    histories: Iterable[RevisionHistory], listed: Mapping[MapName, ConfigMap], window: Window
) -> list[MapName]:
    switches = [
        (revision.when.time, pair)
        for history in histories
        for revision in history.within(window)
        for pair in _switches(history, revision)
        if all(name in listed for name in pair)
    ]
    newest = list(dict.fromkeys(pair for _, pair in sorted(switches, reverse=True)))[:_MOST_COMPARED]
    return list(dict.fromkeys(name for pair in newest for name in pair))


def describe_switch(
    history: RevisionHistory,
    revision: WorkloadRevision,
    listed: Mapping[MapName, ConfigMap],
    contents: Mapping[MapName, MapContent],
) -> Iterator[str]:
    for old, new in _switches(history, revision):
        switch = f"ConfigMap {old[1]} → {new[1]}"
        if old in contents and new in contents:
            keys = list(by_name("key", *(contents[name].data | contents[name].binary_data for name in (old, new))))
        elif old in listed and new in listed:
            keys = [*by_name("key", *(dict.fromkeys(listed[name].keys, "") for name in (old, new)))]
            keys.append("values were not compared")
        else:
            keys = ["the old one no longer exists"] if new in listed else []
        yield f"{switch} ({'; '.join(keys)})" if keys else switch


def _switches(history: RevisionHistory, revision: WorkloadRevision) -> Iterator[tuple[MapName, MapName]]:
    if not (previous := history.before(revision)):
        return
    namespace = history.workload.metadata.namespace
    old, new = (set(uses_of_maps(side.template)) for side in (previous, revision))
    dropped = {found[1]: name for name in sorted(old - new) if (found := _GENERATED.fullmatch(name))}
    for name in sorted(new - old):
        if (found := _GENERATED.fullmatch(name)) and found[1] in dropped:
            yield (namespace, dropped[found[1]]), (namespace, name)
