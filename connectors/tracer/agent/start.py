"""Setting up the recorder and the pins in one Python process."""

import _thread
import atexit
import marshal
import os
import posix
import signal
import sys
import threading
from itertools import count
from typing import Any

from .imports import hide_imports
from .job import Job
from .pins import Builtin, Clock, pin_random
from .recorder import Recorder


def prepare(folder: str, loaded: set[str]) -> Recorder:
    """`loaded` are the modules that were there before the agent."""
    with open(f"{folder}/job", "rb") as file:
        job: Job = marshal.load(file)
    number = _next_process(folder)
    out = f"{folder}/out/{number}"
    rerun = job["rerun"] if job["rerun"] and job["rerun"]["process"] == number else None
    if rerun:
        from .rerun import Rerun

        recorder: Recorder = Rerun(job, rerun, out)
    else:
        recorder = Recorder(job, out)
    pin_random(job["seed"] + number)
    Clock(recorder, rerun["clock"] if rerun else None, job["seconds_back"]).install()
    atexit.register(recorder.finish)
    _notice_threads(recorder)
    _save_before_ending(recorder)
    os.register_at_fork(after_in_child=recorder.abandon)
    hide_imports(sys.modules.keys() - loaded, job["files"])
    return recorder


def _notice_threads(recorder: Recorder) -> None:
    start_thread, start_raw = threading.Thread.start, _thread.start_new_thread

    def start(thread: threading.Thread) -> None:
        recorder.note_thread()
        start_thread(thread)

    def start_new_thread(*arguments: Any) -> Any:
        recorder.note_thread()
        return start_raw(*arguments)

    threading.Thread.start = start  # type: ignore[method-assign, assignment]
    _thread.start_new_thread = Builtin(start_raw, start_new_thread)


def _save_before_ending(recorder: Recorder) -> None:
    """Neither `os._exit` nor the sandbox's limit on time runs `atexit`. SIGURG comes just before that limit."""
    real_exit = os._exit

    def exit_at_once(status: int) -> None:
        recorder.finish()
        real_exit(status)

    os._exit = posix._exit = Builtin(real_exit, exit_at_once)
    signal.signal(signal.SIGURG, lambda *_: recorder.finish())


def _next_process(folder: str) -> int:
    """A rerun knows its process by the order in which they start."""
    for number in count():
        try:
            os.mkdir(f"{folder}/out/{number}")
        except FileExistsError:
            continue
        return number
    raise AssertionError
