"""Who depends on whom, and who has an anomaly, as one investigation saw it. It decides which alerts belong together."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime

from connectors.core.telemetry.aliases import Aliases
from connectors.core.telemetry.identity import Identity
from investigator.domain.call_graph import Edge


@dataclass(frozen=True)
class ScreenedFleet:
    """What screening showed of the fleet beyond the detailed queries. It is not recorded, and no report rests on it."""

    calls: Collection[Edge] = ()
    anomalous: Collection[Identity] = ()
    unseen: Collection[Identity] = ()  # Not even screened.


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
