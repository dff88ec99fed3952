"""What the review of an alert's rule found. It is apart from the report's models, which must load without Polars."""

from pydantic import BaseModel

from connectors.core.telemetry.identity import Identity
from investigator.domain.finding import Finding
from investigator.domain.threshold import ThresholdHistory


class RuleReview(BaseModel, frozen=True):
    history: ThresholdHistory
    finding: Finding
    set_aside: tuple[Identity, ...] = ()  # Leads whose anomalies began while what the rule measures stayed the same.
