"""Listing the services in an index with searches alone, since an aggregation fails on some mappings."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from connectors.core.parsing.otlp_tables import UNKNOWN_SERVICE
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.survey import MAX_SURVEYED, CoverageGap
from connectors.search.clauses import MAX_PLACES

SAMPLE = 2000
_MAX_ROUNDS = 8


def list_services(
    sample: Callable[[Sequence[Identity]], list[Identity]],
) -> tuple[tuple[Identity, ...], list[CoverageGap]]:
    """`sample` gives the service of each of the newest `SAMPLE` documents that are of none of the given services."""
    seen: Counter[Identity] = Counter()
    whole = False
    for _ in range(_MAX_ROUNDS):
        places: Counter[tuple[str, str]] = Counter()
        for service, count in seen.items():
            places[service.place] += count
        busiest = dict(places.most_common(MAX_PLACES))
        found, before = sample([service for service in seen if service.place in busiest]), len(seen)
        seen.update(found)
        whole = len(found) < SAMPLE
        if whole or len(seen) == before or len(seen) > MAX_SURVEYED:
            break
    named = [service for service, _ in seen.most_common() if service.name != UNKNOWN_SERVICE]
    services = tuple(sorted(named[:MAX_SURVEYED]))
    if whole and len(named) <= MAX_SURVEYED:
        return services, []
    problem = f"there may be more services than the {len(services):,} busiest that were listed"
    return services, [CoverageGap(problem, "none is needed: an investigation asks for a service by its name")]


def families(indices: Iterable[str]) -> str:
    """Without the dates and generations, which make many indices of one."""
    return ", ".join(sorted({re.sub(r"-\d[\d.-]*$", "-*", index.removeprefix(".ds-")) for index in indices}))
