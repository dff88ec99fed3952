"""Who depends on whom, and who is in trouble, as one look saw it. It decides which alerts belong together."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime

from connectors.core.telemetry.aliases import Aliases
from connectors.core.telemetry.identity import Identity
from investigator.domain.call_graph import Edge


@dataclass(frozen=True)
class ScreenedFleet:
    """What screening showed of the fleet past the close look. It is not recorded, and no report rests on it."""

    calls: Collection[Edge] = ()
    troubled: Collection[Identity] = ()
    unseen: Collection[Identity] = ()  # Not even screened.


@dataclass(frozen=True)
class ImpactGraph:
    fired_at: datetime
    calls: frozenset[Edge]  # Of the whole fleet.
    ties: frozenset[Edge]  # From a victim to what it suffers by, whether or not it calls that.
    troubled: Mapping[Identity, datetime | None]  # With each one's onset.
    well: frozenset[Identity]  # They serve as well as ever, so they pass no trouble on.
    unseen: frozenset[Identity]  # They have telemetry, and the look did not ask for it.
    causes: tuple[Identity, ...]  # Those that the report stands by, likeliest first.
    first_hand: frozenset[Identity]  # Their trouble is of their own making.
    aliases: Aliases
