"""LangGraph's checkpointer, in the service's own database."""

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

from investigator.infra.db.database import Database

_SET_UP_LOCK = 0x1D_1E58


def set_up(database: Database) -> None:
    """Create its tables, under a lock, since two replicas that did so at once would conflict."""
    with checkpointer(database) as saver:
        if isinstance(saver, PostgresSaver):
            connection: Any = saver.conn
            # Polled: setup() builds indexes concurrently, and would deadlock with a statement that waits for the lock.
            while not connection.execute("SELECT pg_try_advisory_lock(%s)", [_SET_UP_LOCK]).fetchone()[0]:
                time.sleep(0.1)
        saver.setup()


@contextmanager
def checkpointer(database: Database) -> Iterator[SqliteSaver | PostgresSaver]:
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
