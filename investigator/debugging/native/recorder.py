"""Recording a native program, and opening that recording."""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from zipfile import BadZipFile

import msgspec
import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from connectors.core.errors import InputError
from connectors.core.masking import Masker
from connectors.gdb.command import NativeCommand, is_native
from connectors.gdb.mi import GdbError
from connectors.gdb.recorder import NativeRun, NotNative, record_program, require_gdb
from connectors.gdb.replay import Replay, open_replay
from connectors.git.repository import PROGRAM, SUBMODULE, GitError
from connectors.sandbox.bubblewrap import Sandbox, SessionEnded
from connectors.sandbox.workspace import Workspace
from investigator.analysis.source.repositories import project_at
from investigator.debugging.debugger import Refused
from investigator.debugging.masking import masked_chain, masked_source, read_sources
from investigator.debugging.native.chain import chain_of
from investigator.debugging.native.debugger import NativeDebugger
from investigator.debugging.native.source import statement_at
from investigator.debugging.native.steps import NONE, Steps, steps_of
from investigator.debugging.recording import DAMAGED, RunManifest, RunRecording
from investigator.domain import wording
from investigator.domain.recorded_run import ChainStep, RunResult
from investigator.domain.report import Gap
from investigator.domain.settings import Settings

_NONCE_BYTES = 12


def native_command(command: str, folder: Path, is_required: bool) -> NativeCommand | None:
    """One that ends in a native program of the project's, or in a file that is yet to be built. Raises InputError."""
    parsed = NativeCommand.parse(command)
    if parsed and (file := folder / parsed.program).is_file() and not is_required:
        return parsed if is_native(file) and file.resolve().is_relative_to(folder.resolve()) else None
    if parsed is None and is_required:
        raise InputError(
            "--build and --from need a command that ends in a native program's path, as in 'make && ./shop'"
        )
    return parsed


def record_native(
    workspace: Workspace,
    command: NativeCommand,
    build: str | None,
    function: str | None,
    settings: Settings,
    on_step: Callable[[str], None],
) -> RunRecording | None:
    """None if what the command built is a script. Raises InputError."""
    assert workspace.sandbox is not None
    is_required, function = bool(build or function), function or "main"
    if not (build or command.before):
        with suppress(GitError):
            build = project_at(workspace.source.root / workspace.start, settings).own.build
    if not (build or command.before):
        workspace.base = _with_program(workspace, command.program)
    on_step("recording")
    with workspace.checkout(workspace.base) as checkout:
        try:
            run = record_program(workspace.sandbox, checkout, command, build, function)
        except InputError as error:
            if isinstance(error, NotNative) and not is_required:
                return None
            raise InputError(wording.one_line(settings.masker.text(str(error)), 1000)) from None
    entries = workspace.scratch.files(workspace.base)
    named = {one.file for one in run.instructions.values()} | {one.file for one in run.callers}
    files = {name: path for name in named if name and (path := os.path.relpath(name, checkout.place)) in entries}
    debugger = _debugger(workspace, run, files, settings.masker)
    if debugger.result.outcome == "failed":
        on_step("following the values")
        debugger.result = _with_chain(workspace.sandbox, run, debugger, set(files), function)
    whole = f"{build} && {command.text}" if build else command.text
    manifest = RunManifest(
        language="native",
        repository=workspace.source.root,
        start=workspace.start,
        command=settings.masker.text(whole),
        seed=0,
        end=debugger.end,
        files={path: (entry.mode, entry.blob) for path, entry in entries.items()},
        sources=dict(debugger.sources),
        result=debugger.result,
    )
    nonce = os.urandom(_NONCE_BYTES)
    log = nonce + _cipher(workspace, whole, settings).encrypt(nonce, run.archive, None)
    return RunRecording(manifest, debugger.steps.parts() | {"log": log})


def open_native(
    recording: RunRecording, open_workspace: Callable[[], Workspace], stack: ExitStack, settings: Settings
) -> NativeDebugger:
    """gdb starts when a value is first asked for, and ends with `stack`. Raises InputError."""
    manifest = recording.manifest
    try:
        steps, log = Steps.from_parts(recording.parts, manifest.end), recording.parts["log"]
    except (LookupError, ValueError, TypeError, EOFError, BadZipFile, msgspec.MsgspecError):
        raise InputError(f"the recording {DAMAGED}") from None

    @cache
    def replay() -> Replay:
        require_gdb()
        workspace = open_workspace()
        assert workspace.sandbox is not None
        try:
            archive = _cipher(workspace, manifest.command, settings).decrypt(
                log[:_NONCE_BYTES], log[_NONCE_BYTES:], None
            )
        except (InvalidTag, ValueError):
            raise Refused("values need fix.sandbox.environment as it was when the run was recorded") from None
        return stack.enter_context(open_replay(workspace.sandbox, archive, steps.exact_from))

    return NativeDebugger(manifest.result, manifest.end, steps, manifest.sources, replay, settings.masker)


def _debugger(workspace: Workspace, run: NativeRun, files: dict[str, str], masker: Masker) -> NativeDebugger:
    """It has steps and stacks, and no values yet."""
    steps = steps_of(run, files)
    if not (count := int((steps.start >= 0).sum())):
        raise InputError("the program ran no line of the project's files; build it from them, with -g")
    texts = read_sources(workspace.scratch, workspace.base, set(files.values()))
    sources = {path: masked_source(masker, text) for path, text in texts.items()}
    masker = masker.knowing(sources.values())
    error = (error := _error(run)) and wording.one_line(masker.text(error), 300)
    result = RunResult(outcome="failed" if error else "passed", error=error, steps=count)
    return NativeDebugger(result, _end(run, steps, set(files), sources), steps, sources, _no_replay, masker)


def _no_replay() -> Replay:
    raise Refused("gdb has not read the log")


def _with_chain(
    sandbox: Sandbox, run: NativeRun, debugger: NativeDebugger, own_files: set[str], function: str
) -> RunResult:
    chain, masker = list[ChainStep](), debugger.masker
    reasons = [] if run.is_whole else ["it crashed while it was exiting, after the recording's end"]
    reasons += [] if function == "main" else [f"what was written before {function} was called is not recorded"]
    try:
        with open_replay(sandbox, run.archive, debugger.steps.exact_from) as replay:
            found = chain_of(run, replace(debugger, replay=lambda: replay), own_files)
            chain, masker = masked_chain(masker, found)
    except (GdbError, SessionEnded) as error:
        why = wording.one_line(masker.text(str(error)), 300)
        reasons.append(f"there is no chain, since gdb could not read its log: {why}")
    gaps = [Gap(source="recording", reason=masker.text(reason)) for reason in reasons]
    return debugger.result.model_copy(update={"chain": chain, "gaps": gaps})


def _cipher(workspace: Workspace, command: str, settings: Settings) -> AESGCM:
    """Memory cannot be masked. Its key is made of what the program was given, so it needs the secrets that it hides."""
    entries = [entry for _, entry in sorted(workspace.scratch.files(workspace.base).items()) if entry.mode != SUBMODULE]
    key = hashlib.sha256(repr((command, sorted(settings.fix.sandbox.environment.items()))).encode())
    for content in workspace.scratch.read_all(entries):
        key.update(hashlib.sha256(content).digest())
    return AESGCM(key.digest())


def _with_program(workspace: Workspace, program: str) -> str:
    """Git usually ignores a program that is already built."""
    root, scratch = workspace.source.root, workspace.scratch
    if not ((file := (root / workspace.start / program).resolve()).is_relative_to(root) and file.is_file()):
        return workspace.base
    return scratch.tree_with(workspace.base, {str(file.relative_to(root)): scratch.store(file.read_bytes(), PROGRAM)})


def _error(run: NativeRun) -> str | None:
    if run.signal and run.signal.startswith("SIGABRT") and (said := run.output.strip().rpartition("\n")[2]):
        assertion = re.search(r"Assertion .* failed", said)
        return assertion[0] if assertion else f"{run.signal}, after: {said}"
    return run.signal or (f"exit status {run.status}" if run.status else None)


def _end(run: NativeRun, steps: Steps, own_files: set[str], sources: dict[str, str]) -> int:
    """The project's last instruction. Once `main` has returned, the start of its `return`."""
    addresses = run.log.history("rip")
    own = [address for address, one in run.instructions.items() if one.file in own_files]
    end = int(np.flatnonzero(np.isin(addresses, own) & (steps.owner != NONE))[-1])
    if run.signal or not run.instructions[int(addresses[end])].text.startswith("ret"):
        return end
    row = int(steps.owner[end])
    if (before := int(steps.before[row])) != NONE:
        place = steps.at(before)
        row = before if statement_at(sources[place.file].split("\n"), place.line).returned else row
    return int(np.flatnonzero(steps.owner == row)[-1]) if row == before else steps.at(row).step
