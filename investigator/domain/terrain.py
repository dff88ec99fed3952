"""Who depends on whom, and who is in trouble, as one look saw it. It decides which alerts belong together."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from connectors.core.aliases import Aliases
from connectors.core.identity import Identity
from investigator.domain.call_graph import Edge


@dataclass(frozen=True)
class Terrain:
    fired_at: datetime
    calls: frozenset[Edge]  # Of the whole fleet.
    ties: frozenset[Edge]  # From a victim to what it suffers by, whether or not it calls that.
    troubled: Mapping[Identity, datetime | None]  # With each one's onset.
    well: frozenset[Identity]  # They serve as well as ever, so they pass no trouble on.
    causes: tuple[Identity, ...]  # Those that the report stands by, likeliest first.
    first_hand: frozenset[Identity]  # Their trouble is of their own making.
    aliases: Aliases
