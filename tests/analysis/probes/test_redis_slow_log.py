"""How much of Redis's time slow commands must take to hold it up."""

import pytest

from connectors.core.telemetry.inspections import RedisState, SlowCommand
from investigator.analysis.probes.redis import read_slow_log


@pytest.mark.parametrize(
    ("runs", "is_held_up"), [([0.05], False), ([0.06] * 3, False), ([0.06] * 20, True), ([2], True)]
)
def test_one_brief_command_holds_nobody_up(runs, is_held_up):
    commands = tuple(SlowCommand(name="KEYS", seconds=seconds, age_seconds=5) for seconds in runs)
    sizes = {"used_bytes": 1, "max_bytes": None, "expiring_keys": 0, "clients": 1, "max_clients": None}
    state = RedisState(policy=None, slow_commands=commands, **sizes)
    assert read_slow_log(state, "cache", 120).found == is_held_up
