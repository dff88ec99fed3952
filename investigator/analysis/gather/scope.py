"""Which services get detailed queries."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from connectors.core.telemetry.cluster import Role
from connectors.core.telemetry.identity import Identity
from investigator.analysis.gather.screening import Changed
from investigator.domain.call_graph import CallGraph

# In a fleet too large to examine whole, a few healthy services show what is normal. More only cost time.
_HEALTHY_UP_TO = 12
_MOST_NAMED = 200  # In one selector.
_MOST_BUSY = 5  # A service that serves as well as ever can only hurt others by crowding them out.


def detailed_scope(
    subjects: Sequence[Identity],
    changed: Changed,
    traced: Sequence[Identity],
    fleet: Sequence[Identity],
    graph: CallGraph,
    most: int,
    roles: Mapping[Identity, Role],
) -> list[Identity]:
    """The alerting services, those on a call path with them that are unhealthy too, and then their neighbours."""
    alerting = _alerting(subjects, fleet)
    paths = {service: path for service in changed.unhealthy if (path := _path(graph, alerting, service))}
    # A problem spreads to callers, so the cause is most often where the unhealthy part of the graph ends.
    unhealthy = {*alerting, *paths}
    ends = [service for service in (*paths, *alerting) if unhealthy.isdisjoint(graph.callees(service))]
    unbroken = sorted(ends, key=lambda end: not unhealthy.issuperset(paths.get(end, ())))
    on_paths = distinct(chain(*(paths.get(end, ()) for end in unbroken), *paths.values()))
    # The cause may lie off the graph, on a shared node or behind a queue.
    elsewhere = [service for service in changed.unhealthy if service not in paths][: most // (4 if paths else 2)]
    busy = changed.busy[: _MOST_BUSY if changed.unhealthy else most // 2]
    neighbours = (neighbour for end in ends for neighbour in (*graph.callees(end), *graph.callers(end)))
    # A fleet has one DNS and few ingresses, and may have hundreds of stores.
    shared = [service for service, role in roles.items() if role in ("dns", "ingress") or service in changed]
    shared = shared[: most // 5]
    ranked = chain(subjects[: most - len(shared)], shared, on_paths[: most // 2], elsewhere, busy)
    if len(subjects) > most // 2:  # In a storm, the victims must not crowd out the cause.
        ways_down = (_way_down(graph, service, unbroken) for service in alerting)
        ranked = chain(shared, unbroken[: most // 2], *ways_down, subjects, elsewhere, busy)
    ranked = chain(ranked, traced, paths, neighbours, changed.unhealthy)
    chosen = distinct(ranked)[:most]
    everyone = distinct(chain(chosen, changed.busy, graph.reached_from(*alerting), fleet))
    return everyone if len(everyone) <= most else everyone[: max(len(chosen), min(_HEALTHY_UP_TO, most))]


def on_call_paths(
    subjects: Sequence[Identity], fleet: Sequence[Identity], graph: CallGraph, most: int
) -> list[Identity]:
    """All that call the alerting services or are called by them. Empty where that would not narrow a large fleet."""
    alerting = _alerting(subjects, fleet)
    if len(fleet) <= most or not alerting or not all(service in graph for service in alerting):
        return []
    upstream = CallGraph((callee, caller) for caller, callee in graph.edges)
    related = list(dict.fromkeys(chain(alerting, graph.reached_from(*alerting), upstream.reached_from(*alerting))))
    return related if len(related) <= min(_MOST_NAMED, len(fleet) // 2) else []


def distinct(services: Iterable[Identity]) -> list[Identity]:
    namesakes: dict[str, list[Identity]] = {}
    kept = []
    for service in services:
        if not any(service.may_be(other) for other in namesakes.get(service.name, ())):
            namesakes.setdefault(service.name, []).append(service)
            kept.append(service)
    return kept


def _alerting(subjects: Sequence[Identity], fleet: Sequence[Identity]) -> list[Identity]:
    return [service for service in fleet if any(map(service.may_be, subjects))]


def _path(graph: CallGraph, alerting: Sequence[Identity], service: Identity) -> list[Identity]:
    """From the service to the nearest alerting one, down the calls or up them."""
    down = [path[::-1] for subject in alerting if (path := graph.path(subject, service))]
    return min(down or [path for subject in alerting if (path := graph.path(service, subject))], key=len, default=[])


def _way_down(graph: CallGraph, service: Identity, ends: Sequence[Identity]) -> list[Identity]:
    """From the nearest end up, so that a cut leaves no victim without what explains it."""
    return min(filter(None, (graph.path(service, end) for end in ends)), key=len, default=[service])[::-1]
