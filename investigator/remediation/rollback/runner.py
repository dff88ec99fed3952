"""The graph, joined to the real checkpointer and the real cluster."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import psycopg
import sqlalchemy as sa
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver

from connectors.core.errors import SourceError
from connectors.kubernetes.rollback import roll_back
from connectors.kubernetes.target import RollbackTarget
from investigator.domain.settings import Settings
from investigator.infra.db.database import Database
from investigator.remediation.rollback.graph import advance
from investigator.remediation.rollback.steps import RollbackSteps

_SET_UP_LOCK = 0x1D_1E58


class RollbackRunner:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._kubernetes = database, settings.kubernetes
        self._steps = RollbackSteps(database, settings, self._roll_back)
        set_up(database)

    def run(self, rollback_id: str) -> None:
        with checkpointer(self._database) as saver:
            advance(self._steps, saver, rollback_id)

    def _roll_back(self, target: RollbackTarget, rollback_id: str) -> None:
        if self._kubernetes is None:
            raise SourceError("is not set up")
        roll_back(self._kubernetes, target, rollback_id)


def set_up(database: Database) -> None:
    """Create LangGraph's tables, under a lock, since two replicas that did so at once would conflict."""
    with checkpointer(database) as saver:
        if isinstance(saver, PostgresSaver):
            connection: Any = saver.conn
            # Polled: setup() builds indexes concurrently, and would deadlock with a statement that waits for the lock.
            while not connection.execute("SELECT pg_try_advisory_lock(%s)", [_SET_UP_LOCK]).fetchone()[0]:
                time.sleep(0.1)
        saver.setup()


@contextmanager
def checkpointer(database: Database) -> Iterator[SqliteSaver | PostgresSaver]:
    """LangGraph's, in the service's own database."""
    # By default a checkpoint may name any class, which reading it would then call.
    strict = JsonPlusSerializer(pickle_fallback=False, allowed_msgpack_modules=None)
    try:
        with closing(database.engine.raw_connection()) as pooled:
            pooled.detach()  # The savers manage transactions in their own way, so it must not go back to the pool.
            connection: Any = pooled.dbapi_connection
            if database.is_sqlite:
                yield SqliteSaver(connection, serde=strict)
            else:
                connection.autocommit = True
                yield PostgresSaver(connection, serde=strict)
    except (psycopg.OperationalError, sqlite3.OperationalError) as error:  # They use the drivers directly.
        raise sa.exc.OperationalError(None, None, error) from None
