"""Which service uses which of the stores in the settings, and what the telemetry calls each store."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from connectors.core.telemetry.addresses import is_a_name, service_at
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.store_address import StoreAddress, StoreSystem
from connectors.core.telemetry.tables import SECOND, attribute
from investigator.analysis.detect.database_calls import DatabaseCall
from investigator.analysis.detect.view import TelemetryView
from investigator.analysis.probes.comparison import tables_in
from investigator.domain.finding import Finding
from investigator.domain.manifest import ProbeCapabilities
from investigator.domain.store_engines import ENGINE_WORDS

_JUST_NOW_SECONDS = 5


class StoreMap:
    def __init__(self, view: TelemetryView, capabilities: ProbeCapabilities) -> None:
        self._view, self._capabilities = view, capabilities
        self.stores = capabilities.stores or tuple(
            StoreAddress(system="postgres", name=name, services=users) for name, users in capabilities.databases.items()
        )

    def store_for(self, service: Identity, system: StoreSystem) -> StoreAddress | None:
        """The one that it is or uses. With no spans to say that it uses none, it may use any that lists no users."""
        stores = self._of_system(system)
        if known := [store for store in stores if self.is_listed(service, store) or self.uses(service, store)]:
            return max(known, key=lambda store: sum(call.service == service for call in self._calls[store]))
        may_use = stores and not self.is_traced(service) and self._view.service_index.knows(service)
        return next((store for store in stores if not store.services), None) if may_use else None

    def is_listed(self, service: Identity, store: StoreAddress) -> bool:
        """Whether the settings say that it uses the store, or it is the store."""
        spellings = {text for name in self._capabilities.names_of(service) for text in (str(name), name.name)}
        return not spellings.isdisjoint(store.services) or service == self.identity_of(store)

    def uses(self, service: Identity, store: StoreAddress) -> bool:
        """By the settings, or else by its spans or lines of any time: a service that is stuck sends no new ones."""
        if store.services:
            return self.is_listed(service, store)
        return any(call.service == service for call in self._calls[store]) or service in self._logging[store]

    def may_use(self, service: Identity, store: StoreAddress) -> bool:
        """Someone uses it. If no user is known, that may be any service without spans."""
        has_users = store.services or self._calls[store] or self._logging[store]
        return self.uses(service, store) or not (has_users or self.is_traced(service))

    def is_traced(self, service: Identity) -> bool:
        return service in self._traced

    def is_named_by(self, finding: Finding, store: StoreAddress) -> bool:
        """Whether a finding of one of its users is about this store, and not about another that it uses."""
        if finding.traits.call_to == "database":
            if host := finding.facts.get("store"):
                return host in {call.store for call in self._calls[store]}
            own = (call for call in self._calls[store] if call.service == finding.subject)
            if any(self._view.spans.label(call.row) == finding.operation for call in own):
                return True
        return bool(finding.error and re.search(_pattern_of(store), f"{finding.error} {finding.detail or ''}"))

    def has_just_answered(self, store: StoreAddress) -> bool:
        """Whether the newest call to it went well, as late as the alert."""
        spans = self._view.spans
        newest = max((call.row for call in self._calls[store]), key=spans.time.__getitem__, default=None)
        since = self._view.clock.fired_at - _JUST_NOW_SECONDS * SECOND
        return newest is not None and bool(spans.time[newest] >= since and not spans.failed[newest])

    def tables_of(self, service: Identity) -> set[str]:
        """Those that its statements name, in lower case and without their schema."""
        if not self.is_traced(service):
            return set()
        view = self._view
        own = np.flatnonzero(view.calls.database & (view.spans.service == view.service_index.number(service)))
        statements = view.spans.details(own, "attributes").select(attribute("db.query.text", "db.statement"))
        return {table for statement in statements.to_series().drop_nulls().unique() for table in tables_in(statement)}

    def identity_of(self, store: StoreAddress) -> Identity:
        return self._identities[store]

    @cached_property
    def _identities(self) -> dict[StoreAddress, Identity]:
        return {store: self._identify(store) for store in self.stores}

    def _identify(self, store: StoreAddress) -> Identity:
        """Its exporter's service, so that what both show adds up. With none, what its users call it."""
        index = self._view.service_index
        hosts = [host for host in (*(call.host for call in self._calls[store]), store.host) if is_a_name(host)]
        named = [service_at(host) or Identity(host) for host in dict.fromkeys(hosts)]
        exported = [
            index.resolve(service) for service, role in self._view.telemetry.cluster.roles if role == store.system
        ]
        for name in (*named, Identity(store.name)):
            for service in exported:
                if any(map(name.may_be, self._capabilities.names_of(service))):
                    return service
        if len(exported) == 1 == len({(other.host, other.port) for other in self._of_system(store.system)}):
            return exported[0]
        if named:
            return index.resolve(named[0])
        # Telemetry that gives no host calls it by its system.
        is_spoken_of = self._calls[store] or index.knows(Identity(store.system))
        if len(self._of_system(store.system)) == 1 and (is_spoken_of or store.name == store.system):
            return Identity(store.system)
        return Identity(f"{store.system}.{store.name}")  # The bare name is often that of the service which uses it.

    def _of_system(self, system: StoreSystem) -> list[StoreAddress]:
        return [store for store in self.stores if store.system == system]

    @cached_property
    def _traced(self) -> set[Identity]:
        view = self._view
        numbers = [] if view.telemetry.traces.is_empty() else np.unique(view.spans.service).tolist()
        return {view.service_index[number] for number in numbers}

    @cached_property
    def _calls(self) -> dict[StoreAddress, list[DatabaseCall]]:
        calls: dict[StoreAddress, list[DatabaseCall]] = defaultdict(list)
        for call in self._view.database_calls if self._traced else ():
            for store in _likeliest(call, [one for one in self.stores if call.may_go_to(one.system)]):
                calls[store].append(call)
        return calls

    @cached_property
    def _logging(self) -> dict[StoreAddress, set[Identity]]:
        """The services whose lines speak of each store."""
        view, users = self._view, defaultdict[StoreAddress, set[Identity]](set)
        for store in () if view.telemetry.logs.is_empty() else self.stores:
            lines = view.telemetry.logs.filter(pl.col("body").str.contains(_pattern_of(store)))
            speaking = {view.service_index[number] for number in np.unique(view.service_index.numbers(lines))}
            users[store] = speaking - {self.identity_of(store)}
        return users


def _pattern_of(store: StoreAddress) -> str:
    host = store.host.replace(".", r"\.") if is_a_name(store.host) and re.fullmatch(r"[\w.-]+", store.host) else ""
    # A bare host, such as `db`, is also an ordinary word.
    parts = (ENGINE_WORDS[store.system], store.port and rf"[\w\]]:{store.port}\b", "." in host and rf"\b{host}\b")
    return "(?i)" + "|".join(part for part in parts if part)


def _likeliest(call: DatabaseCall, stores: Sequence[StoreAddress]) -> list[StoreAddress]:
    """The settings may reach a store by another name than its users do, or past its pooler. So the best match wins."""

    def likeness(store: StoreAddress) -> tuple[bool, ...]:
        same_host = bool(call.host) and call.host == store.host
        same_name = is_a_name(call.host) and call.host.partition(".")[0] == store.host.partition(".")[0]
        return same_host, same_name, call.database == store.database, call.port == str(store.port)

    best = max(map(likeness, stores), default=None)
    return [store for store in stores if likeness(store) == best]
