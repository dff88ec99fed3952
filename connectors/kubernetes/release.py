"""A rollout and a write to a ConfigMap that came in one release, so that neither takes the other's blame."""

from collections.abc import Sequence
from datetime import timedelta

from connectors.core.telemetry.changes import Change
from connectors.kubernetes.difference import TemplateDiff
from connectors.kubernetes.map_edits import MapEdit

_ONE_RELEASE = timedelta(seconds=30)


def together(rollouts: Sequence[tuple[Change, TemplateDiff]], edits: Sequence[MapEdit]) -> list[Change]:
    """Of one workload."""
    changes, apart = [], list(edits)
    for rollout, difference in rollouts:
        near = [edit for edit in apart if abs(edit.change.time - rollout.time) <= _ONE_RELEASE]
        doubtful = [edit for edit in near if edit.may_be_only_labels]
        if near and difference.has_new_checksum:
            # The checksum is there to make the pods read the map again. Undoing the rollout would mend nothing.
            changes.append(rollout.model_copy(update={"type": "restart"}) if difference.has_same_spec else rollout)
        elif doubtful and difference.old and rollout.type != "restart":
            # Helm puts the chart's version on every map in each release, which looks just like an edit.
            told = "; ".join(filter(None, (rollout.description, *(edit.change.description for edit in doubtful))))
            changes.append(
                rollout.model_copy(update={"description": told, "config_map": doubtful[0].change.config_map})
            )
            apart = [edit for edit in apart if edit not in doubtful]
        else:
            changes.append(rollout)
    return [*(edit.change for edit in apart), *changes]
