"""The service's patches, and what became of them."""

from typing import Any

import sqlalchemy as sa

from investigator.domain.fix import Fix, FixJob, FixSubject
from investigator.infra.db.incidents import belongs_to
from investigator.infra.db.schema import repairs

_newest_first = sa.select(repairs).order_by(repairs.c.created_at.desc(), repairs.c.id)


def get_repair(connection: sa.Connection, repair_id: str) -> FixJob | None:
    return next(iter(_read(connection, _newest_first.where(repairs.c.id == repair_id))), None)


def latest_repairs(connection: sa.Connection, limit: int) -> list[FixJob]:
    return _read(connection, _newest_first.limit(limit))


def repairs_of(connection: sa.Connection, incident_id: str) -> list[FixJob]:
    return _read(connection, _newest_first.where(belongs_to(repairs, incident_id)))


def add(connection: sa.Connection, repair: FixJob) -> None:
    connection.execute(sa.insert(repairs).values(_row(repair)))


def advance(connection: sa.Connection, repair: FixJob, **changes: object) -> FixJob | None:
    """None if it has moved on since it was read, as when another replica was first."""
    moved = repair.model_copy(update={**changes, "turn": repair.turn + 1})
    update = sa.update(repairs).where(repairs.c.id == repair.id, repairs.c.turn == repair.turn)
    return moved if connection.execute(update.values(_row(moved))).rowcount else None


def _row(repair: FixJob) -> dict[str, object]:
    texts = {"task": repair.task.model_dump_json(), "fix": repair.fix and repair.fix.model_dump_json()}
    return repair.model_dump(exclude=set(texts)) | texts


def _read(connection: sa.Connection, query: sa.Select[Any]) -> list[FixJob]:
    return [
        FixJob.model_validate(
            {
                **row,
                "task": FixSubject.model_validate_json(row["task"]),
                "fix": row["fix"] and Fix.model_validate_json(row["fix"]),
            }
        )
        for row in connection.execute(query).mappings()
    ]
