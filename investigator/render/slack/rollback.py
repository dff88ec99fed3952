"""Slack messages about a rollback."""

import shlex

from connectors.slack.message import Block, SlackMessage
from investigator.domain import wording
from investigator.domain.rollback import Rollback
from investigator.render.slack.markup import actions, button, code_block, escaped, plain, section


def message_for(rollback: Rollback, url: str | None) -> SlackMessage | None:
    """None for a state that is no news, or that passes in a moment."""
    if rollback.state in ("not_offered", "approved", "acting"):
        return None
    is_waiting = rollback.state == "waiting"
    lines = [*_approval_request(rollback), _command(rollback, url)] if is_waiting else _status(rollback)
    lines.append(f"Incident `{rollback.incident_id}`, request `{rollback.id}`")
    return SlackMessage(text="\n".join(lines), blocks=[section(line) for line in lines])


def blocks_for(rollback: Rollback, url: str | None, with_buttons: bool) -> list[Block]:
    """For the incident's own message."""
    if rollback.state != "waiting":
        return [] if rollback.state == "not_offered" else [section("\n".join(_status(rollback)))]
    if not with_buttons:
        return [section("\n".join([*_approval_request(rollback), _command(rollback, url)]))]
    sure = {
        "title": plain("Roll back?", 100),
        "text": plain(" ".join(filter(None, (f"This rolls back {rollback.title}.", rollback.action.warning))), 300),
        "confirm": plain("Roll back", 30),
        "deny": plain("Not now", 30),
    }
    approve = button("Approve rollback", "approve", rollback.id, "danger") | {"confirm": sure}
    return [section("\n".join(_approval_request(rollback))), *actions(approve, button("Reject", "reject", rollback.id))]


def _status(rollback: Rollback) -> list[str]:
    lines = [f"Rollback of {escaped(rollback.title, 250)}: {escaped(rollback.standing, 250)}"]
    if rollback.decided_by:
        verb = "Rejected" if rollback.state == "rejected" else "Approved"
        lines.append(f"{verb} by {escaped(rollback.decided_by, 250)}.")
    return lines


def _approval_request(rollback: Rollback) -> list[str]:
    action = rollback.action
    return [
        f"A rollback is waiting for approval: {escaped(rollback.title, 250)}. "
        f"Confidence {wording.percent(action.confidence or 0)}. It expires at {rollback.deadline:%H:%M} UTC.",
        *([f":warning: {escaped(action.warning, 1000)}"] if action.warning else []),
    ]


def _command(rollback: Rollback, url: str | None) -> str:
    words = ["investigator", "rollback", "approve", rollback.id, *(("--url", url) if url else ())]
    return code_block(shlex.join(words), 500)
