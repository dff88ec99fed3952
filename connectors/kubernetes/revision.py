"""One revision of a workload as a change."""

import re
from collections.abc import Iterable, Mapping

from connectors.core.telemetry.changes import Change, Rollout
from connectors.kubernetes.difference import TemplateDiff
from connectors.kubernetes.history import RevisionHistory, WorkloadRevision
from connectors.kubernetes.objects import managed_by
from connectors.kubernetes.template import PodTemplate

_COMMIT_KEYS = (
    "org.opencontainers.image.revision",
    "org.label-schema.vcs-ref",
    "app.openshift.io/vcs-ref",
    "tags.datadoghq.com/git.commit.sha",
    "vcs.ref.head.revision",
    "git-commit",
    "git-sha",
    "commit-sha",
    "commit",
)
_CAUSE = "kubernetes.io/change-cause"
_MIGRATION = re.compile("migrat|flyway|liquibase|alembic", re.IGNORECASE)
# `kubectl --record` notes the whole command, so what follows these may be the value of a variable.
_RECORDED_VALUES = re.compile(r"(\bkubectl\b.*?(?:\bset env\b|\bpatch\b|--env\b)).*", re.DOTALL)


def as_change(
    history: RevisionHistory, revision: WorkloadRevision, difference: TemplateDiff, notes: Iterable[str]
) -> Change:
    workload, template, previous = history.workload, revision.template, history.before(revision)
    is_current = revision.number == max(workload.revision, *history.revisions)
    cause = _RECORDED_VALUES.sub(r"\1 …", _own_cause(history, revision))
    previous_version, version = difference.versions
    waits = previous and workload.update_strategy == "OnDelete"
    phrases = [
        *_place_in_history(history, revision),
        *notes,
        *difference.phrases(),
        *(["a pod takes it only once it is deleted"] if waits else []),
        *([] if revision.when.known else ["it may have been rolled out later than this"]),
        *([f"change-cause: {cause}"] if cause else []),
    ]
    return Change(
        time=revision.when.time,
        service=template.service_name or workload.metadata.name,
        type=difference.type,
        namespace=workload.metadata.namespace,
        version=version,
        previous_version=previous_version,
        commit=_own_commit(history, revision, is_current),
        description="; ".join(phrases),
        migration=difference.type == "deploy" and _mentions_migration(template, cause),
        rollout=Rollout(
            kind=workload.kind,
            namespace=workload.metadata.namespace,
            workload=workload.metadata.name,
            uid=workload.metadata.uid,
            revision=revision.number,
            previous_revision=previous.kept_as if previous else None,
            restores=history.restored_by(revision),
            is_current=is_current,
            managed_by=managed_by(workload.metadata),
        ),
    )


def _own_cause(history: RevisionHistory, revision: WorkloadRevision) -> str:
    """Kubernetes carries an annotation on to every later revision, until someone sets it anew."""
    cause, previous = revision.annotations.get(_CAUSE, ""), history.before(revision)
    return "" if previous and history.as_kept(previous).annotations.get(_CAUSE) == cause else cause


def _own_commit(history: RevisionHistory, revision: WorkloadRevision, is_current: bool) -> str | None:
    labels = [history.workload.metadata.labels] if is_current else []
    commits = [*_commits_of(revision), *_commits_in(labels)]
    return next((commit for commit in commits if not _is_of_another_image(commit, history, revision)), None)


def _is_of_another_image(commit: str, history: RevisionHistory, revision: WorkloadRevision) -> bool:
    """Whether it was carried past a change of image, in this revision or an earlier one."""
    while (previous := history.before(revision)) and commit in _commits_of(history.as_kept(previous)):
        if history.difference(revision).type == "deploy":
            return True
        revision = previous
    return False


def _commits_of(revision: WorkloadRevision) -> list[str]:
    return _commits_in([revision.template.annotations, revision.template.labels, revision.annotations])


def _commits_in(places: Iterable[Mapping[str, str]]) -> list[str]:
    return [place[key] for place in places for key in _COMMIT_KEYS if place.get(key)]


def _place_in_history(history: RevisionHistory, revision: WorkloadRevision) -> list[str]:
    if revision.number == 1:
        return ["first revision"]
    earlier = history.restored_by(revision)
    phrases = [f"back to revision {earlier}" if earlier else "back to an earlier revision"] if revision.is_reuse else []
    return phrases if history.before(revision) else [*phrases, "the previous revision is no longer kept"]


def _mentions_migration(template: PodTemplate, cause: str) -> bool:
    words = [
        word for item in template.spec.init_containers for word in (item.name, item.image, *item.command, *item.args)
    ]
    return any(_MIGRATION.search(text) for text in (cause, *words))
