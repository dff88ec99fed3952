"""Who depends on whom, and who has an anomaly, as one investigation saw it. It decides which alerts belong together."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from connectors.core.telemetry.aliases import Aliases
from connectors.core.telemetry.identity import Identity
from investigator.domain.alert import Alert
from investigator.domain.call_graph import Edge
from investigator.domain.subject import Subject


@dataclass(frozen=True)
class ScreenedFleet:
    """What screening showed of the fleet beyond the detailed queries. It is not recorded, and no report rests on it."""

    calls: Collection[Edge] = ()
    anomalous: Collection[Identity] = ()
    unseen: Collection[Identity] = ()  # Not even screened.
    subjects: Mapping[str, Subject] = field(default_factory=dict)  # Of the alerts, by their fingerprints.


@dataclass(frozen=True)
class ImpactGraph:
    fired_at: datetime
    calls: frozenset[Edge]  # Of the whole fleet.
    ties: frozenset[Edge]  # From a victim to what affects it, whether or not it calls that.
    anomalous: Mapping[Identity, datetime | None]  # With each one's onset.
    healthy: frozenset[Identity]  # They serve as well as ever, so they pass no anomaly on.
    unseen: frozenset[Identity]  # They have telemetry, and the investigation did not ask for it.
    causes: tuple[Identity, ...]  # Those that the report claims, likeliest first.
    first_hand: frozenset[Identity]  # Their anomaly is not passed on from a callee.
    aliases: Aliases
    subjects: Mapping[str, Subject] = field(default_factory=dict)

    def about(self, alert: Alert) -> Subject:
        """Its rule and the telemetry may have shown a service that its labels do not name."""
        learnt = self.subjects.get(alert.fingerprint)
        return learnt if learnt and learnt.is_as_labelled and learnt.service else alert.about()
