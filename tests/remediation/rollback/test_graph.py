"""A request's graph, after a kill that lost some of what it was saving."""

import sqlite3
from contextlib import closing
from itertools import product
from types import SimpleNamespace

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from investigator.remediation.rollback.graph import advance


class Killed(SqliteSaver):
    """Checkpoints and writes are saved side by side, so either may be the further along."""

    def __init__(self, connection, checkpoints, writes):
        super().__init__(connection)
        self.checkpoints_left, self.writes_left = checkpoints, writes

    def put(self, config, checkpoint, *rest):
        self.checkpoints_left -= 1
        if self.checkpoints_left >= 0:
            return super().put(config, checkpoint, *rest)
        return {"configurable": config["configurable"] | {"checkpoint_id": checkpoint["id"]}}

    def put_writes(self, *arguments, **options):
        self.writes_left -= 1
        if self.writes_left >= 0:
            super().put_writes(*arguments, **options)

    def delete_thread(self, thread_id):
        if self.checkpoints_left > 0:
            super().delete_thread(thread_id)


class Steps:
    def __init__(self):
        self.request = SimpleNamespace(state="waiting", recovery=None)
        self.actions = 0

    def get(self, rollback_id):
        assert rollback_id == "rb-1"
        return self.request

    def expire(self, rollback_id):
        pass

    def act(self, rollback_id):
        self.request.state, self.actions = "rolled_back", self.actions + 1


@pytest.mark.parametrize(("checkpoints", "writes"), list(product(range(4), (0, 1, 3))))
@pytest.mark.parametrize("killed_in", ["the first turn", "the decision's turn"])
@pytest.mark.parametrize(("decision", "actions"), [("approved", 1), ("rejected", 0)])
def test_the_next_turn_carries_out_the_decision_once(checkpoints, writes, killed_in, decision, actions):
    steps = Steps()
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        whole, killed = SqliteSaver(connection), Killed(connection, checkpoints, writes)
        advance(steps, killed if killed_in == "the first turn" else whole, "rb-1")
        steps.request.state = decision
        if killed_in == "the decision's turn":
            advance(steps, killed, "rb-1")
        advance(steps, whole, "rb-1")
        assert steps.actions == actions
        assert whole.get_tuple({"configurable": {"thread_id": "rb-1"}}) is None
