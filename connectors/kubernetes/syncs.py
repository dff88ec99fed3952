"""Argo CD's syncs: as the commit of the changes that they brought, or else as changes themselves."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta

from connectors.core.telemetry.changes import Change
from connectors.kubernetes.applications import Application, ManagedResource, Sync
from connectors.kubernetes.history import RevisionHistory
from connectors.kubernetes.inventory import Inventory
from connectors.kubernetes.settings import KubernetesSettings
from connectors.kubernetes.wording import some_of

_CLOCK_SLACK = timedelta(seconds=2)
_CONTROLLER_LAG = timedelta(seconds=30)  # A sync may be over before its rollout gets a revision.
_PHASES = {"Running": "still running", "Terminating": "being stopped", "Failed": "it failed", "Error": "it failed"}


def with_syncs(changes: Sequence[Change], inventory: Inventory, settings: KubernetesSettings) -> list[Change]:
    found = list(changes)
    unclaimed: dict[ManagedResource | None, set[int]] = defaultdict(set)
    for index, change in enumerate(changes):
        unclaimed[_resource_of(change)].add(index)
    applications = [application for application in inventory.applications if _is_ours(application, settings)]
    workloads = {_workload_of(history): history for history in inventory.histories} if applications else {}
    for application in applications:
        for sync in reversed(list(application.syncs())):  # The later of two has the better claim to what came after.
            brought = False
            for resource in application.resources:
                for index in [position for position in unclaimed[resource] if _came_with(changes[position], sync)]:
                    found[index], brought = _credited(changes[index], application, sync), True
                    unclaimed[resource].remove(index)
            if not brought and not sync.did_nothing:
                found.append(_as_change(application, sync, workloads))
    return found


def _is_ours(application: Application, settings: KubernetesSettings) -> bool:
    namespaces = {application.to_namespace, *(resource.namespace for resource in application.resources)}
    watched = not settings.namespaces or not namespaces.isdisjoint(settings.namespaces)
    return watched and application.deploys_to(settings.cluster)


def _resource_of(change: Change) -> ManagedResource | None:
    if rollout := change.rollout:
        return ManagedResource(kind=rollout.kind, namespace=rollout.namespace, name=rollout.workload)
    if (edit := change.config_map) and not edit.by_hand:
        return ManagedResource(kind="ConfigMap", namespace=edit.namespace, name=edit.name)
    return None


def _workload_of(history: RevisionHistory) -> ManagedResource:
    metadata = history.workload.metadata
    return ManagedResource(kind=history.workload.kind, namespace=metadata.namespace, name=metadata.name)


def _came_with(change: Change, sync: Sync) -> bool:
    lag = _CONTROLLER_LAG if change.rollout else _CLOCK_SLACK
    return sync.start - _CLOCK_SLACK <= change.time and (sync.end is None or change.time <= sync.end + lag)


def _credited(change: Change, application: Application, sync: Sync) -> Change:
    description = "; ".join(filter(None, (change.description, _name_of(application, sync))))
    return change.model_copy(update={"commit": sync.commit, "synced_by": application.name, "description": description})


def _as_change(application: Application, sync: Sync, workloads: Mapping[ManagedResource, RevisionHistory]) -> Change:
    """It is a change of the application's service, if that has just one."""
    own = {(workloads[item].service, item.namespace) for item in application.resources if item in workloads}
    service, namespace = own.pop() if len(own) == 1 else (application.name, application.to_namespace)
    changed = [f"{result.kind} {result.name}" for result in sync.results if result.is_changed]
    return Change(
        time=sync.start,
        service=service,
        type="config",
        namespace=namespace,
        commit=sync.commit,
        description=_name_of(application, sync) + (f"; changed {some_of(changed)}" if changed else ""),
        synced_by=application.name,
    )


def _name_of(application: Application, sync: Sync) -> str:
    notes = [_PHASES[sync.phase]] if sync.phase in _PHASES else []
    if not sync.commit and sync.revisions:
        notes.append(f"to {some_of(sync.new_revisions)}" if sync.new_revisions else "to a revision that it had before")
    return f"Argo CD sync of {application.name}" + (f" ({', '.join(notes)})" if notes else "")
