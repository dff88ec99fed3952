"""A process for a command's investigations, so that one which is stuck can be killed, and still gets a report."""

import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any, TypeVar, cast

from connectors.core.errors import InputError
from connectors.core.system.processes import end_if_orphaned, kill_tree
from investigator.domain.time_limit import OnStage, Progress, Supervisor, is_hopeless, supervised

Result = TypeVar("Result")
_PROGRESS_BYTES = 4096


@dataclass(frozen=True)
class _Finished:
    result: object


class WorkerProcess:
    def __init__(self) -> None:
        self._is_closed = False
        self._start("fork" if can_fork() else "spawn")

    def run(self, job: Callable[[OnStage], Result], on_stage: OnStage | None = None) -> Result:
        """The job is pickled, and may be run more than once. Raises InputError."""
        stuck: list[Progress] = []
        while True:
            if not self._process.is_alive() and not self._is_closed:
                self._start("spawn")
            kill_at: float | None = None
            try:
                self._pipe.send((job, stuck))
                while kill_at is None or self._pipe.poll(max(0, kill_at - time.monotonic())):
                    match self._pipe.recv():
                        case str(stage):
                            if on_stage:
                                on_stage(stage)
                        case float() | None as deadline:
                            kill_at = deadline
                        case Exception() as error:
                            raise error
                        case _Finished(result):
                            return cast(Result, result)
            except (EOFError, OSError):
                self._kill()
                raise InputError("the investigation's process died, perhaps out of memory") from None
            self._kill()
            stuck.append(pickle.loads(self._progress.raw))
            if is_hopeless(stuck[:-1]):
                raise InputError(f"{stuck[-1].step} had not ended at the time limit (limits.max_seconds)")

    def close(self) -> None:
        self._is_closed = True
        self._kill()

    def _start(self, method: str) -> None:
        context: Any = multiprocessing.get_context(method)
        self._pipe, child_end = multiprocessing.Pipe()
        self._progress = context.RawArray("c", _PROGRESS_BYTES)  # A message for each step would keep waking us.
        self._process = context.Process(target=_serve, args=(child_end, self._progress), daemon=True)
        self._process.start()
        child_end.close()

    def _kill(self) -> None:
        if self._process.is_alive():
            kill_tree(self._process.pid)
        self._process.join()


def can_fork() -> bool:
    """Polars' threads do not survive a fork, and forking is safe only on Linux."""
    return sys.platform == "linux" and "polars" not in sys.modules


def import_quickly(*modules: str) -> None:
    """Imports make many objects and no garbage, so collecting during them, or over them later, is wasted."""
    gc.disable()
    for module in modules:
        import_module(module)
    gc.freeze()
    gc.enable()


def _serve(pipe: "Connection[Any, Any]", shared_progress: Any) -> None:
    @lru_cache(maxsize=1)  # It is the same for all the steps of an investigation.
    def set_deadline(kill_at: float | None) -> None:
        end_if_orphaned(kill_at)
        pipe.send(kill_at)

    def tell(progress: Progress | None) -> None:
        if progress:
            shared_progress.raw = pickle.dumps(progress)
        set_deadline(progress.kill_at if progress else None)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The command ends it.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    import_quickly("investigator.engine.api")
    while True:
        try:
            job, stuck = pipe.recv()
        except EOFError:
            return
        try:
            with supervised(Supervisor(tell, stuck)):
                pipe.send(_Finished(job(pipe.send)))
        except InputError as error:
            pipe.send(InputError(str(error)))
        except Exception:
            pipe.send(RuntimeError(traceback.format_exc()))


def _exit_with_parent() -> None:
    command = multiprocessing.parent_process()
    assert command is not None
    command.join()
    os._exit(1)
