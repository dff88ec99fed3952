"""A connection that can only read, and not for long."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg.rows import namedtuple_row

from connectors.core.errors import SourceError
from connectors.core.http.deadline import Deadline
from connectors.postgres.settings import PostgresSettings

APPLICATION = "incident-investigator-probe"

_MAX_LOCK_WAIT = 0.5  # Others may queue behind a lock that we wait for.
# Set for each transaction, since a pooler refuses options at connection and would hand session settings on.
_LIMITS = """
SELECT set_config(name, value, true) FROM (VALUES
    ('statement_timeout', %(work)s), ('lock_timeout', %(lock)s), ('idle_in_transaction_session_timeout', %(idle)s),
    ('standard_conforming_strings', 'on'), ('jit', 'off')
) AS settings (name, value)
"""
_ACCESS = "SELECT pg_has_role('pg_read_all_stats', 'USAGE') AS allowed, current_setting('track_activities') AS tracked"


@dataclass(frozen=True)
class ReadOnlySession:
    connection: psycopg.Connection[Any]
    deadline: Deadline

    @contextmanager
    def transaction(self) -> Iterator[psycopg.Connection[Any]]:
        left = self.deadline.left()
        limits = {"work": left * 0.9, "lock": min(_MAX_LOCK_WAIT, left / 2), "idle": left + 1}
        with self.connection.transaction(force_rollback=True):
            self.connection.execute(_LIMITS, {name: f"{math.ceil(limit * 1000)}ms" for name, limit in limits.items()})
            yield self.connection

    def rows(self, sql: str) -> list[Any]:
        """In a transaction of its own, since one transaction sees one picture of pg_stat_activity."""
        with self.transaction() as connection:
            return connection.execute(sql).fetchall()

    def require_activity_access(self) -> None:
        """Without it, the views answer as if all were quiet."""
        (access,) = self.rows(_ACCESS)
        if not access.allowed:
            raise SourceError("hides other sessions from our role; grant it pg_monitor")
        if access.tracked != "on":
            raise SourceError("does not track what its sessions do; turn track_activities on")


@contextmanager
def open_session(settings: PostgresSettings, deadline: Deadline) -> Iterator[ReadOnlySession]:
    connection = psycopg.connect(
        settings.url.get_secret_value(),
        application_name=APPLICATION,
        connect_timeout=math.ceil(settings.timeout_seconds),
        client_encoding="UTF8",
        prepare_threshold=None,
        row_factory=namedtuple_row,
    )
    with closing(connection), deadline.watching(connection.fileno()):
        connection.read_only = True
        yield ReadOnlySession(connection, deadline)
