"""Running a command on any tree of a repository, each time in a fresh copy."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from connectors.git.history import GitDirectory, History
from connectors.git.repository import Repository
from connectors.git.scratch import ScratchRepository
from connectors.sandbox.bubblewrap import CommandResult, Sandbox, WritablePaths
from connectors.sandbox.files import is_plain

# They are too large to copy for each run, and no test should write to them.
_DEPENDENCIES = (".venv", "venv", "node_modules")
_DOWNLOADS = re.compile(r"/\.(cache/(pip|uv|yarn)|npm/_cacache)$")
_CACHES = (".vite", ".vite-temp", ".cache")
_MOST_MOUNTS = 2000  # Bubblewrap takes 9,000 arguments.
_PLACE_OF_A_MIRROR = Path("/repository-copy")  # It hides what is there, so it is a name that no machine has.


class OutOfTime(Exception):
    pass


@dataclass
class Workspace:
    source: Repository
    scratch: ScratchRepository
    sandbox: Sandbox | None
    folder: Path
    base: str
    start: str  # The folder in which commands start.
    setup: str | None
    deadline: float
    history: History | None = None  # With none, a copy has no `.git`.
    _prepared: WritablePaths | None = field(default=None, init=False)
    _made: list[str] = field(default_factory=list, init=False)  # By the set-up, in the copy.
    _mounted: dict[str, Path] = field(default_factory=dict, init=False)
    _ran: dict[tuple[str, str], CommandResult] = field(default_factory=dict, init=False)

    def prepare(self) -> CommandResult | None:
        """With no set-up, the clone's own dependencies are mounted read-only."""
        if (setup := self.setup) is None:
            self._mounted = self._dependencies_in(self.source.root)
            return None
        checkout = self._prepared = self._checkout(self.base, self.folder / "prepared")
        ran = self.run_in(checkout, setup, is_setup=True)
        self.scratch.run("read-tree", self.base)
        made = self.scratch.text(f"--work-tree={checkout.work}", "ls-files", "-z", "--others", "--directory")
        self._mounted = self._dependencies_in(checkout.work)
        self._made = [name for name in made.split("\0") if name and name.rstrip("/") not in self._mounted]
        return ran

    def run(self, tree: str, command: str, again: bool = False) -> CommandResult:
        """The result is cached for each tree and command, unless `again` is set. Raises OutOfTime."""
        key = self._key(tree, command)
        if again or key not in self._ran:
            with self.checkout(tree) as checkout:
                self._ran[key] = self.run_in(checkout, command)
        return self._ran[key]

    def run_watching_files(self, tree: str, command: str) -> tuple[CommandResult, set[str]]:
        """With the tree's files that it wrote to or removed."""
        with self.checkout(tree) as checkout:
            before = {path: _changed_at(checkout.work / path) for path in self.scratch.files(tree)}
            ran = self._ran[self._key(tree, command)] = self.run_in(checkout, command)
            return ran, {path for path, time in before.items() if _changed_at(checkout.work / path) != time}

    def earlier_run(self, tree: str, command: str) -> CommandResult | None:
        return self._ran.get(self._key(tree, command))

    def run_with_own_setup(self, commit: str, command: str) -> CommandResult:
        """Only for a commit, since no patch may have the network."""
        with self.at(commit) as own:
            prepared = own.prepare()
            return prepared if prepared and not prepared.passed else own.run(commit, command)

    @contextmanager
    def at(self, commit: str) -> Iterator["Workspace"]:
        """Another workspace with the same deadline, which is yet to be prepared."""
        with tempfile.TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True) as folder:
            history = self.history and self.history.model_copy(
                update={"head": self.scratch.resolve(commit) or self.history.head}
            )
            yield replace(self, folder=Path(folder), base=commit, history=history)

    def run_in(self, checkout: WritablePaths, command: str, is_setup: bool = False) -> CommandResult:
        assert self.sandbox is not None
        if time.monotonic() > self.deadline:
            raise OutOfTime
        # An earlier command in this copy may have left a link where a folder is to be mounted.
        lent = {name: path for name, path in checkout.lent.items() if is_plain(checkout.work, name)}
        return self.sandbox.run(command, replace(checkout, lent=lent), is_setup)

    @contextmanager
    def checkout(self, tree: str) -> Iterator[WritablePaths]:
        with tempfile.TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True) as folder:
            checkout = self._checkout(tree, Path(folder))
            if prepared := self._prepared:
                for name in self._made:
                    _copy(prepared.work, checkout.work, name)
                _copy(prepared.spare, checkout.spare, "tmp/home")
            # A link in the tree could lead a mount anywhere.
            lent = {name: path for name, path in self._mounted.items() if is_plain(checkout.work, name)}
            trusted = [] if self.setup else list(lent.values())
            mounts = dict(checkout.lent)
            for name, path in lent.items():
                mounts |= _mounts_for(path, checkout.work, name, _MOST_MOUNTS - len(mounts))
            yield replace(checkout, lent=mounts, trusted=trusted, setup=self.setup or "")

    def _key(self, tree: str, command: str) -> tuple[str, str]:
        return self.scratch.text("rev-parse", f"{tree}^{{tree}}"), command

    def _checkout(self, tree: str, folder: Path) -> WritablePaths:
        lent = {}
        if self.history:
            lent = GitDirectory(self.scratch, self.history).check_out(tree, folder / "work")
        else:
            self.scratch.check_out(tree, folder / "work")
        (folder / "spare").mkdir()
        is_bare = (self.source.root / "HEAD").is_file() and (self.source.root / "objects").is_dir()
        place = _PLACE_OF_A_MIRROR if is_bare else self.source.root
        return WritablePaths(folder / "work", folder / "spare", place, self.start, lent)

    def _dependencies_in(self, work: Path) -> dict[str, Path]:
        tracked = self.scratch.files(self.base)
        homes = {"", self.start, *(os.path.dirname(path) for path in tracked if path.endswith("/package.json"))}  # noqa: PTH120
        names = (str(Path(home, dependency)) for home in sorted(homes) for dependency in _DEPENDENCIES)
        there = (name for name in names if (work / name).is_dir() and is_plain(work, name))
        return {name: work / name for name in there if not any(path.startswith(f"{name}/") for path in tracked)}


@contextmanager
def open_workspace(
    source: Repository, base: str, start: str, setup: str | None, sandbox: Sandbox | None, seconds: float
) -> Iterator[Workspace]:
    """Raises GitError."""
    with tempfile.TemporaryDirectory(prefix="investigator-fix-", ignore_cleanup_errors=True) as name:
        folder, deadline = Path(name).resolve(), time.monotonic() + seconds
        scratch = ScratchRepository.beside(source, folder / "git")
        yield Workspace(source, scratch, sandbox, folder, base, start, setup, deadline, History.of(source, base))


def _mounts_for(dependencies: Path, work: Path, name: str, room: int) -> dict[str, Path]:
    """Vite cannot start unless it can write to node_modules itself, so there each package is mounted on its own."""
    entries = {entry.name: entry for entry in dependencies.iterdir() if entry.name not in _CACHES}
    if not entries.keys() & {"vite", "vitest"} or len(entries) > room or os.path.lexists(work / name):
        return {name: dependencies}
    packages = {own: entry for own, entry in entries.items() if entry.is_dir() and not entry.is_symlink()}
    for own in entries.keys() - packages.keys():
        _copy(dependencies, work / name, own)
    return {f"{name}/{own}": entry for own, entry in packages.items()}


def _changed_at(path: Path) -> int | None:
    """A program cannot set this time back, as it can the time of the last write."""
    try:
        return path.lstat().st_ctime_ns
    except OSError:
        return None


def _copy(origin: Path, target: Path, name: str) -> None:
    """Links stay links, and none is followed: a command in the sandbox made these."""
    old, new, parent = origin / name, target / name, str(Path(name).parent)
    if os.path.lexists(new) or not (is_plain(origin, parent) and is_plain(target, parent)):
        return
    new.parent.mkdir(parents=True, exist_ok=True)
    if old.is_symlink() or old.is_file():
        shutil.copy2(old, new, follow_symlinks=False)
    elif old.is_dir():
        shutil.copytree(old, new, symlinks=True, ignore=_unwanted)


def _unwanted(folder: str, names: list[str]) -> list[str]:
    """Downloads, sockets and pipes."""
    paths = (Path(folder, name) for name in names)
    return [
        path.name
        for path in paths
        if _DOWNLOADS.search(str(path)) or not (path.is_symlink() or path.is_file() or path.is_dir())
    ]
