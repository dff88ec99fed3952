"""The settings that shape a report. A recording keeps them, so that it replays the same anywhere."""

from pydantic import BaseModel, Field

from connectors.core.telemetry.identity import Identity
from investigator.domain.guidance import MAX_ADJUSTMENT, PriorAdjustment, is_meant
from investigator.domain.hypothesis import Kind
from investigator.domain.odds import Calibration


class Policy(BaseModel, frozen=True, extra="forbid"):
    confidence_threshold: float = Field(default=0.7, gt=0.5, le=1)
    """The confidence that the verdict `root_cause` needs."""
    calibration: Calibration = Calibration()
    """How scores become probabilities. `investigator evaluate --fit` prints values for your incidents."""
    max_probes: int = Field(default=40, ge=0, le=200)
    """The most probes in one investigation."""
    max_probe_rounds: int = Field(default=6, ge=0, le=20)
    """The most rounds of probes."""
    max_depth: int = Field(default=4, ge=0, le=10)
    """How many levels of a playbook's hypotheses are probed."""
    probe_seconds: float = Field(default=20, ge=0, le=600)
    """No round of probes starts after this time."""
    rollback_command: str | None = None
    """The command to suggest for a deploy that did not come from Kubernetes. It takes `$service`, `$namespace`,
    `$cluster`, `$version` and `$commit`."""
    kubectl_contexts: dict[str, str] = {}
    """For each cluster, its context in your kubeconfig, if the names differ."""


class Priors(BaseModel, frozen=True):
    """Log-odds before any evidence."""

    # A large system always has something odd going on, so one clear finding only gets a suspect to even odds.
    suspect: float = -4.0
    # With nothing that points at a mechanism, "unknown" should win.
    kinds: dict[Kind, float] = {"unknown": 1.5}
    leanings: tuple[PriorAdjustment, ...] = ()

    def adjustment(self, service: Identity, kind: Kind | None = None) -> float:
        """People spell one service in several ways."""
        total = sum(item.log_odds for item in self.leanings if item.kind == kind and is_meant(item.service, service))
        return max(-MAX_ADJUSTMENT, min(MAX_ADJUSTMENT, total))
