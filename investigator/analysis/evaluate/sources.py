"""Which cases have to be left out of a fit together."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from connectors.core.errors import InputError
from investigator.analysis.evaluate.scores import ScoredReport

_PARTS = 5
MIN_CASES = 2 * _PARTS  # For a lone source.


def source_names(sets: Sequence[str], together: Sequence[Sequence[str]]) -> dict[str, str]:
    """Each set's source. One that is not named with others is its own. Raises InputError."""
    for name, count in Counter(name for group in together for name in group).items():
        if name not in sets:
            raise InputError(f"--same-source names {name!r}, which is not one of the sets: {', '.join(sets)}")
        if count > 1:
            raise InputError(f"--same-source names {name!r} twice; name all the sets of a source in one option")
    return {name: name for name in sets} | {name: "+".join(group) for group in together for name in group}


def possible_sources(cases: Sequence[ScoredReport], source_of: Mapping[str, str]) -> list[list[str]]:
    """For each case. A set of false alarms may mix sources, so each may be from any that has most of its services."""
    sources = [source_of[case.label.set_name] for case in cases]
    if len(set(sources)) == 1:  # In runs, since neighbours in time are often one fault that came back.
        return [[f"part {1 + index * _PARTS // len(cases)}"] for index in range(len(cases))]
    services: dict[str, set[str]] = defaultdict(set)
    for source, case in zip(sources, cases, strict=True):
        if case.label.service:
            services[source] |= case.details.services

    def alike(own: frozenset[str]) -> list[str]:
        return [source for source, known in services.items() if 2 * len(own & known) > len(own)]

    return [
        [source] if source in services or len(services) < 2 else alike(case.details.services) or [source]
        for source, case in zip(sources, cases, strict=True)
    ]


def weights_of(sources: Sequence[str]) -> list[float]:
    """A source's cases are alike, so a large one counts for no more than one of the mean size."""
    sizes = Counter(sources)
    return [min(1, len(sources) / len(sizes) / sizes[source]) for source in sources]
