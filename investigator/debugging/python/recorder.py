"""Recording a Python command, and finding its chain."""

import re
import shlex
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from connectors.core.errors import InputError
from connectors.core.masking import Masker
from connectors.core.masking.masker import is_masked
from connectors.sandbox.bubblewrap import CommandResult
from connectors.tracer.models import MOST_EVENTS, Summary
from connectors.tracer.runs import Tracer
from connectors.tracer.trace import Trace
from investigator.debugging.masking import masked_chain, read_sources
from investigator.debugging.python.chain import chain_of
from investigator.debugging.python.debugger import PythonDebugger
from investigator.debugging.python.failure import Failure, find_failure
from investigator.debugging.python.reruns import Reruns
from investigator.debugging.python.secrets import masked_python
from investigator.debugging.python.suspicion import Suspicion, suspicion
from investigator.debugging.recording import DAMAGED, RunManifest, RunRecording
from investigator.domain import wording
from investigator.domain.recorded_run import ChainStep, RunResult
from investigator.domain.report import Gap

_OTHER_TRACER = "another tracer took over, such as coverage.py or a debugger; turn it off"
_NO_COVERAGE = 'export PYTEST_ADDOPTS="--no-cov $PYTEST_ADDOPTS"\n'
_NEEDED = (
    "It needs Python 3.11 or later, started without -E, -I or -S. "
    "For a native program, end the command in its path, as in 'make && ./shop'"
)
_NOT_FOUND = 127
_PRINTED_ERROR = re.compile(r"^(?:E +)?(\w+(?:Error|Exception)\b.*)", re.MULTILINE)


class NothingRecorded(InputError):
    pass


@dataclass(frozen=True)
class RecordedRun:
    tracer: Tracer
    debugger: PythonDebugger
    ran: CommandResult
    failure: Failure
    scores: Suspicion

    @property
    def test(self) -> str | None:
        """The name of the test function that failed."""
        return self.failure.test


def record_python(
    tracer: Tracer, masker: Masker, on_step: Callable[[str], None], tests: Collection[str] = ()
) -> RecordedRun:
    """Where a suite does not repeat itself, as when some test uses threads, its failing test alone often does.

    With `tests`, as the runner names them, the failure is one of theirs. Raises InputError.
    """
    whole = _record(tracer, masker, on_step, tests, None)
    reruns, command = whole.debugger.reruns, whole.test and _only(whole.test, tracer.command)
    refusal = reruns.refusal or (reruns.unfollowed and f"writes were not followed: {reruns.unfollowed}")
    if refusal and command:
        with suppress(NothingRecorded):
            alone = _record(replace(tracer, command=command), masker, on_step, tests, whole.scores)
            is_better = not alone.debugger.reruns.refusal and (reruns.refusal or not alone.debugger.reruns.unfollowed)
            if is_better and _error_of(alone) == _error_of(whole):
                result = alone.debugger.result
                gap = Gap(
                    source="recording", reason=f"it holds a run of {alone.test} alone, since in the suite {refusal}"
                )
                alone.debugger.result = result.model_copy(update={"gaps": [*result.gaps, gap]})
                return alone
    return whole


def _error_of(run: RecordedRun) -> tuple[str | None, str]:
    return run.test, (run.failure.error or "").partition(":")[0]


def _only(test: str, command: str) -> str | None:
    if re.fullmatch(r"[^;&|<>\n]* -m unittest\b[^;&|<>\n]*", command):
        return f"{command} -k {shlex.quote(f'*.{test}')}"
    return f'export PYTEST_ADDOPTS="-k {test} $PYTEST_ADDOPTS"\n{command}' if test.isidentifier() else None


def _record(
    tracer: Tracer, masker: Masker, on_step: Callable[[str], None], tests: Collection[str], scores: Suspicion | None
) -> RecordedRun:
    on_step("recording")
    ran, all_traces = tracer.record()
    is_replaced = any(trace.summary.is_replaced for trace in all_traces.values())
    if is_replaced and "coverage: platform" in ran.output and _NO_COVERAGE not in tracer.command:
        return _record(replace(tracer, command=_NO_COVERAGE + tracer.command), masker, on_step, tests, scores)
    if not (traces := {process: trace for process, trace in all_traces.items() if len(trace.events)}):
        raise NothingRecorded(_why_nothing(ran, masker, is_replaced, has_python=bool(all_traces)))
    failure = find_failure(traces, ran.output, ran.passed, tests)
    printed = next(reversed(_PRINTED_ERROR.findall(ran.output)), None)
    error = failure.error or ran.stopped or printed or failure.reported or f"exit status {ran.status}"
    trace = traces[failure.process]
    result = RunResult(outcome="passed" if ran.passed else "failed", steps=trace.steps)
    reruns = Reruns(trace, failure.process, failure.event, lambda: tracer)
    sources, masker = _masked_sources(tracer, trace.files, masker)
    debugger, chain = PythonDebugger(result, trace, sources, reruns, lambda: masker), list[ChainStep]()
    if not ran.passed and not failure.reported:
        on_step("following the values")
        scores = scores or suspicion(debugger.flow)
        chain, masker = masked_chain(masker, chain_of(debugger.flow, reruns, error, debugger.source, scores))
    gaps = [Gap(source="recording", reason=masker.text(reason)) for reason in _gaps(ran, debugger, failure)]
    shown = None if ran.passed else wording.one_line(masker.text(error), 300)
    debugger.result = result.model_copy(update={"error": shown, "chain": chain, "gaps": gaps})
    debugger.masker = masker
    return RecordedRun(tracer, debugger, ran, failure, scores or {})


def _masked_sources(tracer: Tracer, paths: Collection[str], masker: Masker) -> tuple[dict[str, str], Masker]:
    """What Git ignores is not stored, but the masker learns from it, since many projects keep their secrets there."""
    ignored = (path for path in tracer.ignored if path.endswith(".py"))
    masked, masker = masked_python(masker, read_sources(tracer.workspace.scratch, tracer.tree, {*paths, *ignored}))
    return {path: text for path, text in masked.items() if path in paths}, masker


def recording_of(run: RecordedRun) -> RunRecording:
    tracer, debugger = run.tracer, run.debugger
    workspace, masker, summary = tracer.workspace, debugger.masker, debugger.trace.summary
    manifest = RunManifest(
        repository=workspace.source.root,
        start=workspace.start,
        command=masker.text(tracer.command),
        seed=tracer.seed,
        process=debugger.reruns.process,
        end=debugger.end,
        files={path: (entry.mode, entry.blob) for path, entry in workspace.scratch.files(tracer.tree).items()},
        ignored=list(tracer.ignored),
        bytecode=list(tracer.bytecode),
        history=workspace.history,
        sources=dict(debugger.sources),
        result=debugger.result,
    )
    escapes = [escape._replace(error=masker.text(escape.error)) for escape in summary.escapes]
    described = msgspec.json.encode(msgspec.structs.replace(summary, escapes=escapes))
    return RunRecording(manifest, {"process.json": described, "events": debugger.trace.events.astype("<u4").tobytes()})


def open_python(recording: RunRecording, open_tracer: Callable[[], Tracer], masker: Masker) -> PythonDebugger:
    """Raises InputError."""
    manifest = recording.manifest
    try:
        summary = msgspec.json.decode(recording.parts["process.json"], type=Summary)
        trace = Trace(summary, np.frombuffer(recording.parts["events"], dtype="<u4"))
    except (KeyError, ValueError, RecursionError, msgspec.MsgspecError):
        raise InputError(f"the recording {DAMAGED}") from None
    reruns = Reruns(trace, manifest.process, manifest.end, open_tracer)

    def open_masker() -> Masker:
        """The recording's own masks may have had another key."""
        with_secrets = [path for path, text in manifest.sources.items() if is_masked(text)]
        return _masked_sources(open_tracer(), with_secrets, masker)[1]

    return PythonDebugger(manifest.result, trace, manifest.sources, reruns, open_masker)


def _why_nothing(ran: CommandResult, masker: Masker, is_replaced: bool, has_python: bool) -> str:
    if is_replaced:
        return f"nothing was recorded, since {_OTHER_TRACER}"
    said = wording.one_line(
        " ".join(masker.text(ran.output).strip().split("\n")[-4:]), 300
    )  # A SyntaxError takes four.
    how = ran.stopped or f"it ended with status {ran.status}"
    how += f" and printed: {said}" if said else ""
    if ran.status == _NOT_FOUND:
        return f"a program of the command was not found in the sandbox: {how}"
    if not has_python:
        return f"the command ran none of the repository's Python code: {how}. {_NEEDED}"
    if ran.stopped or ran.status > 128:
        return f"Python was killed before it could save its steps: {how}"
    return f"the command ran none of the repository's Python code: {how}"


def _gaps(ran: CommandResult, debugger: PythonDebugger, failure: Failure) -> Iterator[str]:
    summary = debugger.trace.summary
    if summary.is_replaced:
        yield f"some steps are missing, since {_OTHER_TRACER}"
    if sum(summary.lengths) > MOST_EVENTS:
        yield f"it stopped at the limit of {MOST_EVENTS:,} lines and calls; record fewer tests"
    elif not summary.is_whole:
        yield "the process was killed, so its last steps are missing"
    if any(restart <= failure.event for restart in summary.restarts) and not summary.is_replaced:
        yield "Python stopped the tracing for a while, as it does at the recursion limit, so some steps are missing"
    if summary.restarts and summary.restarts[-1] == summary.lengths[0] and not summary.is_replaced:
        yield "Python stopped the tracing, as it does at the recursion limit, so the last steps are missing"
    elif failure.reported:
        yield "that failure raised nothing in the project's code, as with a doctest's output, so there is no chain"
    elif not ran.passed and failure.error is None:
        yield "no exception left the project's code, so the chain begins at the last step"
    if not ran.passed and (unread := [file for file in debugger.files if file not in debugger.reruns.statements]):
        yield f"the chain leaves out {wording.listed(unread)}, which its Python could not parse in a fresh copy"
    if refusal := debugger.reruns.refusal:
        yield f"values are refused, and writes to attributes and items are not followed: {refusal}"
    elif unfollowed := debugger.reruns.unfollowed:
        yield f"writes to attributes and items are not followed: {unfollowed}"
