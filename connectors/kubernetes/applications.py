"""The parts of Argo CD's Applications that are read, and the syncs that they tell of."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from pydantic import AwareDatetime, Field

from connectors.kubernetes.objects import ApiModel, at

_COMMIT = re.compile(r"[0-9a-f]{7,64}")  # The revision of a Helm chart is its version.
_OWN_CLUSTER = ("https://kubernetes.default.svc", "in-cluster")


class ManagedResource(ApiModel, frozen=True):
    kind: str = ""
    namespace: str = ""
    name: str = ""


class _ResourceResult(ManagedResource, frozen=True):
    status: str = ""
    message: str = Field(default="", repr=False)  # What kubectl said. An error may quote a value.

    @property
    def is_changed(self) -> bool:
        return self.status == "Pruned" or self.message.endswith((" configured", " created", " replaced"))


class _Revised(ApiModel, frozen=True):
    revision: str = ""
    revisions: tuple[str, ...] = ()  # With several sources.

    @property
    def all_revisions(self) -> tuple[str, ...]:
        return self.revisions or ((self.revision,) if self.revision else ())


class _Entry(_Revised, frozen=True):
    deploy_started_at: AwareDatetime | None = None
    deployed_at: AwareDatetime


class _SyncResult(_Revised, frozen=True):
    resources: tuple[_ResourceResult, ...] = ()


class _Operation(ApiModel, frozen=True):
    phase: str = ""
    started_at: AwareDatetime
    finished_at: AwareDatetime | None = None
    dry_run: bool = at("operation", "sync", "dryRun", default=False)
    sync_result: _SyncResult = _SyncResult()


@dataclass(frozen=True)
class Sync:
    start: datetime
    end: datetime | None  # None while it runs.
    revisions: Sequence[str]
    before: Sequence[str]  # The revisions of the syncs before it.
    phase: str = "Succeeded"
    results: Sequence[_ResourceResult] = ()  # Only the last sync keeps them.

    @property
    def new_revisions(self) -> list[str]:
        return [revision for revision in self.revisions if revision not in self.before]

    @property
    def commit(self) -> str | None:
        """Reverting a commit that had been synced before would not undo this sync."""
        return next(filter(_COMMIT.fullmatch, self.new_revisions), None)

    @property
    def did_nothing(self) -> bool:
        untouched = all(result.message.endswith(" unchanged") for result in self.results)
        return bool(self.results) and untouched and not self.new_revisions


class Application(ApiModel, frozen=True):
    name: str = at("metadata", "name", default=...)
    to_server: str = at("spec", "destination", "server", default="")
    to_cluster: str = at("spec", "destination", "name", default="")
    to_namespace: str = at("spec", "destination", "namespace", default="")
    resources: tuple[ManagedResource, ...] = at("status", "resources", default=())
    history: tuple[_Entry, ...] = at("status", "history", default=())
    operation: _Operation | None = at("status", "operationState")

    def deploys_to(self, cluster: str) -> bool:
        """One Argo CD may serve many clusters, whose workloads have the same names."""
        target = self.to_cluster or self.to_server.rstrip("/").removesuffix(":443")
        return bool(target) and target in (*_OWN_CLUSTER, cluster)

    def syncs(self) -> Iterator[Sync]:
        """The history lacks a sync that failed, is still running or was of only some resources."""
        last = self.operation if self.operation and not self.operation.dry_run else None
        before: Sequence[str] = ()
        for entry in self.history:
            start = entry.deploy_started_at or entry.deployed_at
            if last and last.started_at == start:
                yield Sync(start, entry.deployed_at, entry.all_revisions, before, results=last.sync_result.resources)
                last = None
            else:
                yield Sync(start, entry.deployed_at, entry.all_revisions, before)
            before = (*before, *entry.all_revisions)
        if last and any(resource.status in ("Synced", "Pruned") for resource in last.sync_result.resources):
            result = last.sync_result
            yield Sync(last.started_at, last.finished_at, result.all_revisions, before, last.phase, result.resources)
