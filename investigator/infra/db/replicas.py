"""Which replicas are alive."""

from collections.abc import Collection

import sqlalchemy as sa

from investigator.infra.db.schema import replicas


def beat(connection: sa.Connection, replica: str) -> None:
    """One that was taken for dead is back with this."""
    update = sa.update(replicas).where(replicas.c.id == replica).values(beats=replicas.c.beats + 1)
    if not connection.execute(update).rowcount:
        connection.execute(sa.insert(replicas).values(id=replica, beats=0))


def beats(connection: sa.Connection) -> dict[str, int]:
    return {row.id: row.beats for row in connection.execute(sa.select(replicas))}


def remove(connection: sa.Connection, gone: Collection[str]) -> None:
    if gone:
        connection.execute(sa.delete(replicas).where(replicas.c.id.in_(gone)))
