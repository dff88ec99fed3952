"""Recording a command, and opening a recording."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from math import inf
from pathlib import Path

from connectors.core.errors import InputError
from connectors.core.masking.masker import is_masked
from connectors.git.history import History
from connectors.git.repository import GitError, Repository
from connectors.git.scratch import ScratchRepository
from connectors.sandbox.bubblewrap import Sandbox, SandboxUnavailable
from connectors.sandbox.setup_output import useful_end
from connectors.sandbox.workspace import Workspace
from connectors.tracer.runs import Tracer
from investigator.analysis.source.repositories import project_at
from investigator.debugging.debugger import Debugger, Refused
from investigator.debugging.native.recorder import native_command, open_native, record_native
from investigator.debugging.python.parting import compared_with
from investigator.debugging.python.recorder import open_python, record_python, recording_of
from investigator.debugging.recording import RunRecording, require_empty
from investigator.debugging.trees import ignored_modules, recorded_tree, working_tree
from investigator.domain import wording
from investigator.domain.recorded_run import RunResult
from investigator.domain.report import Gap
from investigator.domain.settings import Settings


def record(
    folder: Path,
    command: str,
    out: Path,
    settings: Settings,
    on_step: Callable[[str], None] = lambda step: None,
    build: str | None = None,
    function: str | None = None,
    good: str | None = None,
) -> RunResult:
    """`build` and `function` are for a native program. Raises InputError and SandboxUnavailable."""
    if not folder.is_dir():
        raise InputError.at(folder, None, "no such folder")
    native = native_command(command, folder, is_required=bool(build or function))
    commit = None if good is None else _good_commit(folder, good)
    require_empty(out)
    with _workspace(folder.resolve(), settings) as (workspace, head):
        workspace.history = History.of(workspace.source, head) if head else None
        workspace.base = working_tree(workspace.scratch, workspace.source, head, out)
        _prepare(workspace, settings)
        if native and (built := record_native(workspace, native, build, function, settings, on_step)):
            gaps = [Gap(source="good commit", reason="only Python runs are compared")] * bool(commit)
            result = built.manifest.result.model_copy(update={"gaps": [*built.manifest.result.gaps, *gaps]})
            replace(built, manifest=built.manifest.model_copy(update={"result": result})).save(out)
            return result
        # A set-up has to make them itself.
        ignored = {} if workspace.setup else ignored_modules(workspace.scratch, workspace.source.root, workspace.base)
        tracer = Tracer.of(workspace, workspace.base, command).with_ignored(ignored)
        run = record_python(tracer, settings.masker, on_step)
        if commit:
            on_step("comparing with the good commit")
            run.debugger.result = compared_with(run, commit)
        recording_of(run).save(out)
    return run.debugger.result


def _good_commit(folder: Path, reference: str) -> str:
    """Raises InputError."""
    if (commit := Repository.containing(folder).resolve(reference)) is None:
        raise InputError(f"--good: there is no commit {wording.one_line(reference)}")
    return commit


@contextmanager
def open_run(folder: Path, settings: Settings) -> Iterator[Debugger]:
    """Nothing is run until a value is asked for. Raises InputError."""
    recording = RunRecording.open(folder)
    manifest = recording.manifest

    with ExitStack() as stack:

        def open_workspace(is_prepared: bool) -> Workspace:
            if is_masked(manifest.command):
                raise Refused("the command held a secret, so it cannot be repeated; use fix.sandbox.environment")
            if not (place := manifest.repository / manifest.start).is_dir():
                raise Refused(f"values need the project's folder, and {place} is gone")
            try:
                workspace, head = stack.enter_context(_workspace(place, settings))
            except SandboxUnavailable as error:
                raise Refused(f"values need the sandbox, and {error}") from None
            scratch, source = workspace.scratch, workspace.source
            if manifest.history and scratch.resolve(manifest.history.head):
                workspace.history = manifest.history
            recorded = recorded_tree(scratch, source.root, manifest.files, manifest.sources)
            if is_prepared:
                # A set-up has the network, so it runs on the user's own files. A recording may be anyone's.
                workspace.base = working_tree(scratch, source, head, folder) if workspace.setup else recorded
                _prepare(workspace, settings)
            workspace.base = recorded
            return workspace

        @cache
        def open_tracer() -> Tracer:
            workspace = open_workspace(is_prepared=True)
            return Tracer(
                workspace, workspace.base, manifest.command, manifest.seed, manifest.bytecode, manifest.ignored
            )

        if manifest.language == "native":
            yield open_native(recording, lambda: open_workspace(is_prepared=False), stack, settings)
        else:
            yield open_python(recording, open_tracer, settings.masker)


@contextmanager
def _workspace(folder: Path, settings: Settings) -> Iterator[tuple[Workspace, str | None]]:
    """With the folder's `HEAD`, and no base yet. Its set-up comes from the settings, and never from a recording."""
    sandbox = Sandbox(settings.fix.sandbox, hidden=settings.data_dir)
    try:
        project = project_at(folder, settings)
        source, setup = project.open(), project.own.setup
    except GitError:
        source, setup = None, None
    with tempfile.TemporaryDirectory(prefix="investigator-record-", ignore_cleanup_errors=True) as name:
        own = Path(name).resolve()
        scratch = ScratchRepository.beside(source, own / "git") if source else ScratchRepository.empty(own / "git")
        head, source = source.resolve("HEAD") if source else None, source or Repository(folder)
        start = "" if folder == source.root else str(folder.relative_to(source.root))
        yield Workspace(source, scratch, sandbox, own, "", start, setup, inf), head


def _prepare(workspace: Workspace, settings: Settings) -> None:
    """Raises InputError."""
    if (prepared := workspace.prepare()) and not prepared.passed:
        said = [
            f"the set-up failed: {prepared.stopped or f'its exit status was {prepared.status}'}",
            *useful_end(prepared, settings.masker),
        ]
        raise InputError("\n  ".join(map(wording.printable, said)))
