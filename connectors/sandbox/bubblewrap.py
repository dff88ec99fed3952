"""One command in the sandbox. There is no way to run one outside it."""

import os
import resource
import selectors
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field
from math import inf
from pathlib import Path

import psutil

from connectors.sandbox import view
from connectors.sandbox.settings import SandboxSettings

HOME = "/tmp/home"
_MEGABYTE = 2**20
_KEPT_BYTES = 2**18  # Of each end of the output.
_WATCH_SECONDS = 0.05
_OUR_PROCESSES = 2  # Bubblewrap, outside and inside.
_THREADS_EACH = 16  # The kernel's limit counts threads, and is only the backstop for a burst between two checks.
_CONFINED = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", "sandbox")
_FOR_THE_NETWORK = ("/etc/resolv.conf", "/etc/hosts")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")
_BASE_ENVIRONMENT = {"HOME": HOME, "LANG": "C.UTF-8", "CI": "true", "NO_COLOR": "1", "PYTHONDONTWRITEBYTECODE": "1"}


class SandboxUnavailable(Exception):
    """The message says why it cannot start here."""


class SessionEnded(Exception):
    def __init__(self, stopped: str | None, errors: str) -> None:
        super().__init__(stopped or errors)
        self.stopped = stopped  # The limit that it ran into.
        self.errors = errors


@dataclass(frozen=True)
class CommandResult:
    command: str
    status: int
    output: str
    seconds: float
    stopped: str | None = None  # The limit that it ran into.

    @property
    def passed(self) -> bool:
        return self.status == 0 and not self.stopped


@dataclass(frozen=True)
class WritablePaths:
    """What a command may write: `work` is seen at `place`, and `spare` holds its /tmp and its home."""

    work: Path
    spare: Path
    place: Path
    start: str = ""  # The folder in which it starts, below `place`.
    lent: Mapping[str, Path] = field(default_factory=dict)  # Folders to see below `place`, read-only.
    # The user's own, whose programs may need more of this machine. Never what a command in the sandbox has made.
    trusted: Sequence[Path] = ()
    setup: str = ""  # What it made may need the programs that it named.
    preloaded: str = ""  # A library for each of its processes, by its path inside.


class Sandbox:
    def __init__(self, settings: SandboxSettings, hidden: Path | None = None) -> None:
        """`hidden` is our own folder, and commands run as our user, so it is covered. Raises SandboxUnavailable."""
        self._settings, self._hidden, self._deadline = settings, hidden, inf
        if (program := shutil.which("bwrap")) is None:
            raise SandboxUnavailable("bubblewrap is not installed; it needs Linux, and the package `bubblewrap`")
        self._program = program
        with tempfile.TemporaryDirectory(prefix="investigator-") as folder:
            result = self.run("true", WritablePaths(Path(folder), Path(folder), Path("/work")))
        if not result.passed:
            raise SandboxUnavailable(f"bubblewrap cannot start here: {' '.join(result.output.split())[:200]}")

    def until(self, deadline: float) -> "Sandbox":
        """One that also stops a command at that reading of the monotonic clock."""
        limited = copy(self)
        limited._deadline = deadline
        return limited

    @property
    def seconds(self) -> float:
        """The most for one command."""
        return self._settings.seconds

    def run(self, command: str, paths: WritablePaths, is_setup: bool = False) -> CommandResult:
        """Only a set-up has the network."""
        began = time.monotonic()
        with self._start(command, paths, is_setup, subprocess.DEVNULL, subprocess.STDOUT) as process:
            try:
                output, stopped = self._watch(process, began)
            finally:
                _kill(process)
        return CommandResult(command, process.returncode, output, time.monotonic() - began, stopped)

    @contextmanager
    def session(self, command: str, paths: WritablePaths) -> Iterator["Session"]:
        """A command to converse with. The limit of time holds for each answer, and not while it is idle."""
        # The sandbox dies with the thread that started it, and the caller's may be a short-lived one of a pool.
        with ThreadPoolExecutor(1) as parent:
            process = parent.submit(self._start, command, paths, False, subprocess.PIPE, subprocess.PIPE).result()
            with suppress(BrokenPipeError), process:
                try:
                    yield Session(process, self._settings)
                finally:
                    _kill(process)

    def _start(
        self, command: str, paths: WritablePaths, is_setup: bool, stdin: int, stderr: int
    ) -> subprocess.Popen[bytes]:
        size = _at_most(resource.RLIMIT_FSIZE, self._settings.file_megabytes * _MEGABYTE)
        threads = _at_most(resource.RLIMIT_NPROC, self._settings.processes * _THREADS_EACH)
        inside = ("prlimit", "--core=0", f"--fsize={size}", f"--nproc={threads}", "sh", "-c", command)
        return subprocess.Popen(
            [self._program, *_CONFINED, *self._files(command, paths, is_setup), "--", *inside],
            env=self._environment(paths, is_setup),  # Its first process keeps this, where any other can read it.
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
        )

    def _files(self, command: str, paths: WritablePaths, is_setup: bool) -> list[str]:
        for name in ("tmp/home", "shm"):
            with suppress(OSError):  # An earlier command in this folder may have put anything there.
                (paths.spare / name).mkdir(parents=True)
        (hosts := paths.spare / "hosts").write_text("127.0.0.1 localhost sandbox\n::1 localhost\n")
        toolchains = view.toolchains([command, paths.setup], [prefix / "bin" for prefix in paths.trusted])
        readable = [*toolchains, *self._settings.readable, *(_FOR_THE_NETWORK if is_setup else ())]
        arguments: list[object] = [*view.system(), "--proc", "/proc", "--dev", "/dev"]
        arguments += ["--bind", paths.spare / "shm", "/dev/shm", "--bind", paths.spare / "tmp", "/tmp"]
        arguments += ["--share-net"] if is_setup else ["--ro-bind", hosts, "/etc/hosts"]
        if paths.preloaded:  # Not with LD_PRELOAD, which a program sees among its variables.
            (listing := paths.spare / "preloaded").write_text(f"{paths.preloaded}\n")
            arguments += ["--ro-bind", listing, "/etc/ld.so.preload"]
        for path in readable:
            if not Path(path).is_relative_to(paths.place):
                arguments += ["--ro-bind-try", path, path]
        arguments += view.hiding(self._hidden, readable) if self._hidden else []
        # At the repository's own path, so that an editable install finds the copy.
        arguments += ["--bind", paths.work, paths.place]
        for name, folder in paths.lent.items():
            arguments += ["--ro-bind", folder, paths.place / name]
        seen = {toolchain: toolchain for toolchain in toolchains if not toolchain.is_relative_to(paths.place)}
        for there, here in (seen | {paths.place / name: folder for name, folder in paths.lent.items()}).items():
            for file in view.credentials_in(here):
                arguments += ["--ro-bind", os.devnull, there / file.relative_to(here)]
        arguments += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", paths.place / paths.start]
        return list(map(str, arguments))

    def _environment(self, paths: WritablePaths, is_setup: bool) -> dict[str, str]:
        own = [paths.place / name / "bin" for name, folder in paths.lent.items() if (folder / "pyvenv.cfg").exists()]
        path = os.pathsep.join(map(str, (*own, *view.search_path(), f"{HOME}/.local/bin", "/usr/bin", "/bin")))
        passed: Sequence[str] = ("JAVA_HOME", "PYENV_VERSION")
        passed = (*passed, *_PROXIES, *self._settings.setup_variables) if is_setup else passed
        inherited = {name: os.environ[name] for name in passed if name in os.environ}
        return _BASE_ENVIRONMENT | {"PATH": path} | view.homes() | inherited | self._settings.environment

    def _watch(self, process: subprocess.Popen[bytes], began: float) -> tuple[str, str | None]:
        assert process.stdout is not None
        start, end, total, checked_at, stopped = bytearray(), bytearray(), 0, began, None
        with selectors.DefaultSelector() as waiting:
            waiting.register(process.stdout, selectors.EVENT_READ)
            while not stopped:
                if waiting.select(_WATCH_SECONDS):
                    if not (piece := os.read(process.stdout.fileno(), 2**16)):
                        process.wait()  # Bubblewrap holds the pipe until it ends.
                        break
                    total += len(piece)
                    (start if len(start) < _KEPT_BYTES else end).extend(piece)
                    del end[:-_KEPT_BYTES]
                if _is_too_much(self._settings, total) or time.monotonic() - checked_at >= _WATCH_SECONDS:
                    checked_at = time.monotonic()
                    stopped = _exceeded_limit(self._settings, process, checked_at - began, total)
                    if not stopped and checked_at > self._deadline:
                        stopped = "its time ran out"
        cut = b"\n...\n" if total > len(start) + len(end) else b""
        return bytes(start + cut + end).decode(errors="replace"), stopped


class Session:
    """Lines go to its standard input, and come from its standard output."""

    def __init__(self, process: subprocess.Popen[bytes], settings: SandboxSettings) -> None:
        self._process, self._settings = process, settings
        self._unread, self._errors, self._printed = bytearray(), bytearray(), 0
        self._asked_at = self._checked_at = time.monotonic()
        self._stopped: str | None = None

    @property
    def errors(self) -> str:
        """The end of its standard error."""
        return self._errors.decode(errors="replace")

    def send(self, line: str) -> None:
        assert self._process.stdin is not None
        self._asked_at, self._printed = time.monotonic(), 0
        with suppress(BrokenPipeError):  # The next read says why.
            self._process.stdin.write(f"{line}\n".encode(errors="replace"))
            self._process.stdin.flush()

    def read_line(self) -> str:
        """Raises SessionEnded."""
        while (end := self._unread.find(b"\n")) < 0:
            self._receive()
        line = self._unread[:end].decode(errors="replace")
        del self._unread[: end + 1]
        return line

    def _receive(self) -> None:
        process = self._process
        assert process.stdout is not None
        assert process.stderr is not None
        with selectors.PollSelector() as waiting:
            waiting.register(process.stderr, selectors.EVENT_READ, self._errors)
            waiting.register(process.stdout, selectors.EVENT_READ, self._unread)
            pieces = [(key.data, os.read(key.fd, 2**16)) for key, _ in waiting.select(_WATCH_SECONDS)]
        for kept, piece in pieces:
            kept.extend(piece)
            self._printed += len(piece)
        del self._errors[:-_KEPT_BYTES]
        if not self._stopped and (now := time.monotonic()) - self._checked_at >= _WATCH_SECONDS:
            self._stopped = _exceeded_limit(self._settings, process, now - self._asked_at, self._printed)
            self._checked_at = time.monotonic()
        if self._stopped or (pieces and not any(piece for _, piece in pieces)):
            _kill(process)
            raise SessionEnded(self._stopped, self.errors)


def _is_too_much(settings: SandboxSettings, printed: int) -> bool:
    return printed > settings.output_megabytes * _MEGABYTE


def _exceeded_limit(
    settings: SandboxSettings, process: subprocess.Popen[bytes], seconds: float, printed: int
) -> str | None:
    children, memory = _descendants(process), 0
    if _is_too_much(settings, printed):
        return f"it printed more than {settings.output_megabytes:g} MB"
    if seconds > settings.seconds:
        return f"it had not ended after {settings.seconds:g} s"
    if len(children) + 1 - _OUR_PROCESSES > settings.processes:
        return f"it started more than {settings.processes} processes"
    for child in children:
        with suppress(psutil.Error):
            memory += child.memory_info().rss
    is_over = memory > settings.memory_megabytes * _MEGABYTE
    return f"it used more than {settings.memory_megabytes} MB of memory" if is_over else None


def _at_most(kind: int, wanted: int) -> int:
    ours = resource.getrlimit(kind)[1]
    return wanted if ours == resource.RLIM_INFINITY else min(ours, wanted)


def _descendants(process: subprocess.Popen[bytes]) -> list[psutil.Process]:
    """An orphan goes to the sandbox's first process, so it is still a descendant."""
    try:
        return psutil.Process(process.pid).children(recursive=True)
    except psutil.Error:
        return []


def _kill(process: subprocess.Popen[bytes]) -> None:
    """The sandbox's first process ends only after all the others, and bubblewrap only after that one."""
    if process.poll() is None:
        with suppress(psutil.Error, subprocess.TimeoutExpired):
            for first in psutil.Process(process.pid).children():
                first.kill()
            process.wait(10)
        process.kill()
