"""Statements that run for each alert, under the write lock.

On SQLite, SQLAlchemy's work around one takes five times as long as the statement. So it is compiled once, and goes
straight to the driver. On PostgreSQL the network costs more than either, and it takes the usual way.
"""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import sqlalchemy as sa


@dataclass(frozen=True)
class _Compiled:
    text: str
    order: list[str]
    constants: dict[str, Any]
    readers: list[Callable[[Any], Any] | None]


class PreparedStatement:
    """Its values are times, numbers, text or None, and it is always given the same names."""

    def __init__(self, statement: sa.Select[*tuple[Any, ...]] | sa.Insert | sa.Update) -> None:
        self._statement = statement
        self._compiled: _Compiled | None = None

    def rows(self, connection: sa.Connection, **values: object) -> list[tuple[Any, ...]]:
        if connection.dialect.name != "sqlite":
            result = connection.execute(self._statement, values)
            return list(map(tuple, result)) if result.returns_rows else []
        compiled = self._compiled = self._compiled or self._compile(connection.dialect, list(values))
        given = [values[name] if name in values else compiled.constants[name] for name in compiled.order]
        driver: Any = connection.connection.driver_connection
        try:
            rows = driver.execute(
                compiled.text, [_written(value) if isinstance(value, datetime) else value for value in given]
            ).fetchall()
        except sqlite3.Error as error:
            raise sa.exc.DBAPIError.instance(compiled.text, None, error, sqlite3.Error) from None
        return [
            tuple(read(value) if read else value for read, value in zip(compiled.readers, row, strict=True))
            for row in rows
        ]

    def value(self, connection: sa.Connection, **values: object) -> Any:
        """The first of the first row, or None."""
        rows = self.rows(connection, **values)
        return rows[0][0] if rows else None

    def _compile(self, dialect: sa.Dialect, names: list[str]) -> _Compiled:
        statement = self._statement
        compiled: Any = statement.compile(dialect=dialect, column_keys=names if statement.is_insert else [])
        columns: Any = statement.selected_columns if isinstance(statement, sa.Select) else []
        readers = [column.type.dialect_impl(dialect).result_processor(dialect, None) for column in columns]
        constants = {
            name: parameter.effective_value for parameter, name in compiled.bind_names.items() if not parameter.required
        }
        return _Compiled(compiled.string, compiled.positiontup, constants, readers)


@lru_cache(64)  # One alert's statements have the same few times.
def _written(time: datetime) -> str:
    """As `UtcTime` writes it."""
    return time.astimezone(UTC).isoformat(" ", "microseconds").removesuffix("+00:00")
