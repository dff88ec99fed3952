"""Reading what a command in the sandbox has left."""

import mmap
import os
import stat
from pathlib import Path


def read_left(folder: Path, name: str, most_bytes: int) -> bytes:
    """It may have left a link or a pipe there. Raises OSError."""
    with _checked(folder, name, most_bytes).open("rb") as stream:
        return stream.read()


def map_left(folder: Path, name: str, most_bytes: int) -> mmap.mmap | bytes:
    """The same with no copy. It stays readable when the file is removed. Raises OSError."""
    with (file := _checked(folder, name, most_bytes)).open("rb") as stream:
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) if file.stat().st_size else b""


def _checked(folder: Path, name: str, most_bytes: int) -> Path:
    file = folder / name
    if os.path.realpath(file) != os.path.normpath(file) or not stat.S_ISREG(file.lstat().st_mode):
        raise OSError(f"{file.name} is no plain file")
    if file.stat().st_size > most_bytes:
        raise OSError(f"its {file.name} is larger than {most_bytes // 2**20:,} MB")
    return file


def is_plain(folder: Path, name: str) -> bool:
    """Whether no link is on the way to it."""
    return Path(os.path.realpath(folder / name)) == folder.resolve() / name  # `resolve` raises at a loop of links.
