"""The part that a change played."""

from datetime import timedelta
from typing import Literal

from pydantic import BaseModel

from connectors.core.telemetry.changes import Change
from investigator.domain import wording

LOOKBACK = timedelta(hours=48)

Role = Literal["began", "worsened", "restart", "possible", "unrelated"]
# What points at a change, the weakest first. `late report` is timing that fits only if its time is its rollout's end.
Basis = Literal["late report", "timing", "mechanism", "version"]


class ChangeVerdict(BaseModel, frozen=True):
    change: Change
    role: Role
    reason: str  # A clause, such as "it came 40 s before the trouble".
    chance: float = 0  # That it began the anomaly, if its service is the cause.
    basis: Basis = "timing"
    likelihood_ratio: float = 0  # Of what was seen if it began the anomaly, against chance.
    doubt: str | None = None  # Why it may have been made in another place than the alerts mean, as a clause.
    role_if_confirmed: Role | None = None  # Set where that doubt keeps it from being evidence, for or against.


def is_first_revision(change: Change) -> bool:
    """It only made the workload, so there is nothing to go back to."""
    return change.rollout is not None and change.rollout.revision == 1


def variant_of(change: Change) -> str:
    """Tells the findings on one service's changes apart."""
    return f"{change.type} {change.time.timestamp()}"


def name_of(change: Change) -> str:
    service, version = change.subject, change.version and wording.one_line(change.version, 60)
    if change.type == "deploy":
        return f"the deploy of {service} {version}" if version else f"a deploy of {service}"
    if change.type == "node":
        return f"the arrival of node {change.service}"
    if change.type == "reload":
        return f"the reload of {service}"
    if change.edit:
        return f"the edit of ConfigMap {wording.one_line(change.edit.name, 60)} of {service}"
    what = {"config": "a change to the settings", "flag": "a flag change", "scale": "a scaling", "restart": "a restart"}
    detail = f" ({wording.one_line(change.description, 60)})" if change.description else ""
    return f"{what[change.type]} of {service}{detail}"
