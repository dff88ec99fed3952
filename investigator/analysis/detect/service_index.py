"""One number for each service, whichever signal it is seen in."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import polars as pl

from connectors.core.telemetry.callers_view import FROM_OUTSIDE
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import IDENTITY_COLUMNS, attribute
from investigator.analysis.detect.change_points import Ints


def identities_in(table: pl.DataFrame) -> list[Identity]:
    """Those with telemetry of their own."""
    if "signal" in table.columns and (is_of_others := table["signal"].is_in(FROM_OUTSIDE)).any():
        table = table.filter(~is_of_others)
    return sorted(_distinct(table)[0])


def kubernetes_places(*tables: pl.DataFrame) -> dict[Identity, Identity]:
    """Metrics and alerts may have a service's OpenTelemetry namespace, where its spans and lines have both."""
    places: dict[Identity, set[Identity]] = defaultdict(set)
    for table in tables:
        if not table.is_empty() and (table["namespace"] != "").any():
            origins = table.select(*IDENTITY_COLUMNS, "resource").unique().cast(pl.String)
            for *origin, own in origins.with_columns(resource=attribute("service.namespace", column="resource")).rows():
                places[Identity(origin[0], own or origin[1])].add(Identity(*origin))
    return {
        named: real for named, (real, *others) in places.items() if not others and real.namespace != named.namespace
    }


def _distinct(table: pl.DataFrame) -> tuple[list[Identity], Ints]:
    """The services in a table, and which of them each row has. Rows come in runs, and one of each run will do."""
    if table.is_empty():
        return [], np.zeros(0, dtype=np.int64)
    codes = np.zeros(len(table), dtype=np.int64)
    for physical in map(pl.Series.to_numpy, table.select(pl.col(IDENTITY_COLUMNS).to_physical())):
        low, high = int(physical.min()), int(physical.max())
        codes = codes * (high - low + 1) + (physical - low) if low < high else codes
    starts = np.flatnonzero(np.diff(codes, prepend=-1))
    _, examples, which = np.unique(codes[starts], return_index=True, return_inverse=True)
    columns = [table[column] for column in IDENTITY_COLUMNS]
    identities = [Identity(*(column[row] for column in columns)) for row in starts[examples].tolist()]
    return identities, np.repeat(which, np.diff(starts, append=len(table)))


class ServiceIndex:
    """A signal that gives no namespace or cluster means the one service of that name, if there is only one."""

    def __init__(self, seen: Iterable[Identity], moved: Mapping[Identity, Identity] | None = None) -> None:
        self._moved = moved or {}
        self._namesakes: dict[str, list[Identity]] = defaultdict(list)
        self._numbers: dict[Identity, int] = {}
        self._members: list[Identity] = []
        distinct = sorted(set(map(self._placed, seen)))
        for identity in distinct:
            self._namesakes[identity.name].append(identity)
        for identity in distinct:
            self.number(identity)

    def __getitem__(self, number: int | np.integer) -> Identity:
        return self._members[number]

    def __iter__(self) -> Iterator[Identity]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def knows(self, identity: Identity) -> bool:
        """Whether it has telemetry of its own, as a third party has not."""
        identity = self._placed(identity)
        return any(identity.may_be(other) for other in self._namesakes.get(identity.name, ()))

    def meanings(self, identity: Identity) -> list[Identity]:
        """Every service that a name may stand for."""
        identity = self._placed(identity)
        matches = {self.resolve(other) for other in self._namesakes.get(identity.name, ()) if identity.may_be(other)}
        return sorted(matches) or [identity]

    def resolve(self, identity: Identity) -> Identity:
        identity = self._placed(identity)
        matches = [other for other in self._namesakes.get(identity.name, ()) if identity.may_be(other)]
        namespaces = {other.namespace for other in matches} - {""}
        clusters = {other.cluster for other in matches} - {""}
        if not matches or len(namespaces) > 1 or len(clusters) > 1:
            return identity
        return Identity(identity.name, min(namespaces, default=""), min(clusters, default=""))

    def number(self, identity: Identity) -> int:
        identity = self.resolve(identity)
        if identity not in self._numbers:
            self._numbers[identity] = len(self._members)
            self._members.append(identity)
        return self._numbers[identity]

    def numbers(self, table: pl.DataFrame) -> Ints:
        """The number of each row's service."""
        identities, which = _distinct(table)
        numbers = {identity: self.number(identity) for identity in sorted(identities)}
        return np.array([numbers[identity] for identity in identities], dtype=np.int64)[which]

    def _placed(self, identity: Identity) -> Identity:
        real = self._moved.get(Identity(identity.name, identity.namespace)) if self._moved else None
        return real if real and identity.cluster in ("", real.cluster) else identity
