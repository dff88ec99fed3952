"""What the model has cost. A call is written down before it is made, so no crash or second replica can overspend."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from investigator.infra.db.schema import model_calls


@dataclass(frozen=True)
class ModelSpend:
    calls: int
    tokens: int
    seconds: float


def spent_on(connection: sa.Connection, account: str, purpose: str | None = None) -> ModelSpend:
    of_purpose = model_calls.c.purpose == purpose if purpose else sa.true()
    return _spent(connection, (model_calls.c.account == account) & of_purpose)


def spent_since(connection: sa.Connection, time: datetime) -> ModelSpend:
    return _spent(connection, model_calls.c.time > time)


def reserve(connection: sa.Connection, account: str, purpose: str, tokens: int, seconds: float, now: datetime) -> int:
    values = {"account": account, "purpose": purpose, "tokens": tokens, "seconds": seconds, "time": now}
    return int(connection.execute(sa.insert(model_calls).values(values).returning(model_calls.c.id)).scalar_one())


def settle(connection: sa.Connection, call: int, tokens: int, seconds: float) -> None:
    connection.execute(sa.update(model_calls).where(model_calls.c.id == call).values(tokens=tokens, seconds=seconds))


def _spent(connection: sa.Connection, which: sa.ColumnElement[bool]) -> ModelSpend:
    sums = (sa.func.coalesce(sa.func.sum(model_calls.c[name]), 0) for name in ("tokens", "seconds"))
    calls, tokens, seconds = connection.execute(sa.select(sa.func.count(), *sums).where(which)).one()
    return ModelSpend(calls, int(tokens), float(seconds))
