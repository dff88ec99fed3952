"""Which services get a close look."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from connectors.core.identity import Identity
from investigator.domain.call_graph import CallGraph

# In a fleet too large to examine whole, a few calm services show what is normal. More only cost time.
_CALM_UP_TO = 12


def close_look(
    subjects: Sequence[Identity],
    changed: Sequence[Identity],
    traced: Sequence[Identity],
    fleet: Sequence[Identity],
    graph: CallGraph,
    most: int,
) -> list[Identity]:
    """The alerting services, those on a call path with them that changed, and then their neighbours."""
    alerting = [each for each in fleet if any(each.may_be(subject) for subject in subjects)]
    paths = {service: path for service in changed if (path := _path(graph, alerting, service))}
    # Trouble spreads to callers, so the cause is most often where the changed part of the graph ends.
    troubled = {*alerting, *paths}
    ends = [each for each in (*paths, *alerting) if troubled.isdisjoint(graph.callees(each))]
    on_paths = chain(*(paths[each] for each in ends if each in paths), *paths.values())
    # The cause may lie off the graph, on a shared node or behind a queue.
    elsewhere = [each for each in changed if each not in paths][: most // (4 if paths else 2)]
    suspects = distinct(chain(subjects, distinct(on_paths)[: most // 2], elsewhere, traced, paths))
    neighbours = (each for end in ends for each in (*graph.callees(end), *graph.callers(end)))
    chosen = distinct(chain(suspects, neighbours, changed))[:most]
    everyone = distinct(chain(chosen, _downstream(graph, alerting), fleet))
    return everyone if len(everyone) <= most else everyone[: max(len(chosen), min(_CALM_UP_TO, most))]


def distinct(services: Iterable[Identity]) -> list[Identity]:
    namesakes: dict[str, list[Identity]] = {}
    kept = []
    for service in services:
        if not any(service.may_be(other) for other in namesakes.get(service.name, ())):
            namesakes.setdefault(service.name, []).append(service)
            kept.append(service)
    return kept


def _path(graph: CallGraph, alerting: Sequence[Identity], service: Identity) -> list[Identity]:
    """From the service to the nearest alerting one, down the calls or up them."""
    down = [path[::-1] for each in alerting if (path := graph.path(each, service))]
    return min(down or [path for each in alerting if (path := graph.path(service, each))], key=len, default=[])


def _downstream(graph: CallGraph, alerting: Sequence[Identity]) -> Iterator[Identity]:
    for caller in alerting:
        yield from graph.reached_from(caller)
