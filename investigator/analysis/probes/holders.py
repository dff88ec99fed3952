"""Who holds the connections of a store."""

from collections import Counter
from collections.abc import Sequence

from connectors.core.grouping import group_by
from connectors.core.telemetry.inspections import Holder
from investigator.analysis.probes.probe import ProbeOutcome
from investigator.domain import wording

_FULL = 0.95
_NAMED = 3


def is_full(used: int, limit: int) -> bool:
    """Of a small limit, the last connection is the one that the probe took."""
    return used >= min(_FULL * limit, limit - 1)


def with_holders(summary: str, holders: Sequence[Holder]) -> ProbeOutcome:
    """One application's connections count together, from however many clients they come."""
    groups = group_by(holders, lambda holder: (holder.application, holder.user)).values()
    ranked = sorted(groups, key=lambda group: -sum(holder.count for holder in group))
    if not ranked:
        return ProbeOutcome(True, summary)
    shares = "; ".join(map(_share, ranked[:_NAMED]))
    rows = (f"{holder.count} {holder.state}".strip() + f": {_name([holder])}" for holder in holders)
    return ProbeOutcome(True, f"{summary}. {shares}", {"holder": _name(ranked[0])}, "\n".join(rows))


def _name(group: Sequence[Holder]) -> str:
    application, user = (wording.one_line(name, 60) for name in (group[0].application, group[0].user))
    clients = wording.listed(list(dict.fromkeys(holder.client for holder in group if holder.client)), 2)
    about = " ".join(filter(None, (user and f"user {user}", clients and f"from {clients}")))
    return (application or "an unnamed application") + (about and f" ({about})")


def _share(group: Sequence[Holder]) -> str:
    states: Counter[str] = Counter()
    for holder in group:
        states[holder.state] += holder.count
    by_state = wording.listed([f"{count:,} {state}" for state, count in states.most_common() if state])
    return f"{states.total():,} held by {_name(group)}" + (by_state and f": {by_state}")
