"""The files that `init` reads and writes."""

import os
from pathlib import Path

from connectors.core.errors import InputError
from connectors.core.system.private_files import make_private_folder, write_private, writing_to


def write_file(path: Path, text: str, force: bool) -> None:
    with writing_to(path):
        make_private_folder(path.parent)
        write_private(path, text.encode(), replace=force)


def check_target(path: Path, force: bool, spared: Path | None) -> None:
    """Raises InputError. `spared` is never written to, by whatever name."""
    exists = os.path.exists(path)  # noqa: PTH110 (Path raises on a closed folder)
    if spared and exists and path.samefile(spared):
        raise InputError.at(path, None, "that is Alertmanager's own file, which is never written to; choose another")
    if exists and not path.is_file():
        raise InputError.at(path, None, "it is not a file; name the file to write")
    if os.path.lexists(path) and not force:
        raise InputError.at(path, None, "it exists already; choose another, or pass --force to replace it")
