"""The project's own cached bytecode, for a fresh copy. Compiling all of it again can take longer than its tests."""

import ast
import os
import re
import struct
import warnings
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from connectors.sandbox.files import is_plain, read_left

_CACHE = "__pycache__"
_MOST_BYTES = 32 * 2**20
_FLAGS, _STAMP = slice(4, 8), slice(4, 16)  # Of the header in PEP 552, which pytest uses too.
_MAY_BE_A_SET = re.compile(rb"[>\xbe](?:[^\0\1]\0|.[^\0])\0\0[^\0]", re.DOTALL)  # As `marshal` begins one.
_CHECKED_HASH = b"\3\0\0\0"


def cached_bytecode(root: Path, files: Collection[str]) -> list[str]:
    """The names of what Python and pytest have cached for these files."""
    folders = {Path(path).parent for path in files if path.endswith(".py")}
    names = (str(found.relative_to(root)) for folder in folders for found in (root / folder / _CACHE).glob("*.pyc"))
    return sorted(name for name in names if _source_of(name) in files and not _may_have_a_set(root, name))


def copy_bytecode(root: Path, work: Path, names: Iterable[str]) -> None:
    """Only what was made from the copy's own source. Its folder is made anyway, so that each run sees the same ones."""
    for name in names:
        source, folder = _source_of(name), (work / name).parent
        if folder.name != _CACHE or not is_plain(work, name) or not (work / source).is_file():
            continue
        with suppress(OSError):
            if not folder.exists():
                folder.mkdir()
                (folder / ".gitignore").write_text("*\n")
            code = bytearray(read_left(root, name, _MOST_BYTES))
            is_same = read_left(root, source, _MOST_BYTES) == read_left(work, source, _MOST_BYTES)
            if is_same and _is_current(code, root / name, root / source):
                if code[_FLAGS] != _CHECKED_HASH:
                    code[_STAMP] = _stamp(work / source)
                with (work / name).open("xb") as file:
                    file.write(code)


def _may_have_a_set(root: Path, name: str) -> bool:
    """A set of constants has another order loaded than compiled, and a rerun has to compile a file that was edited."""
    try:
        if not _MAY_BE_A_SET.search(read_left(root, name, _MOST_BYTES)):
            return False
        with warnings.catch_warnings(action="ignore"):
            nodes = ast.walk(ast.parse(read_left(root, _source_of(name), _MOST_BYTES)))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return True
    return any(isinstance(node, ast.Set) for node in nodes)


def _is_current(code: bytearray, file: Path, source: Path) -> bool:
    """A stamp misses an edit within the same second. An older pytest keeps the old path of a project that moved."""
    is_newer = file.stat().st_mtime_ns > source.stat().st_ctime_ns
    is_checked = code[_FLAGS] == _CHECKED_HASH or (is_newer and code[_STAMP] == _stamp(source))
    return is_checked and os.fsencode(source) in code


def _stamp(source: Path) -> bytes:
    """No flags, and its time and size."""
    status = source.stat()
    return struct.pack("<3I", 0, int(status.st_mtime) % 2**32, status.st_size % 2**32)


def _source_of(name: str) -> str:
    return str(Path(name).parent.parent / f"{Path(name).name.partition('.')[0]}.py")
