"""Abnormal, normal or unknown. Only what was measured to be normal can rule a service out, or call it healthy."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import get_args

from connectors.core.telemetry.identity import Identity
from investigator.analysis.reason import weights
from investigator.domain.finding import MEDIAN_LATENCY, Finding, FindingType, Symptom

SYMPTOM_NAMES: tuple[Symptom, ...] = get_args(Symptom)


def clearing(findings: Iterable[Finding], symptom: Symptom) -> list[Finding]:
    """Those that are normal, and rest on enough requests to have shown the symptom."""
    return [
        finding
        for finding in findings
        if finding.normal and finding.traits.sign_of == symptom and finding.selection != MEDIAN_LATENCY
        if finding.requests is None or finding.requests >= weights.ENOUGH_REQUESTS
    ]


def not_cleared(findings: Sequence[Finding], symptom: Symptom | None) -> list[Symptom]:
    """Of one service. With no symptom named, it has to be free of both."""
    return [name for name in ([symptom] if symptom else SYMPTOM_NAMES) if not clearing(findings, name)]


class Measurements:
    """Each type of finding is abnormal, normal or unknown in each service."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self._abnormal: dict[Identity, list[Finding]] = defaultdict(list)
        self._normal: set[tuple[Identity, FindingType]] = set()
        self._measured: set[Identity] = set()
        for finding in findings:
            self._measured.add(finding.subject)
            if finding.normal:
                self._normal.add((finding.subject, finding.check))
            else:
                self._abnormal[finding.subject].append(finding)

    def abnormal(self, service: Identity) -> Sequence[Finding]:
        return self._abnormal.get(service, ())

    def strongest(self, service: Identity, check: FindingType) -> Finding | None:
        of_type = (finding for finding in self.abnormal(service) if finding.check == check)
        return max(of_type, key=lambda finding: finding.strength, default=None)

    def is_normal(self, service: Identity, check: FindingType) -> bool:
        """False where it is unknown, too."""
        return (service, check) in self._normal and not self.strongest(service, check)

    def has_any(self, service: Identity) -> bool:
        return service in self._measured

    def is_known(self, service: Identity, check: FindingType) -> bool:
        return (service, check) in self._normal or self.strongest(service, check) is not None

    def is_harmed(self, service: Identity) -> bool | None:
        """Whether it serves worse than before. None where that is unknown."""
        kinds = (finding.traits for finding in self.abnormal(service) if finding.check != FindingType.STANDING)
        if any(traits.is_slowness or traits.view in ("failure", "liveness") for traits in kinds):
            return True
        return (
            False
            if any(self.is_known(service, check) for check in (FindingType.LATENCY, FindingType.OWN_TIME))
            else None
        )
