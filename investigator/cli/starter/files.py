"""The files that `init` reads and writes."""

import codecs
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from connectors.core.config.documents import decode_text
from connectors.core.errors import InputError
from connectors.core.system.private_files import make_private_folder, write_private


@dataclass(frozen=True)
class TextFile:
    path: Path
    text: str
    encoding: str = "utf-8"

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            data = path.read_bytes()
        except OSError as error:
            raise InputError.at(path, None, error.strerror or "cannot be read") from None
        return cls(path, decode_text(data, path), "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8")

    def write(self, force: bool) -> None:
        try:
            make_private_folder(self.path.parent)
            write_private(self.path, self.text.encode(self.encoding), replace=force)
        except OSError as error:
            raise InputError.at(self.path, None, f"cannot write there: {error.strerror}") from None


def check_target(path: Path, force: bool, spared: Path | None) -> None:
    """Raises InputError. `spared` is never written to, by whatever name."""
    exists = os.path.exists(path)  # noqa: PTH110 (Path raises on a closed folder)
    if spared and exists and path.samefile(spared):
        raise InputError.at(path, None, "that is Alertmanager's own file, which is never written to; choose another")
    if exists and not path.is_file():
        raise InputError.at(path, None, "it is not a file; name the file to write")
    if os.path.lexists(path) and not force:
        raise InputError.at(path, None, "it exists already; choose another, or pass --force to replace it")
