"""Opening the database, and keeping its schema current."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from connectors.core.errors import InputError
from connectors.core.system.private_files import make_private_folder, restrict

P = ParamSpec("P")
T = TypeVar("T")

_WRITE_LOCK = 0x1D_1E57  # Any number that no other user of the same PostgreSQL database takes.
_TIMEOUT_SECONDS = 30
# A replica that froze or was cut off while it held the lock would otherwise stop all the others.
_TAKE_THE_LOCK = (
    "SELECT set_config('idle_in_transaction_session_timeout', '15s', true), "
    f"set_config('lock_timeout', '{_TIMEOUT_SECONDS}s', true), pg_advisory_xact_lock({_WRITE_LOCK})"
)
# Without these, a server that vanishes leaves its connections waiting for a quarter of an hour.
_KEEPALIVES = {"keepalives_idle": 5, "keepalives_interval": 3, "keepalives_count": 3, "tcp_user_timeout": 15_000}
# A standby after a failover, a session that the server ended, and a database that was made anew.
_TRANSIENT_STATES = ("25006", "25P03", "42P01", "3F000")
_TRANSIENT_SQLITE = ("SQLITE_NOTADB", "SQLITE_CORRUPT")

_FIRST_REVISION = "0006"
_TOO_OLD = "the database is older than the first release; start release 9485101 on it once, and then this one"
_TOO_NEW = "the database was written by a newer release; upgrade the product"

SQLITE_SUFFIXES = ("", "-wal", "-shm")
OUTAGES = (sa.exc.OperationalError, sa.exc.TimeoutError)


class Database:
    def __init__(self, url: str) -> None:
        try:
            self.engine = _engine(sa.make_url(url))
        except (sa.exc.ArgumentError, ValueError, TypeError):
            raise InputError("database_url: not a valid URL") from None
        self.is_sqlite = self.engine.name == "sqlite"
        self._write_lock = threading.Lock()
        self.last_commit = time.monotonic()  # Of `writing`, in this process.
        self._file, self._its_log = self._file_now(), self._file_now("-wal")

    def __str__(self) -> str:
        url = self.engine.url
        return str(url.database) if self.is_sqlite else url.set(query={}).render_as_string()  # It may hold a password.

    @property
    def exists(self) -> bool:
        return not self.is_sqlite or os.path.exists(str(self))  # noqa: PTH110 (Path raises on a closed folder)

    @property
    def is_lost(self) -> bool:
        """SQLite goes on writing to a file that was deleted or replaced, and no one could read that again."""
        return self._file is not None and self._file_now() != self._file

    def _file_now(self, suffix: str = "") -> int | None:
        try:
            return os.stat(f"{self}{suffix}").st_ino if self.is_sqlite else None  # noqa: PTH116 (it runs for each webhook)
        except OSError:
            return None

    def migrate(self) -> None:
        """Create the schema or bring it up to date. Raises InputError."""
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        config = Config()
        config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        try:
            if self.is_sqlite:
                make_private_folder(Path(str(self)).parent)
            with self.writing() as connection:
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
            self._file, self._its_log = self._file_now(), self._file_now("-wal")
        except OSError as error:
            raise InputError.at(error.filename, None, f"cannot create the database there: {error.strerror}") from None
        except sa.exc.DBAPIError as error:
            raise self.unusable(error) from None
        except CommandError:  # No migration has the database's id.
            is_older = config.attributes["stored_revision"] < _FIRST_REVISION
            raise InputError.at(self, None, _TOO_OLD if is_older else _TOO_NEW) from None

    def unusable(self, error: sa.exc.DBAPIError) -> InputError:
        return InputError.at(self, None, f"cannot open the database: {error_message(error)}")

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """A transaction that runs alone, so that what it has read still holds when it writes."""
        # Writers queue here. In the database, each would hold a connection, and a burst would leave readers none.
        if not self._write_lock.acquire(timeout=_TIMEOUT_SECONDS):
            raise sa.exc.TimeoutError("too many writes are waiting")
        try:
            with self._available(), self.engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else _TAKE_THE_LOCK)
                yield connection
            self.last_commit = time.monotonic()
        finally:
            self._write_lock.release()

    def write(self, work: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self.writing() as connection:
            return work(connection, *args, **kwargs)

    def read(self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self.reading() as connection:
            return query(connection, *args, **kwargs)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """One snapshot, so that the parts of an incident agree with each other."""
        with self._available(), self.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection

    @contextmanager
    def _available(self) -> Iterator[None]:
        """Raises one of OUTAGES for every fault that is the database's own, and may pass."""
        self._check_file()
        try:
            yield
        except sa.exc.DBAPIError as error:
            state = getattr(error.orig, "sqlstate", None) or getattr(error.orig, "sqlite_errorname", None)
            if state in (*_TRANSIENT_STATES, *_TRANSIENT_SQLITE) or error.connection_invalidated:
                self.engine.dispose()  # New connections may reach the new primary.
                raise sa.exc.OperationalError(None, None, error.orig or error) from None
            raise
        self._check_file()

    def _check_file(self) -> None:
        if self.is_lost:
            raise sa.exc.OperationalError(None, None, OSError(f"{self} was deleted or replaced"))

    def close(self) -> None:
        self.engine.dispose()
        # SQLite would replay the lost file's log into whatever takes its place.
        if self.is_lost and self._its_log and self._file_now("-wal") == self._its_log:
            with suppress(OSError):
                Path(f"{self}-wal").rename(f"{self}-wal.of-the-lost-file")


def _engine(url: sa.URL) -> sa.Engine:
    if url.drivername != "sqlite":
        if "@" in (url.host or ""):  # The rest of the password would be shown as the host.
            raise InputError("database_url: write an @ in the password as %40")
        url = url.set(drivername="postgresql+psycopg")
        options = {name: value for name, value in _KEEPALIVES.items() if name not in url.query}
        options["connect_timeout"] = 5
        return sa.create_engine(url, pool_pre_ping=True, hide_parameters=True, connect_args=options)
    if url.database in (None, "", ":memory:"):
        raise InputError("database_url: SQLite needs a file, since several processes share it")
    engine = sa.create_engine(url, hide_parameters=True, connect_args={"timeout": _TIMEOUT_SECONDS})
    sa.event.listen(engine, "do_connect", lambda *_: _keep_private(Path(str(url.database))))
    sa.event.listen(engine, "connect", _tune_sqlite)
    return engine


def error_message(outage: BaseException) -> str:
    """In one line, without the statement."""
    return str(getattr(outage, "orig", outage)).partition("\n")[0]


def _keep_private(file: Path) -> None:
    """SQLite would make the file with the umask's mode, and gives its -wal and -shm the mode of the file."""
    real = os.path.realpath(file)
    with suppress(OSError):  # Never open one that exists: closing it would drop SQLite's locks.
        os.close(os.open(real, os.O_CREAT | os.O_EXCL, 0o600))
    for suffix in SQLITE_SUFFIXES:
        restrict(Path(f"{real}{suffix}"))


def _tune_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = "IMMEDIATE"
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=FULL")  # A 202 promises that the alert survives a power cut.
    connection.execute("PRAGMA foreign_keys=ON")
    connection.execute(f"PRAGMA journal_size_limit={64 * 2**20}")
