"""Our own copy of a repository that the settings name by its URL."""

import fcntl
import hashlib
import time
from base64 import b64encode
from pathlib import Path

from connectors.git.repository import GitError, Repository

_BRANCHES_AND_TAGS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")  # Not refs/pull, which holds forks.
TIP = "refs/remotes/origin/HEAD"
_WAIT_SECONDS = 0.1


def mirror_of(url: str, home: Path) -> Repository:
    """It is empty until the first fetch."""
    folder = home / f"{hashlib.sha256(url.encode()).hexdigest()[:16]}.git"
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise GitError.at(folder, None, error.strerror or "cannot be made") from None
    mirror = Repository(folder)
    if not (folder / "HEAD").exists():
        mirror.run("init", "--quiet", "--bare", "--template=")
    return mirror


def fetch(mirror: Repository, url: str, token: str | None) -> None:
    """The token goes by the environment, where no list of processes shows it. Raises GitError."""
    account = b64encode(f"x-access-token:{token}".encode()).decode()
    header = {"KEY_0": f"http.{url}.extraHeader", "VALUE_0": f"Authorization: Basic {account}", "COUNT": "1"}
    signed = {f"GIT_CONFIG_{name}": value for name, value in header.items()} if token else {}
    with (mirror.root / "fetching").open("w") as lock:
        while not _has_locked(lock.fileno()):
            if mirror.deadline and time.monotonic() > mirror.deadline:
                raise GitError("it is still being fetched")
            time.sleep(_WAIT_SECONDS)
        wanted = ("--", url, *_BRANCHES_AND_TAGS, f"+HEAD:{TIP}")
        mirror.run("fetch", "--quiet", "--prune", *wanted, given=b"", fine=(0,), **signed)


def _has_locked(file: int) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
