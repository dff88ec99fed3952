"""The files of a recording, in a folder or a zip archive, gzipped or not."""

import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any, cast

from isal import igzip, isal_zlib

from connectors.core.errors import InputError
from connectors.core.text import TruncatedInput, decode_lines, decode_text
from connectors.recording.unpacking import SizeLimitedReader

_GZIP_MAGIC = b"\x1f\x8b"
_DAMAGED = (zlib.error, cast(type[Exception], isal_zlib.error), igzip.BadGzipFile, zipfile.BadZipFile, lzma.LZMAError)


@dataclass(frozen=True)
class FileNote:
    """Something that was left out of a file, or assumed in reading it."""

    subject: str  # What the file holds, such as "metrics".
    text: str
    dropped: bool  # An unknown amount of data is missing.


@dataclass(frozen=True)
class RecordingFile:
    path: Path | zipfile.Path
    notes: list[FileNote] = field(default_factory=list)
    within: str = ""  # Its folder's path inside the recording. A report does not depend on where that lies.
    subject: str = ""  # What it holds, where its name does not say.

    def __str__(self) -> str:
        return str(self.path)

    @property
    def place(self) -> str:
        return (self.within + self.path.name).encode(errors="replace").decode()

    def note(self, line: int | None, text: str, dropped: bool = False) -> None:
        place = self.place + (f", line {line}" if line else "")
        self.notes.append(
            FileNote(self.subject or self.path.name.partition(".")[0].lower(), f"{place}: {text}", dropped)
        )

    def note_cut(self, line: int) -> None:
        cut = "the file is cut short here, so this line and any after it are missing; copy it again"
        self.note(line, cut, dropped=True)

    def read(self) -> bytes:
        with self._open() as stream:
            return stream.read()

    def head(self, size: int) -> bytes:
        """Its first bytes, unpacked, as far as they go."""
        data = b""
        with suppress(TruncatedInput), self._open(gzip.GzipFile) as stream:
            while len(data) < size and (more := cast(io.BufferedIOBase, stream).read1(size - len(data))):
                data += more
        return data

    def text(self) -> str:
        return decode_text(self.read(), self)

    def text_before_cut(self) -> str:
        """All of the text, or the whole lines of a file whose bytes show that it was cut short."""
        try:
            return self.text()
        except TruncatedInput:
            lines = [line for _, line in self.lines()]
        if lines and not lines[-1].endswith("\n"):
            self.note_cut(len(lines))
            lines.pop()
        return "".join(lines)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Numbered lines, as far as a compressed stream goes. Bytes that are not text are replaced."""
        number = 0
        try:
            with self._open() as stream:
                for number, line in enumerate(decode_lines(stream), 1):
                    yield number, line
        except TruncatedInput:
            # ISA-L drops the megabyte that it was working on, and zlib does not.
            with suppress(TruncatedInput), self._open(gzip.GzipFile) as stream:
                for line in islice(decode_lines(stream), number, None):
                    number += 1
                    yield number, line
            self.note_cut(number + 1)

    @contextmanager
    def _open(self, inflate: Callable[..., Any] = igzip.GzipFile) -> Iterator[IO[bytes]]:
        """The content decides whether to decompress: browsers unpack a download and leave it named `.gz`."""
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(self._open_raw())
                compressed = stream.read(2) == _GZIP_MAGIC
                stream.seek(0)
                # ISA-L inflates three times as fast as zlib.
                stream = stack.enter_context(inflate(fileobj=stream)) if compressed else stream
                is_packed = compressed or isinstance(self.path, zipfile.Path)
                yield cast(IO[bytes], SizeLimitedReader(stream, self._stored_bytes(), self)) if is_packed else stream
        except EOFError:
            raise TruncatedInput.at(self, None, "the compressed data is cut short; copy the file again") from None
        except _DAMAGED as error:
            raise InputError.at(self, None, f"the compressed data is damaged ({error})") from None
        except OSError as error:
            raise InputError.at(self, None, error.strerror or str(error)) from None

    def _stored_bytes(self) -> int:
        if isinstance(self.path, Path):
            return self.path.stat().st_size
        archive = self.path.root  # It may claim any size for a member.
        return min(archive.getinfo(self.path.at).compress_size, Path(str(archive.filename)).stat().st_size)

    def _open_raw(self) -> IO[bytes]:
        try:
            return self.path.open("rb")
        except RuntimeError:  # What zipfile raises for a password, and for a method that it lacks.
            raise InputError.at(self, None, "it is encrypted or packed in an unknown way; unzip it first") from None
        except ValueError:  # Its name or its place in the archive makes no sense.
            raise InputError.at(self, None, "the archive is damaged; copy it again") from None


@dataclass(frozen=True)
class RecordingFolder:
    path: Path | zipfile.Path
    notes: list[FileNote] = field(default_factory=list)  # Of all its files, and those of the folders inside it.
    within: str = ""

    @classmethod
    def at(cls, path: Path) -> "RecordingFolder":
        try:
            if path.is_dir():
                return cls(path)
            if not path.exists():
                raise InputError.at(path, None, "no such folder")
            root = zipfile.Path(path)
            # Zipping a folder puts the folder itself in the archive, and macOS adds one of its own.
            entries = [entry for entry in root.iterdir() if entry.name != "__MACOSX"]
            return cls(entries[0] if len(entries) == 1 and entries[0].is_dir() else root)
        except (zipfile.BadZipFile, NotImplementedError, ValueError):  # The last two are for a damaged index.
            raise InputError.at(path, None, "a recording is a folder with an alert.json, or a zip of one") from None
        except OSError as error:
            raise InputError.at(path, None, error.strerror or str(error)) from None

    def __str__(self) -> str:
        return str(self.path)

    def inside(self, name: str) -> "RecordingFolder":
        return RecordingFolder(self.path / name, self.notes, f"{self.within}{name}/")

    def find(self, name: str) -> RecordingFile | None:
        """The file of this name, gzipped or not. Failing that, of this name in another letter case."""
        wanted = (name, f"{name}.gz")
        exact = [found for found in self._names if found in wanted]
        names = exact or [found for found in self._names if found.lower() in wanted]
        files = [RecordingFile(self.path / found, self.notes, self.within) for found in names]
        for other in files[1:]:
            if other.read() != files[0].read():
                raise InputError.at(self, None, f"{names[0]} and {other.path.name} differ; remove one of them")
        return files[0] if files else None

    def files(self) -> list[RecordingFile]:
        return [RecordingFile(path, self.notes, self.within) for path in self._visible() if path.is_file()]

    def folders(self) -> list["RecordingFolder"]:
        return [self.inside(path.name) for path in self._visible() if path.is_dir()]

    def _visible(self) -> Iterator[Path | zipfile.Path]:
        return (self.path / name for name in self._names if not name.startswith((".", "__MACOSX")))

    @cached_property
    def _names(self) -> list[str]:
        try:
            return sorted(entry.name for entry in self.path.iterdir()) if self.path.is_dir() else []
        except OSError as error:
            raise InputError.at(self, None, error.strerror or str(error)) from None
