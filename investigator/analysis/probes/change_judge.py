"""The part that each change to a suspect played: by its timing, the mechanism, and the old version beside the new."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from connectors.core.telemetry.changes import Change
from investigator.analysis.detect.view import TelemetryView
from investigator.analysis.probes import change_evidence as evidence
from investigator.analysis.probes.change_place import Locator
from investigator.analysis.probes.requests import SuspectRequests
from investigator.analysis.reason import weights
from investigator.analysis.reason.suspects import Suspect
from investigator.domain import wording
from investigator.domain.change_verdict import ChangeVerdict, Role, is_first_revision, name_of
from investigator.domain.finding import FindingType

_CLOCK_SLACK_SECONDS = 5
# A rollout takes minutes to reach its traffic. From an hour on, the change has shown that it can run well.
_SOON_SECONDS, _LONG_SECONDS = 600, 3600
_BY_TIMING, _BY_LEAK, _BY_VERSION = 0.92, 0.94, 0.98
_BEGAN = 0.55
_AS_CLOSE = timedelta(minutes=2)  # Of changes this close together, any may be the one.
_IN_DOUBT = 0.75  # Enough to keep a rollback from being offered for approval.
_EXAMINED = 3  # Each takes further passes over the telemetry.


def judge_changes(
    suspect: Suspect, view: TelemetryView, requests: SuspectRequests | None, locator: Locator
) -> list[ChangeVerdict]:
    """Oldest first. At most one began the anomaly."""
    own = locator.own_changes(suspect.identity)
    if not own or suspect.onset is None or suspect.evidence < weights.NOTABLE_LOG_ODDS:
        return []
    judge = _Judge(suspect, requests.sure_onset if requests else suspect.onset, view, requests, own)
    examined = _worth_examining(own, judge.onset)
    verdicts = [judge.verdict(change, in_depth=change in examined) for change in own]
    verdicts = [_with_objection(verdict, locator.objection(suspect.identity, verdict.change)) for verdict in verdicts]
    began = [verdict for verdict in verdicts if verdict.role == "began"]
    if not began:
        return verdicts
    # Of several, the last is the likeliest: the service still ran well after the others.
    best = max(reversed(began), key=lambda verdict: (verdict.change.type != "scale", verdict.chance))
    as_close = max(_AS_CLOSE, 3 * (judge.onset - best.change.time))
    rivals = [
        name_of(verdict.change)
        for verdict in began
        if verdict is not best and best.chance < _BY_VERSION and judge.onset - verdict.change.time <= as_close
        if verdict.change.type != "scale" and not is_first_revision(verdict.change)
    ]
    doubts = [f"so did {wording.listed(rivals, 2)}"] if rivals else []
    if doubt := locator.doubt(suspect.identity, best.change):
        doubts.append(doubt)
    chance = best.chance * _IN_DOUBT ** len(doubts)
    reason = ", though ".join([best.reason, *doubts])
    chosen = best.model_copy(update={"chance": chance, "reason": reason, "doubt": doubt})
    revised = {verdict.change: verdict.model_copy(update={"role": "possible", "chance": 0}) for verdict in began}
    return [chosen if verdict is best else revised.get(verdict.change, verdict) for verdict in verdicts]


def discount_for_lock_holder(verdicts: Sequence[ChangeVerdict], outsider: str | None) -> list[ChangeVerdict]:
    """Timing alone is not enough once another application is known to hold the service up."""
    return [
        ChangeVerdict(change=verdict.change, role="possible", reason=f"{verdict.reason}, but {outsider} holds the lock")
        if outsider and verdict.role == "began" and verdict.chance < _BY_LEAK
        else verdict
        for verdict in verdicts
    ]


def _with_objection(verdict: ChangeVerdict, objection: str | None) -> ChangeVerdict:
    if objection is None:
        return verdict
    doubted = verdict.model_copy(update={"doubt": objection, "role_if_confirmed": verdict.role, "chance": 0})
    if verdict.role == "unrelated":
        return doubted
    return doubted.model_copy(update={"role": "possible", "reason": f"{verdict.reason}, but {objection}"})


def _worth_examining(changes: Sequence[Change], onset: datetime) -> set[Change]:
    """The nearest on each side of the onset. An autoscaler is busy in any incident, and must not crowd out a deploy."""
    sides: dict[tuple[bool, bool], list[Change]] = {}
    for change in sorted(changes, key=lambda change: abs(change.time - onset)):
        after = (change.time - onset).total_seconds() > _CLOCK_SLACK_SECONDS
        sides.setdefault((change.type == "scale", after), []).append(change)
    return {change for (scaling, _), nearest in sides.items() for change in nearest[: 1 if scaling else _EXAMINED]}


def _scaled_down(change: Change) -> bool:
    text = change.description or f"{change.previous_version} to {change.version}"
    counts = re.search(r"(\d+)\D{0,10}(?:to|->|→)\D{0,3}(\d+)", text)
    return int(counts[2]) < int(counts[1]) if counts else bool(re.search(r"\b(down|scaled? in)\b", text))


@dataclass(frozen=True)
class _Judge:
    suspect: Suspect
    onset: datetime
    view: TelemetryView
    requests: SuspectRequests | None
    changes: Sequence[Change]

    def verdict(self, change: Change, in_depth: bool) -> ChangeVerdict:
        role, reason, chance = self._role(change, in_depth)
        return ChangeVerdict(change=change, role=role, reason=reason, chance=round(chance, 3))

    def _role(self, change: Change, in_depth: bool) -> tuple[Role, str, float]:
        lead = (self.onset - change.time).total_seconds()
        came = f"it came {wording.duration(lead)} before the trouble" if lead >= 1 else "it came with the trouble"
        if change.type == "node":  # Nodes come and go all day, and one that joined cannot be rolled back.
            if lead < -_CLOCK_SLACK_SECONDS:
                return self._after(change, self.onset, in_depth=False)
            return "possible" if lead < _LONG_SECONDS else "unrelated", came, 0
        # An exporter tells of a scaling late, so its effects may seem to come first.
        emptied = (found.onset for found in self.suspect.main_findings if found.check == FindingType.NO_ENDPOINTS)
        if change.type == "scale" and change.time in emptied:
            return "began", "it left no pod", _BY_VERSION
        restart = change.type == "restart" or (
            change.type == "deploy" and change.version is not None and change.version == change.previous_version
        )
        new_version = change.type == "deploy" and not restart
        later = (other.version for other in self.changes if other.time > change.time) if new_version else ()
        newer = {version.removeprefix("v") for version in later if version and version != change.previous_version}
        split, counts = (evidence.version_split(self.requests, change, newer) if new_version else None) or (None, "")
        if split == "new only":
            return "began", f"only its version is bad: {counts}", _BY_VERSION
        only_new_pods = any("newest" in finding.facts for finding in self.suspect.main_findings)
        if only_new_pods and change.rollout and change.rollout.is_current and not restart:
            return "began", "only its pods fail, and the older ones are ready", _BY_VERSION
        if lead < -_CLOCK_SLACK_SECONDS:
            return self._after(change, self.onset, in_depth)
        if key := self._key_in_the_error(change):  # A pod may read its settings only days later, when it next starts.
            return "began", f"it touched {key}, which the error names", _BY_LEAK
        leaks = any(finding.traits.view == "memory" for finding in self.suspect.findings)
        may_leak = leaks and not restart and change.type != "scale"
        if may_leak and evidence.leak_began_with(self.suspect, self.view, change):
            return "began", "memory has climbed steadily ever since it, and did not before", _BY_LEAK
        timing = _BY_TIMING * min(1, math.log(_LONG_SECONDS / max(lead, 1)) / math.log(_LONG_SECONDS / _SOON_SECONDS))
        if timing <= 0:
            return "unrelated", f"it came {wording.duration(lead)} before the first sign of trouble", 0
        if in_depth and (earlier := evidence.earlier_onset(self.suspect, self.view, change)):
            return self._after(change, earlier, in_depth)
        if split == "old too":
            return "unrelated", f"the old version is as bad: {counts}", 0
        if timing < _BEGAN or not in_depth:
            return "possible", f"{came}, and nothing else points at it", 0
        if self.suspect.findings[0].traits.is_external:
            return "possible", f"{came}, but the trouble comes from outside the service", 0
        if restart:
            return "restart", f"{came}, and left the version as it was", 0
        if split == "one instance":
            return "restart", f"{came}, but {counts}", 0
        replaced = any(other.time > change.time and other.type == change.type for other in self.changes)
        if change.type != "scale" and not replaced and evidence.has_recovered(self.suspect, self.view):
            return "restart", f"{came}, which then passed with the change still in place", 0
        # An autoscaler answers load, so a scaling is as often the first sign of a problem as its cause.
        return ("possible", came, 0) if change.type == "scale" and not _scaled_down(change) else ("began", came, timing)

    def _key_in_the_error(self, change: Change) -> str | None:
        errors = [finding.facts.get("error", "") for finding in self.suspect.main_findings]
        words = {word.rstrip(".") for error in errors for word in re.findall(r"[\w.-]+", error)}
        keys = change.edit.keys if change.edit else ()
        # A plain word such as `url` is in many errors that have nothing to do with the key.
        return next((key for key in keys if key in words and not key.isalpha()), None)

    def _after(self, change: Change, onset: datetime, in_depth: bool) -> tuple[Role, str, float]:
        late = f"it came {wording.duration(max(0, (change.time - onset).total_seconds()))} after the trouble began"
        if in_depth and evidence.worse_after(self.suspect, self.view, change, onset):
            return "worsened", f"{late}, which then got worse", 0
        return "unrelated", late, 0
