"""The failed runs that are left alone."""

from connectors.github.events import WorkflowRun

BRANCHES = "investigator/fix-"


def refusal_of(run: WorkflowRun) -> str | None:
    """Why nothing is done about it."""
    if run.is_from_a_fork:
        return "code from a fork is never run"
    if not run.has_failed:
        return "the run did not fail"
    return "the run is of one of our own patches" if (run.head_branch or "").startswith(BRANCHES) else None
