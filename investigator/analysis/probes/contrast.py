"""Which attribute values set some requests apart from the others."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import msgspec
import numpy as np

from investigator.analysis.detect.change_points import Flags, Ints
from investigator.analysis.detect.spans import NONE
from investigator.analysis.probes.requests import SuspectRequests
from investigator.domain import wording

Features = dict[str, str]

MIN_BAD = 3
_COVERAGE = 0.7  # Of the bad requests. A value that fewer have is not what they have in common.
_MARGIN = 0.3  # Between its share of the bad ones and of the good ones.
_MAX_P_VALUE = 0.02  # That any of the values tried would stand out so by luck.
_MAX_VALUES = 3
_CALLERS = 6
_MAX_SAMPLES = 1000  # Of each side. More would not change an answer.
_ID_SHARE, _FEW_VALUES = 0.5, 12  # A key with this many values for each request is an id, unless they are few.
# These say how a request ended or how it was carried, not what it asked for.
_NOT_A_CAUSE = re.compile(
    r"status|error|exception|respon|result|outcome|success|fail|retr(y|ies)|resend|attempt|duration|elapsed|latency"
    r"|timeout|slow|time(stamp)?$|thread|port$|^otel\.|^telemetry\.|^sampl|^process\.pid",
    re.IGNORECASE,
)
# On a step, these describe the step. That a request got as far as it is a consequence.
_OF_THE_STEP = re.compile(r"(db|http|url|server|network|net|rpc|peer|service\.peer|messaging|code)\.")
# Of values that pick out the same requests, the one that says most.
_PREFERRED = ("service.version", "operation", "instance")


@dataclass(frozen=True)
class AttributeContrast:
    key: str
    value: str
    bad: tuple[int, int]  # How many have it, of how many.
    good: tuple[int, int]
    chance: float

    def __str__(self) -> str:
        return f"{wording.one_line(self.key, 50)} = {wording.one_line(self.value, 60)}"


def contrast(requests: SuspectRequests, chosen: Flags) -> list[AttributeContrast] | None:
    """The narrowest value first. None if there are too few requests to tell."""
    spans, rows = requests.spans, requests.during
    # A request that was retried is one piece of evidence, and a bad one if any attempt was.
    order = np.argsort(~chosen, kind="stable")
    kept = np.sort(order[np.unique(spans.trace[rows[order]], return_index=True)[1]])
    sides = (kept[chosen[kept] == side] for side in (True, False))
    kept = np.concatenate([side[:: len(side) // _MAX_SAMPLES + 1] for side in sides])
    rows, chosen = rows[kept], chosen[kept]
    if min(np.count_nonzero(chosen), np.count_nonzero(~chosen)) < MIN_BAD:
        return None
    samples = list(zip(_features(requests, rows), chosen.tolist(), strict=True))
    found: list[AttributeContrast] = []
    while len(found) < _MAX_VALUES and (best := _best(samples)):
        found.insert(0, best)
        samples = [(features, bad) for features, bad in samples if features.get(best.key) == best.value]
    return found


def _best(samples: Sequence[tuple[Features, bool]]) -> AttributeContrast | None:
    counts: dict[str, tuple[Counter[str], Counter[str]]] = defaultdict(lambda: (Counter(), Counter()))
    for features, is_bad in samples:
        for key, value in features.items():
            counts[key][is_bad][value] += 1
    all_bad = sum(is_bad for _, is_bad in samples)
    candidates, splits = [], set()
    for key, (good, bad) in counts.items():
        values = len(good.keys() | bad.keys())
        is_id = values > max(_FEW_VALUES, _ID_SHARE * (good.total() + bad.total()))
        if is_id or values < 2 or not bad or good.total() < MIN_BAD:
            continue
        # Keys that say the same thing, such as a route and an operation, are one try.
        splits.add((tuple(sorted(good.values())), tuple(sorted(bad.values()))))
        value, count = min(bad.items(), key=lambda item: (-item[1], item[0]))
        if count >= max(MIN_BAD, _COVERAGE * all_bad) and count / bad.total() - good[value] / good.total() >= _MARGIN:
            shares = (count, bad.total()), (good[value], good.total())
            candidates.append(AttributeContrast(key, value, *shares, chance_of(*shares) * values))
    rank = {key: index for index, key in enumerate(_PREFERRED)}
    best = min(candidates, key=lambda value: (value.chance, rank.get(value.key, len(rank)), value.key), default=None)
    return best if best and best.chance * len(splits) <= _MAX_P_VALUE else None


def chance_of(one: tuple[int, int], other: tuple[int, int]) -> float:
    """Fisher's exact test: that the first group would have so many hits or more, if the groups were alike."""
    (hits, size), all_hits, total = one, one[0] + other[0], one[1] + other[1]

    def ways(count: int, of: int) -> float:
        return math.lgamma(of + 1) - math.lgamma(count + 1) - math.lgamma(of - count + 1)

    return sum(
        math.exp(ways(count, all_hits) + ways(size - count, total - all_hits) - ways(size, total))
        for count in range(hits, min(size, all_hits) + 1)
    )


def _features(requests: SuspectRequests, rows: Ints) -> list[Features]:
    """What each request carries: on its own span, its resource, its callers' spans and its steps. The nearest wins."""
    spans = requests.spans
    found: list[Features] = []
    resources: dict[str, Features] = {}
    for name, instance, resource, own in spans.details(rows, "name", "instance", "resource", "attributes").iter_rows():
        if resource not in resources:
            resources[resource] = dict(_pairs(resource))
        found.append({"operation": name, "instance": instance, **resources[resource], **dict(_pairs(own))})
    if not spans.described.any():
        return found

    callers = rows
    for _ in range(_CALLERS):
        callers = np.where(callers == NONE, NONE, spans.parent[callers])
        reached = np.flatnonzero(callers != NONE)
        attributes = spans.details(callers[reached], "attributes").to_series()
        for index, text in zip(reached.tolist(), attributes, strict=True):
            found[index] = dict(_pairs(text)) | found[index]

    steps, index_of = spans.steps_of(rows), {row: index for index, row in enumerate(rows.tolist())}
    attributes = spans.details(steps, "attributes").to_series()
    for owner, text in zip(spans.entry_span[steps].tolist(), attributes, strict=True):
        for key, value in _pairs(text):
            if not _OF_THE_STEP.match(key):
                found[index_of[owner]].setdefault(key, value)
    return found


def _pairs(text: str | None) -> Iterator[tuple[str, str]]:
    for key, value in msgspec.json.decode(text or "{}").items():
        if isinstance(value, str | int | float) and _may_be_a_cause(key):
            yield key, str(value).lower() if isinstance(value, bool) else str(value)


@lru_cache(maxsize=1024)
def _may_be_a_cause(key: str) -> bool:
    return not _NOT_A_CAUSE.search(key)
