"""A worker process: it reads looks from standard input, and answers each on standard output."""

import os
import pickle
import queue
import sys
import threading
import traceback
from importlib import import_module

_NICENESS = 10


def main() -> None:
    os.nice(_NICENESS)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not mix with the answers.
    waiting: queue.SimpleQueue[object] = queue.SimpleQueue()
    # Two threads that import the same modules at once can each see the other's half done.
    imported = threading.Event()
    threading.Thread(target=_listen, args=(waiting, imported), daemon=True).start()

    import sqlalchemy as sa

    from investigator.worker.job import Failure, Look
    from investigator.worker.look import take_look

    import_module("investigator.connect")
    imported.set()
    while isinstance(look := waiting.get(), Look):
        failure = None
        try:
            take_look(look)
        except sa.exc.OperationalError as error:
            failure = Failure(f"the database is not available: {error.orig}", passing=True)
        except Exception as error:
            failure = Failure(f"{type(error).__name__}: {error}", traceback.format_exc())
        pickle.dump(failure, answers)
        answers.flush()


def _listen(waiting: queue.SimpleQueue[object], imported: threading.Event) -> None:
    """The input ends when the service does, however it died. A look under way must not outlive it."""
    try:
        with os.fdopen(os.dup(sys.stdin.fileno()), "rb") as looks:
            while looks.peek(1):
                imported.wait()
                waiting.put(pickle.load(looks))
    finally:
        os._exit(1)


if __name__ == "__main__":
    main()
