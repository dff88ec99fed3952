"""Runs the command line in a fork of a process that has already imported the product, which saves seconds each time.

The fork is a process like any other: it has its own environment, takes signals, and ends with a status.
"""

import gc
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

# None of these may start Polars' threads, which a fork would lack.
PRELOADED = (
    "investigator.cli.main",
    "investigator.cli.serve",
    "investigator.engine.api",
    "investigator.analysis.gather.connect",
    "investigator.server.service",
    "investigator.server.http.app",
    "alembic.command",
    "langgraph.graph",
    "uvicorn",
)
_MAX_REQUEST_BYTES = 2**20


class ForkServer:
    def __init__(self):
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._server = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs)

    def start(self, command, env, stdout, stderr):
        """`command` is `python -m investigator.cli` with its arguments. The output goes to open files."""
        replies, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            request = json.dumps([command, env, str(Path.cwd())]).encode()
            socket.send_fds(self._requests, [request], [theirs.fileno(), stdout.fileno(), stderr.fileno()])
        return Fork(command, replies)

    def close(self):
        self._requests.close()
        self._server.wait()


class Fork:
    """The part of `subprocess.Popen` that the tests use."""

    def __init__(self, args, replies):
        self.args, self._replies, self.returncode = args, replies, None
        self.pid = self._read_number()

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            waiting = select.poll()
            waiting.register(self._replies, select.POLLIN)
            if not waiting.poll(None if timeout is None else timeout * 1000):
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._replies:
                self.returncode = self._read_number()
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _read_number(self):
        reply = self._replies.recv(32)
        assert reply, "the fork server ended; its error is in the captured output"
        return int(reply)


def _polars_is_idle():
    """The product forks its workers only until Polars is imported. Here it always is, so its threads must tell."""
    names = []
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):
            names.append((thread / "comm").read_text())
    return not any(re.match(r"polars-\d|tokio|async-executor", name) for name in names)


def _reap(*_):
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _serve():
    """Returns only in a fork that is ready to run its command."""
    with socket.socket(fileno=os.dup(0)) as requests:
        while True:
            request, files, _, _ = socket.recv_fds(requests, _MAX_REQUEST_BYTES, 3)
            if not request:
                os._exit(0)
            if os.fork() == 0:
                break
            for file in files:
                os.close(file)
    replies, stdout, stderr = files
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if pid := os.fork():  # Only a parent can learn the status, so one stays behind to pass it on.
        with suppress(OSError):
            os.write(replies, b"%d" % pid)
            os.write(replies, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    os.close(replies)
    for number, file in enumerate((os.open(os.devnull, os.O_RDONLY), stdout, stderr)):
        os.dup2(file, number)
        os.close(file)
    sys.orig_argv, environment, folder = json.loads(request)
    sys.argv = sys.orig_argv[2:]
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # It ends when the tests do.
    signal.signal(signal.SIGCHLD, _reap)  # Were they ignored, `time` would not count the forks.
    gc.disable()
    import_module("investigator.cli.supervisor").can_fork = _polars_is_idle
    for name in PRELOADED:
        import_module(name)
    assert _polars_is_idle()
    gc.freeze()
    gc.enable()
    _serve()
    import_module("investigator.cli.main").main()
