"""Files and folders that only their owner can open, whatever the umask."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from connectors.core.errors import InputError

_FOR_OTHERS = 0o077


@contextmanager
def writing_to(place: Path) -> Iterator[None]:
    """Raises InputError in place of OSError."""
    try:
        yield
    except OSError as error:
        raise InputError.at(place, None, f"cannot write there: {error.strerror}") from None


def make_private_folder(folder: Path) -> None:
    """With any parents that are missing. A folder that exists keeps its mode. Raises OSError."""
    if not folder.parent.exists():
        make_private_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)


def write_private(file: Path, content: bytes, replace: bool = True) -> None:
    """Raises OSError."""
    flags = os.O_WRONLY | os.O_CREAT | (os.O_TRUNC if replace else os.O_EXCL)
    with os.fdopen(os.open(file, flags, 0o600), "wb") as stream:
        restrict(file)  # One that is replaced has a mode already.
        stream.write(content)


def restrict(path: Path) -> None:
    """Take away the rights of the group and of others, if it is our own file or folder, and not a shared one."""
    with suppress(OSError):  # It is missing, or its file system has no modes.
        status = path.stat()
        is_ours = status.st_uid == os.geteuid() and (stat.S_ISREG(status.st_mode) or _is_own_folder(path, status))
        if is_ours and status.st_mode & _FOR_OTHERS:
            path.chmod(stat.S_IMODE(status.st_mode) & ~_FOR_OTHERS)


def restrict_tree(path: Path) -> None:
    """It follows no link. The top comes last, so a private top means that nothing is left to do."""
    with suppress(OSError):
        if path.is_symlink() or not is_open_to_others(path):
            return
        if path.is_dir():
            for child in path.iterdir():
                restrict_tree(child)
        restrict(path)


def is_open_to_others(path: Path) -> bool:
    return bool(path.stat().st_mode & _FOR_OTHERS)


def _is_own_folder(folder: Path, status: os.stat_result) -> bool:
    """Not one like /tmp, nor the home folder or one above it."""
    home = Path(os.path.expanduser("~")).resolve()  # noqa: PTH111 (Path raises for a user with no home)
    is_shared = status.st_mode & stat.S_ISVTX or home.is_relative_to(folder.resolve())
    return stat.S_ISDIR(status.st_mode) and not is_shared
