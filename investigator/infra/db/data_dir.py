"""Keeping the data folder private. It may have been made by hand, or by a release that left it open."""

from contextlib import suppress
from pathlib import Path

from connectors.core.system.private_files import restrict, restrict_tree

_DEFAULT_NAME = "incident-investigator"
_STAMP = f"{'[0-9]' * 8}-{'[0-9]' * 6}*"
_OWN_FOLDERS = {"recordings": _STAMP, "backtests": _STAMP, "repositories": f"{'[0-9a-f]' * 16}.git"}
_USUAL = ("*.db*", "*.log", "investigator*", ".copy-*", "lost+found", *_OWN_FOLDERS)


def restrict_data_dir(folder: Path) -> None:
    """`data_dir` may name a folder with other uses, such as /var/lib. Then only what we wrote in it changes."""
    with suppress(OSError):  # Whatever goes on to use the folder says what is wrong with it.
        for pattern in ("investigator.db*", *(f"{name}/{inside}" for name, inside in _OWN_FOLDERS.items())):
            for path in folder.glob(pattern):
                restrict_tree(path)
        if folder.name == _DEFAULT_NAME or all(any(map(path.match, _USUAL)) for path in folder.iterdir()):
            for path in (*(folder / name for name in _OWN_FOLDERS), folder):
                restrict(path)
