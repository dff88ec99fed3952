"""Other names for one service."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import msgspec
from pydantic import AfterValidator

from connectors.core.config.spelling import OR_ONE_ITEM
from connectors.core.grouping import group_by
from connectors.core.telemetry.changes import Change
from connectors.core.telemetry.identity import Identity

if TYPE_CHECKING:  # Settings hold aliases, and are loaded before Polars may be.
    import polars as pl

_RESOURCE_KEYS = {"service": "service.name", "namespace": "k8s.namespace.name", "cluster": "k8s.cluster.name"}


def _each_means_one(names: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    meant = {Identity.parse(name): name for name in names}
    for name, others in names.items():
        for other in others:
            if (earlier := meant.setdefault(Identity.parse(other), name)) != name:
                taken = "has aliases of its own" if earlier == other else f"is also an alias of {earlier}"
                raise ValueError(f"{other} is an alias of {name}, and {taken}")
    return names


AliasSettings = Annotated[dict[str, Annotated[tuple[str, ...], OR_ONE_ITEM]], AfterValidator(_each_means_one)]


class Aliases:
    def __init__(self, pairs: Iterable[tuple[Identity, Identity]] = (), then: "Aliases | None" = None) -> None:
        """Each pair is an alias and what it means. `then` is applied to the result."""
        self._then = then
        distinct = sorted(set(pairs))
        self._by_alias = group_by(distinct, lambda pair: pair[0].name)
        self._by_meaning = group_by(distinct, lambda pair: pair[1].name)

    @classmethod
    def from_settings(cls, names: AliasSettings) -> "Aliases":
        return cls((Identity.parse(other), Identity.parse(name)) for name, others in names.items() for other in others)

    def __bool__(self) -> bool:
        return bool(self._by_alias or self._then)

    @property
    def services(self) -> list[Identity]:
        """Those that the pairs give other names to."""
        return [Identity(name) for name in self._by_meaning]

    def meaning(self, named: Identity) -> Identity:
        meant = {
            _moved(named, alias, target) for alias, target in self._by_alias.get(named.name, ()) if named.may_be(alias)
        }
        known = meant.pop() if len(meant) == 1 else named
        return self._then.meaning(known) if self._then else known

    def spellings(self, service: Identity) -> list[Identity]:
        """All that a source may call it, its own name first."""
        found = self._then.spellings(service) if self._then else [service]
        others = [
            _moved(spelling, meant, alias)
            for spelling in found
            for alias, meant in self._by_meaning.get(spelling.name, ())
            if spelling.may_be(meant)
        ]
        return list(dict.fromkeys([*found, *others]))

    def other_names(self, services: Iterable[Identity]) -> dict[str, tuple[str, ...]]:
        others: dict[str, set[str]] = defaultdict(set)
        for service in services:
            others[service.name] |= {spelling.name for spelling in self.spellings(service)} - {service.name}
        return {name: tuple(sorted(names)) for name, names in others.items() if names}

    def change(self, change: Change) -> Change:
        meant = self.meaning(change.subject)
        return change.model_copy(update={"service": meant.name, "namespace": meant.namespace, "cluster": meant.cluster})

    def table(self, table: "pl.DataFrame") -> "pl.DataFrame":
        """The resource is renamed too, since a saved recording takes the service from there."""
        import polars as pl

        if not self or table.is_empty():
            return table
        columns = [name for name in (*_RESOURCE_KEYS, "resource") if name in table.columns]
        origins = table.select(columns).unique()
        renamed = [self._renamed(origin) for origin in origins.iter_rows(named=True)]
        new = pl.DataFrame(renamed, origins.schema).rename(lambda name: f"new_{name}")
        joined = table.join(origins.hstack(new), on=columns, how="left", maintain_order="left")
        return joined.with_columns(**{name: f"new_{name}" for name in columns}).select(table.columns)

    def _renamed(self, origin: dict[str, str]) -> dict[str, str]:
        meant = self.meaning(Identity(*(origin[column] for column in _RESOURCE_KEYS)))
        parts = zip(_RESOURCE_KEYS, (meant.name, meant.namespace, meant.cluster), strict=True)
        changed = {column: value for column, value in parts if value != origin[column]}
        if changed and "resource" in origin:
            attributes = {_RESOURCE_KEYS[column]: value for column, value in changed.items()}
            changed["resource"] = msgspec.json.encode(msgspec.json.decode(origin["resource"]) | attributes).decode()
        return origin | changed


def _moved(service: Identity, source: Identity, target: Identity) -> Identity:
    """A part of the place changes only where the pair says that it differs."""
    namespace = target.namespace if target.namespace not in ("", source.namespace) else service.namespace
    cluster = target.cluster if target.cluster not in ("", source.cluster) else service.cluster
    return Identity(target.name, namespace, cluster)
