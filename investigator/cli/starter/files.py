"""The files that `init` reads and writes."""

import codecs
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from connectors.core.errors import InputError
from connectors.core.located import decode_text

PRIVATE = 0o600


@dataclass(frozen=True)
class TextFile:
    path: Path
    text: str
    mode: int | None = None  # With none, what the umask gives.
    encoding: str = "utf-8"

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            data, mode = path.read_bytes(), stat.S_IMODE(path.stat().st_mode)
        except OSError as error:
            raise InputError.at(path, None, error.strerror or "cannot be read") from None
        return cls(path, decode_text(data, path), mode, "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8")

    def write(self, force: bool) -> None:
        flags = os.O_WRONLY | os.O_CREAT | (os.O_TRUNC if force else os.O_EXCL)
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with os.fdopen(os.open(self.path, flags, 0o666 if self.mode is None else self.mode), "wb") as file:
                if self.mode is not None:  # A file that is replaced has a mode already.
                    os.fchmod(file.fileno(), self.mode)
                file.write(self.text.encode(self.encoding))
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
