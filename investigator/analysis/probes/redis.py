"""What an inspection of Redis says."""

from collections import Counter

from connectors.core.telemetry.inspections import RedisState
from investigator.analysis.probes.holders import is_full, with_holders
from investigator.analysis.probes.probe import ProbeOutcome
from investigator.domain import wording

_FULL_MEMORY = 0.95  # Keys that expire make a little room, which the next writes take.
_NOTICED_SECONDS = 0.05  # The slow log begins at 10 ms, which a busy machine alone can cause.
_HELD_UP_SECONDS = 0.5  # In all. Less delays too few requests to fire an alert.
_LAG_SECONDS = 30  # From the end of the telemetry to the inspection.


def read_memory(state: RedisState, store: str) -> ProbeOutcome:
    """A cache that evicts is meant to be full. One that cannot refuses every write."""
    limit = f"of its {wording.size(state.max_bytes)}" if state.max_bytes else "with no maxmemory"
    summary = f"{store} uses {wording.size(state.used_bytes)} {limit}"
    if not state.max_bytes or not state.policy:
        return ProbeOutcome(False, summary)
    summary += f", under the policy {state.policy}"
    nothing_expires = state.policy.startswith("volatile") and not state.expiring_keys
    if state.used_bytes < _FULL_MEMORY * state.max_bytes or not (nothing_expires or state.policy == "noeviction"):
        return ProbeOutcome(False, summary)
    why = " and with no key that expires" * nothing_expires
    is_over = state.used_bytes >= state.max_bytes
    if not is_over and state.refused_writes == 0:
        return ProbeOutcome(False, f"{summary}{why}, and has refused no write")
    effect = "refuses writes" if is_over else "may refuse writes"
    return ProbeOutcome(True, f"{summary}{why}, so it {effect}", {"policy": state.policy})


def read_clients(state: RedisState, store: str) -> ProbeOutcome:
    if not state.max_clients:
        return ProbeOutcome(False, f"{store} has {wording.counted(state.clients, 'client')}, and hides its limit")
    summary = f"{store} has {state.clients:,} of its {state.max_clients:,} clients (maxclients)"
    return (
        with_holders(summary, state.holders)
        if is_full(state.clients, state.max_clients)
        else ProbeOutcome(False, summary)
    )


def read_slow_log(state: RedisState, store: str, trouble_seconds: float) -> ProbeOutcome | None:
    """None where the slow log may not be read."""
    if state.slow_commands is None:
        return None
    recent = [command for command in state.slow_commands if command.age_seconds <= trouble_seconds + _LAG_SECONDS]
    slow = [command for command in recent if command.seconds >= _NOTICED_SECONDS]
    if not slow:
        longest = wording.duration(_NOTICED_SECONDS)
        return ProbeOutcome(False, f"The slow log of {store} has no recent command of {longest} or more")
    seconds: Counter[str] = Counter()
    for command in slow:
        seconds[command.name] += round(command.seconds * 1e6)
    name = seconds.most_common(1)[0][0]
    runs = [command.seconds for command in slow if command.name == name]
    if (total := sum(command.seconds for command in slow)) < _HELD_UP_SECONDS:
        return ProbeOutcome(False, f"The recent slow commands of {store} took only {wording.duration(total)} in all")
    summary = (
        f"The slow log of {store} has {wording.counted(len(runs), 'recent run')} of {name}, "
        f"of up to {wording.duration(max(runs))}, during which it serves no one else"
    )
    return ProbeOutcome(True, summary, {"command": name})
