"""The folder that holds a recorded run. It is written once, and never changed."""

import gzip
import hashlib
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from isal import igzip
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from connectors.core.errors import InputError
from connectors.core.system.private_files import make_private_folder, write_private, writing_to
from connectors.git.history import History
from investigator.domain.recorded_run import RUN_MANIFEST, RunResult

FORMAT = 1
DAMAGED = "is damaged; record the run again"
_MOST_BYTES = 2**31


def _inside(path: str) -> str:
    if path.startswith("/") or ".." in path.split("/") or "\0" in path:
        raise ValueError("it leads out of the project")
    return path


_OwnPath = Annotated[str, AfterValidator(_inside)]
_Mode = Annotated[str, Field(pattern=r"^[0-7]{6}$")]
_Blob = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]


class _Versioned(BaseModel):
    format: int


class RunManifest(BaseModel, frozen=True):
    format: int = FORMAT
    language: Literal["python", "native"] = "python"
    repository: Path
    start: _OwnPath
    command: str  # Masked.
    seed: int
    process: int = 0
    end: int
    files: dict[_OwnPath, tuple[_Mode, _Blob]]  # The mode and the Git id of each file, as it ran.
    ignored: list[_OwnPath] = []  # Those of its files that Git ignores.
    bytecode: list[_OwnPath] = []  # The files of the project's cache that the run was given.
    history: History | None = None  # A rerun sees the same commit and tags, whatever has been committed since.
    sources: dict[str, str]  # Of the files that were executed, masked.
    result: RunResult
    parts: dict[_OwnPath, str] = {}  # The SHA-256 of each of the folder's other files.


@dataclass(frozen=True)
class RunRecording:
    manifest: RunManifest
    parts: Mapping[str, bytes]

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Raises InputError."""
        file = folder / RUN_MANIFEST
        try:
            if (version := _Versioned.model_validate_json(text := file.read_bytes()).format) > FORMAT:
                raise InputError.at(
                    file, None, f"has format {version}, which a newer release wrote; upgrade the product"
                )
            manifest, parts = RunManifest.model_validate_json(text), dict[str, bytes]()
            for name, digest in manifest.parts.items():
                file = folder / f"{Path(name).name}.gz"
                if file.exists() and not file.is_file():  # A pipe or a device may never end.
                    raise EOFError
                with gzip.open(file) as stream:
                    parts[name] = stream.read(_MOST_BYTES - sum(map(len, parts.values())))
                if hashlib.sha256(parts[name]).hexdigest() != digest:
                    raise EOFError
        except (ValidationError, gzip.BadGzipFile, EOFError, zlib.error):
            raise InputError.at(file, None, DAMAGED) from None
        except OSError as error:
            raise InputError.at(file, None, error.strerror or "cannot be read") from None
        return cls(manifest, parts)

    def save(self, folder: Path) -> None:
        """The manifest comes last, so a folder that has one is whole. Raises InputError."""
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in self.parts.items()}
        files = {f"{name}.gz": igzip.compress(content, 1, mtime=0) for name, content in self.parts.items()}
        files[RUN_MANIFEST] = self.manifest.model_copy(update={"parts": digests}).model_dump_json().encode()
        with writing_to(folder):
            make_private_folder(folder)
            for name, content in files.items():
                write_private(folder / name, content, replace=False)
                (folder / name).chmod(0o400)


def is_a_recorded_run(path: Path) -> bool:
    return (path / RUN_MANIFEST).is_file()


def require_empty(folder: Path) -> None:
    """Before the run, which may take long. Raises InputError."""
    with writing_to(folder):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError.at(folder, None, "is not an empty folder, and a recording is never overwritten")
        make_private_folder(folder)
