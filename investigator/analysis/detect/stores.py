"""A data store is one suspect, whatever its exporter's job and its users' spans call it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from connectors.core.telemetry.addresses import host_of, is_a_name, is_loopback, service_at
from connectors.core.telemetry.cluster import Role
from connectors.core.telemetry.cluster_objects import ObjectRef
from connectors.core.telemetry.identity import Identity
from investigator.analysis.detect.database_calls import DatabaseCall
from investigator.analysis.detect.view import TelemetryView
from investigator.domain.finding import Finding, FindingType


@dataclass(frozen=True)
class StoreNames:
    view: TelemetryView
    roles: Mapping[Identity, Role]

    def called_by(self, finding: Finding) -> Identity | None:
        """The store that a finding on database calls is about: the known one if that can be told, or else its host."""
        stores = {self._store_of(call) for call in self._calls_of(finding)}
        if len(stores) == 1 and (store := stores.pop()):
            return store
        host = finding.facts.get("store")
        return self.view.service_index.resolve(Identity.parse(host)) if host else None

    def is_about_another(self, finding: Finding, store: Identity) -> bool:
        """Whether its calls are known to go to some other store."""
        if not (calls := self._calls_of(finding)):
            return False
        return all(not call.may_go_to(self.roles[store]) or self._store_of(call) not in (None, store) for call in calls)

    def _calls_of(self, finding: Finding) -> list[DatabaseCall]:
        if finding.traits.call_to != "database" or not self.roles:
            return []
        alike = (
            call
            for call in self.view.database_calls
            if (call.service, call.operation) == (finding.subject, finding.operation)
        )
        host = finding.facts.get("store")
        return [call for call in alike if not host or host == call.store]

    def _store_of(self, call: DatabaseCall) -> Identity | None:
        stores = [store for store, role in self.roles.items() if role == call.role]
        if named := [store for store in stores if self._is_at(store, call)]:
            return named[0] if len(named) == 1 else None
        # One that is named after a host is not the store at another.
        if len(stores) != 1 or ("." in stores[0].name and is_a_name(call.host)):
            return None
        alike = [other for other in self.view.database_calls if other.role == call.role]
        hosts = {"localhost" if is_loopback(other.host) else other.host for other in alike} - {""}
        return stores[0] if len(hosts) <= 1 and len({other.port for other in alike} - {None}) <= 1 else None

    def _is_at(self, store: Identity, call: DatabaseCall) -> bool:
        if not call.host or is_loopback(call.host):
            return False
        named = service_at(call.host) or Identity(call.host)
        cluster = self.view.telemetry.cluster
        aliases = (cluster.service_of(ObjectRef("database", name)) for name in (call.host, named.name))
        # An exporter's address is that of its store, or of the store's host.
        scraped = {host_of(series.instance) for series in self.view.series_of(store, "up")}
        is_alias = any(alias.name != named.name and store.may_be(alias) for alias in aliases)
        return store.may_be(named) or is_alias or call.host in scraped


def without_readings_of_down_stores(findings: Sequence[Finding], view: TelemetryView) -> list[Finding]:
    """What was last read from a store, before it or its exporter stopped, shows nothing to be normal."""
    watched = [store for store, role in view.telemetry.cluster.roles if role not in ("dns", "ingress")]
    gone = (finding for finding in findings if finding.check in (FindingType.DOWN, FindingType.SILENT))
    down = {finding.subject for finding in gone if finding.source == "metrics" and not finding.normal}
    unread = {service for service in down if any(map(service.may_be, watched))}
    return [found for found in findings if not (found.normal and found.source == "metrics" and found.subject in unread)]
