"""Recording a steady failure, for its chain. Whatever goes wrong here costs only the chain."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from connectors.core.errors import InputError
from connectors.core.masking import Masker
from connectors.sandbox.workspace import OutOfTime, Workspace
from connectors.tracer.runs import Tracer
from investigator.debugging.python.recorder import RecordedRun, record_python
from investigator.domain.fix import FixSettings
from investigator.remediation.fix.failures import FailingCommand

_log = logging.getLogger(__name__)

_OF_PYTHON = re.compile(r"\.py\b|\bpy(thon|test)")
_RUNS = 5  # The recording and its reruns take at least as long as so many plain runs.
_MOST_RUNS, _GRACE_SECONDS = 20, 30
_SHARE = 0.25  # Of the time that is left, since a patch matters more.
_SLOW = "recording it would take too long; see fix.record_seconds"


class NoChain(Exception):
    """The message says why."""


def record_failure(
    workspace: Workspace, failing: FailingCommand, settings: FixSettings, masker: Masker
) -> RecordedRun | None:
    """None where it is turned off, or the failure is not Python's. Raises NoChain."""
    if not (settings.record_seconds and _OF_PYTHON.search(f"{failing.command}\n{failing.before.output}")):
        return None
    plain = failing.before.seconds
    seconds = min(_allowed(workspace, settings), _GRACE_SECONDS + _MOST_RUNS * plain)
    if failing.before.stopped or _RUNS * plain > seconds:
        raise NoChain(_SLOW)
    tracer = Tracer.of(workspace, failing.tree, failing.command)
    deadline = time.monotonic() + seconds
    try:
        with _until(workspace, deadline):
            run = record_python(tracer, masker, lambda _: None, failing.parsed.failing)
    except (InputError, OutOfTime) as error:
        raise NoChain(_SLOW if time.monotonic() > deadline else str(error)) from None
    except Exception as error:  # It must not cost the patch.
        _log.exception("The failure could not be recorded")
        raise NoChain(f"the recording failed with {type(error).__name__}") from None
    if time.monotonic() > deadline:
        raise NoChain(_SLOW)
    if run.debugger.result.outcome == "passed" or run.ran.stopped:
        raise NoChain(f"when it was recorded, {run.ran.stopped or 'it passed'}")
    if run.failure.error is None:
        raise NoChain("no exception left the project's Python code")
    return run


def looking_up(workspace: Workspace, settings: FixSettings) -> AbstractContextManager[None]:
    """Each of a model's look-ups may run the command again, and they must leave time for the patch."""
    return _until(workspace, time.monotonic() + _allowed(workspace, settings))


def _allowed(workspace: Workspace, settings: FixSettings) -> float:
    return min(settings.record_seconds, _SHARE * (workspace.deadline - time.monotonic()))


@contextmanager
def _until(workspace: Workspace, deadline: float) -> Iterator[None]:
    before = workspace.sandbox, workspace.deadline
    workspace.sandbox, workspace.deadline = workspace.sandbox and workspace.sandbox.until(deadline), deadline
    try:
        yield
    finally:
        workspace.sandbox, workspace.deadline = before
