"""Running a command in the sandbox, with the agent in each of its Python processes."""

import json
import marshal
import re
import secrets
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import msgspec
import numpy as np

from connectors.core.text import repair_json
from connectors.git.repository import TreeEntry
from connectors.sandbox.bubblewrap import CommandResult, WritablePaths
from connectors.sandbox.files import map_left, read_left
from connectors.sandbox.workspace import Workspace
from connectors.tracer.agent.job import Job, RerunJob, WatchedStatement
from connectors.tracer.bytecode import cached_bytecode, copy_bytecode
from connectors.tracer.models import MOST_EVENTS, Reading, Statement, Summary, are_in_order
from connectors.tracer.trace import Trace

_SAVING_AT = 0.9  # Of the sandbox's time, when a program that hangs saves its steps.
_MOST_BYTES = 256 * 2**20
_UNREADABLE = (OSError, ValueError, RecursionError, msgspec.MsgspecError)
_APPENDED = ("resumed", "digests", "clock")
_READINGS = msgspec.json.Decoder(list[Reading])
_Shape = TypeVar("_Shape")
_AGENT = Path(__file__).with_name("agent")
_INSIDE = "/tmp/.recorder"
_CLOCK = "_investigator_agent/preloaded/clock.so"
_OWN_PATH = re.compile(r"(?<![\w$])PYTHONPATH=(?:(?:''|\"\")?(?=[\s;&]|$)(?P<empty>))?")


@dataclass(frozen=True)
class Question:
    event: int
    kind: Literal["value", "returned", "writers", "difference"]
    expression: Any = None
    since: int | None = None  # With this, calls in the expression mean what they returned after that event.


@dataclass(frozen=True)
class RerunPlan:
    process: int
    end: int
    questions: Sequence[Question]
    statements: Mapping[str, Sequence[Statement]]  # With none, no write is followed.
    reading_from: int | None = None  # From here on, it notes who wrote what each statement reads.
    all_reads_from: int = 0
    is_before: bool = False  # The clocks that are not pinned show a time before the recorded run.


@dataclass(frozen=True)
class Tracer:
    workspace: Workspace
    tree: str
    command: str
    seed: int
    bytecode: Sequence[str]  # What each run gets of the project's cache.
    ignored: Sequence[str] = ()  # Files of the tree that Git ignores. They count as a library's.

    @classmethod
    def of(cls, workspace: Workspace, tree: str, command: str) -> Self:
        """For a new recording."""
        bytecode = cached_bytecode(workspace.source.root, workspace.scratch.files(tree))
        return cls(workspace, tree, command, secrets.randbits(48), bytecode)

    def with_ignored(self, files: Mapping[str, TreeEntry]) -> Self:
        """Its tree gains those that it lacks."""
        added = {path: entry for path, entry in files.items() if path not in self._files}
        tree = self.workspace.scratch.tree_with(self.tree, added) if added else self.tree
        return replace(self, tree=tree, ignored=list(added))

    def at(self, commit: str) -> Self:
        files = self.workspace.scratch.files(self.tree)
        return replace(self, tree=commit, ignored=()).with_ignored({path: files[path] for path in self.ignored})

    def record(self) -> tuple[CommandResult, dict[int, Trace]]:
        """With a trace for each Python process, by its number."""
        with self._checkout() as place:
            return self._run(*place)

    def rerun(self, recorded: Summary, *plans: RerunPlan) -> list[Trace | None]:
        """They run at the same time."""
        with ExitStack() as stack, ThreadPoolExecutor(len(plans)) as pool:
            checkouts = (self._checkout(_job_of(recorded, plan), _seconds_back(recorded, plan)) for plan in plans)
            places = map(stack.enter_context, checkouts)
            runs = list(pool.map(lambda place: self._run(*place), places))
            return [traces.get(plan.process) for plan, (_, traces) in zip(plans, runs, strict=True)]

    def statements(self, python: str, paths: Sequence[str]) -> dict[str, list[Statement]]:
        """As the program's own interpreter parses them. A file that it cannot parse is left out."""
        with self._checkout() as (checkout, folder):
            (folder / "listing").write_text(json.dumps({path: str(checkout.place / path) for path in paths}))
            # The sandbox lends each program that a command names. The recorded program chose this name, so it is read
            # from a file, and the recorded command follows to have the same programs lent.
            (folder / "python").write_text(python, errors="replace")
            files = (f"{_INSIDE}/{name}" for name in ("_investigator_agent/statements.py", "listing", "statements"))
            self.workspace.run_in(checkout, f'exec "$(cat {_INSIDE}/python)" -IS {" ".join(files)}\n{self.command}')
            with suppress(*_UNREADABLE):
                found = _decoded(folder, "statements", dict[str, list[Statement]])
                return {path: found[path] for path in paths if path in found and are_in_order(found[path])}
        return {}

    def _run(self, checkout: WritablePaths, folder: Path) -> tuple[CommandResult, dict[int, Trace]]:
        assert self.workspace.sandbox is not None
        before = (
            # Unlike an alarm, this signal is not the program's to use, and other processes ignore it.
            # The shell waits until `sleep` has begun, so the program has the same process id in each run.
            f": $( (sleep {self.workspace.sandbox.seconds * _SAVING_AT:.3f} >/dev/null & exec >/dev/null; wait;"
            " kill -s URG -- -1) 2>/dev/null & )\n"
            f'export PYTHONHASHSEED="${{PYTHONHASHSEED:-{self.seed % 2**32}}}"\n'
            f'export PYTHONPATH="{_INSIDE}${{PYTHONPATH:+:$PYTHONPATH}}"\n'
        )
        # An empty entry in the path would mean the current folder.
        command = _OWN_PATH.sub(lambda own: f"PYTHONPATH={_INSIDE}" + ":" * (own["empty"] is None), self.command)
        began, ran = time.time(), self.workspace.run_in(checkout, before + command)
        numbers = sorted(int(found.name) for found in folder.glob("out/*") if found.name.isdecimal())
        traces = {number: _trace_in(folder, f"out/{number}", began, ran.seconds) for number in numbers}
        return ran, {number: trace for number, trace in traces.items() if trace}

    @cached_property
    def _files(self) -> frozenset[str]:
        return frozenset(self.workspace.scratch.files(self.tree)).difference(self.ignored)

    @contextmanager
    def _checkout(self, rerun: RerunJob | None = None, seconds_back: int = 0) -> Iterator[tuple[WritablePaths, Path]]:
        with self.workspace.checkout(self.tree) as checkout:
            folder = checkout.spare / _INSIDE.lstrip("/")
            shutil.copytree(_AGENT, folder / "_investigator_agent")
            shutil.copy(_AGENT / "boot.py", folder / "sitecustomize.py")
            (folder / "out").mkdir()
            copy_bytecode(self.workspace.source.root, checkout.work, self.bytecode)
            job: Job = {
                "root": str(checkout.place),
                "files": self._files,
                "seed": self.seed,
                "most_events": MOST_EVENTS,
                "seconds_back": seconds_back,
                "rerun": rerun,
            }
            (folder / "job").write_bytes(marshal.dumps(dict(job), 4))
            (folder / "seconds-back").write_text(str(seconds_back))
            is_preloading = seconds_back and (folder / _CLOCK).exists()
            yield replace(checkout, preloaded=f"{_INSIDE}/{_CLOCK}" if is_preloading else ""), folder


def _seconds_back(recorded: Summary, plan: RerunPlan) -> int:
    start = recorded.began - 2 * recorded.seconds  # It may be slower, and must not catch up.
    return ceil(time.time() - start) if plan.is_before else 0


def _job_of(recorded: Summary, plan: RerunPlan) -> RerunJob:
    questions: dict[int, list[tuple[int, str, Any]]] = {}
    for number, asked in enumerate(plan.questions):
        questions.setdefault(asked.event, []).append((number, asked.kind, (asked.expression, asked.since)))
    is_reading = plan.reading_from is not None
    return {
        "process": plan.process,
        "end": plan.end,
        "clock": recorded.clock,
        "questions": questions,
        "statements": {path: _by_line(statements, is_reading) for path, statements in plan.statements.items()},
        "reading_from": plan.end + 1 if plan.reading_from is None else plan.reading_from,
        "all_reads_from": plan.all_reads_from,
        # A run that ended at the recursion limit needs room to answer there.
        "more_depth": 100 if recorded.restarts[:1] == recorded.lengths[:1] else 0,
    }


def _by_line(statements: Sequence[Statement], is_reading: bool) -> dict[int, WatchedStatement]:
    found: dict[int, WatchedStatement] = {}
    for statement in statements if is_reading else (one for one in statements if one.writes):
        reads = statement.reads if is_reading else []
        own = WatchedStatement(
            first=statement.first,
            last=statement.last,
            reads=[{"expression": read.expression, "is_late": read.root is None} for read in reads],
            has_late_reads=any(read.root is None for read in reads),
            writes=msgspec.to_builtins(statement.writes),
        )
        found |= dict.fromkeys(range(statement.first, statement.last + 1), own)
    return found


def _trace_in(folder: Path, name: str, began: float, seconds: float) -> Trace | None:
    with suppress(*_UNREADABLE):
        summary = _decoded(folder, f"{name}/summary.json", Summary)
        streams = [
            np.frombuffer(map_left(folder, f"{name}/{stream}.events", _MOST_BYTES), np.uint32, length)
            for stream, length in enumerate(summary.lengths)
        ]
        resumed, digests, clock = (read_left(folder, f"{name}/{part}", _MOST_BYTES) for part in _APPENDED)
        readings = [reading for some in _READINGS.decode_lines(clock.rpartition(b"\n")[0]) for reading in some]
        summary = msgspec.structs.replace(
            summary, resumed=resumed, digests=digests, clock=readings, began=began, seconds=seconds
        )
        return Trace(summary, np.concatenate(streams) if streams[1:] else streams[0])
    return None


def _decoded(folder: Path, name: str, shape: type[_Shape]) -> _Shape:
    return msgspec.json.decode(repair_json(read_left(folder, name, _MOST_BYTES)), type=shape)
