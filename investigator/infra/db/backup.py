"""Copying a SQLite database while the service runs, and putting a copy back. PostgreSQL has its own tools."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from connectors.core.errors import InputError
from connectors.core.system.private_files import make_private_folder, restrict, writing_to
from investigator.infra.db.database import SQLITE_SUFFIXES, Database
from investigator.infra.db.sessions import end_all_sessions


def back_up(database: Database, target: Path) -> None:
    """Raises InputError. A copy that fails leaves no file."""
    source = _file_of(database, "pg_dump --format=custom")
    if not database.exists:
        raise InputError.at(source, None, "no database there; use the settings that the service runs with")
    if target.exists():
        raise InputError.at(target, None, "it already exists; choose another name")
    with _copy_of(source, target.parent) as copy:
        copy.replace(target)


def restore(database: Database, backup: Path) -> Path | None:
    """Returns where the database that was there now is. Raises InputError, and then nothing has changed."""
    target = _file_of(database, "pg_restore --single-transaction")
    if not backup.is_file():
        raise InputError.at(backup, None, "no such file")
    if _is_in_use(target):
        raise InputError.at(target, None, "the service is using it; stop the service first")
    aside = target.with_name(f"{target.name}.before-{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}") if target.exists() else None
    with _copy_of(backup, target.parent) as copy:
        with closing(Database(f"sqlite:///{quote(str(copy))}")) as restored:
            try:
                restored.migrate()
                restored.write(end_all_sessions)  # Some may have signed out since.
            except InputError as error:
                raise InputError(str(error).replace(str(copy), str(backup))) from None
        for suffix in SQLITE_SUFFIXES:  # A log that was left behind would be replayed into the copy.
            if (file := Path(f"{target}{suffix}")).exists():
                restrict(file)
                file.rename(f"{aside}{suffix}") if aside else file.unlink()
        copy.replace(target)
    return aside


def _file_of(database: Database, tool: str) -> Path:
    if not database.is_sqlite:
        raise InputError(f"this command is for SQLite; for PostgreSQL, use {tool}")
    return Path(str(database))


@contextmanager
def _copy_of(source: Path, folder: Path) -> Iterator[Path]:
    """One moment's state, checked, in a file that only its owner can read."""
    try:
        with writing_to(folder):
            make_private_folder(folder)
        with writing_to(folder), tempfile.TemporaryDirectory(prefix=".copy-", dir=folder) as scratch:
            copy = Path(scratch, "investigator.db")
            with closing(sqlite3.connect(f"file:{quote(str(source))}?mode=ro", timeout=30, uri=True)) as original:
                if not original.execute("SELECT 1 FROM sqlite_master WHERE name = 'investigator_version'").fetchone():
                    raise InputError.at(source, None, "it is not a database of this service")
                original.execute("VACUUM INTO ?", [str(copy)])  # It reads every row, so damage shows.
            copy.chmod(0o600)
            with copy.open("rb") as written:
                os.fsync(written.fileno())
            yield copy
    except sqlite3.Error as error:
        raise InputError.at(source, None, f"cannot be copied: {error}") from None


def _is_in_use(file: Path) -> bool:
    try:
        with closing(sqlite3.connect(f"file:{quote(str(file))}?mode=rw", timeout=0, uri=True)) as connection:
            connection.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
    except sqlite3.Error as error:  # One that is missing or damaged is what a restore is for.
        return error.sqlite_errorname.startswith("SQLITE_BUSY")
    return False
