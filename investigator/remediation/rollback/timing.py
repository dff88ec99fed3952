"""When a request's graph must next be run."""

from datetime import datetime

from investigator.domain.rollback import Rollback, RollbackSettings

_RETRY_SECONDS = 5.0


def seconds_to_next_turn(rollback: Rollback, settings: RollbackSettings, now: datetime) -> float | None:
    """None once it has ended."""
    if rollback.deadline is None:
        return None
    wait = left = max(0.0, (rollback.deadline - now).total_seconds())
    if rollback.state == "approved":
        wait = 0
    elif rollback.state == "acting":
        wait = _RETRY_SECONDS
    elif rollback.rolled_back_at:
        too_soon = settings.quiet_seconds - (now - rollback.rolled_back_at).total_seconds()
        wait = too_soon if too_soon > 0 else settings.check_every_seconds
    return min(wait, left)
