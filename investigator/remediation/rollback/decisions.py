"""A person's decision on a request. The first one counts, and every one is recorded."""

from typing import Literal

from investigator.domain.rollback import Choice, Decision, DecisionResult, Rollback
from investigator.remediation.rollback.conditions import obstacle
from investigator.remediation.rollback.writer import RollbackWriter

_FOLLOW_FROM = {"approve": ("approved", "acting", "rolled_back"), "reject": ("rejected",)}


def decide(writer: RollbackWriter, rollback: Rollback, choice: Choice, decision: Decision) -> DecisionResult:
    rollback = expire_if_late(writer, rollback)  # The queue may not have come to it yet.
    is_approval = rollback.state == "waiting" and choice == "approve"
    if is_approval and (reason := obstacle(writer.connection, rollback, writer.settings)):
        rollback = writer.move(rollback, "review", "withdrawn", reason)
    outcome: Literal["accepted", "repeated", "refused"]
    if rollback.state == "waiting":
        rollback = rollback.model_copy(update={"decided_by": decision.by})
        if choice == "approve":
            deadline = writer.after(writer.settings.rollback.act_within_seconds)
            writer.move(rollback, choice, "approved", decision.note, deadline=deadline, who=decision.by)
        else:
            writer.move(rollback, choice, "rejected", decision.note, who=decision.by)
        outcome, detail = "accepted", "Approved." if choice == "approve" else "Rejected."
    else:
        if rollback.state in _FOLLOW_FROM[choice]:
            outcome, detail = "repeated", f"{rollback.decided_by} decided so already. Its state is {rollback.standing}."
        else:
            outcome, detail = "refused", f"It is not waiting for a decision. Its state is {rollback.standing}."
        writer.record(rollback, decision.by, choice, outcome, decision.note)
    return DecisionResult(outcome=outcome, detail=detail, rollback=writer.get(rollback.id))


def expire_if_late(writer: RollbackWriter, rollback: Rollback) -> Rollback:
    if rollback.state == "waiting" and writer.is_late(rollback):
        return writer.move(rollback, "expire", "expired", "no one decided in time")
    return rollback
