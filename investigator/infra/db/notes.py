"""Small things that all replicas must agree on."""

import hashlib
import secrets
from datetime import datetime, timedelta
from typing import cast

import sqlalchemy as sa

from investigator.infra.db.schema import notes, receipts

MASKING_KEY = "masking key"
_RECEIPTS_KEPT = timedelta(days=1)  # Far longer than a signature holds, or Slack retries.


def get_note(connection: sa.Connection, name: str) -> str | None:
    return cast(str | None, connection.scalar(sa.select(notes.c.value).where(notes.c.name == name)))


def set_note(connection: sa.Connection, name: str, value: str) -> None:
    connection.execute(sa.delete(notes).where(notes.c.name == name))
    connection.execute(sa.insert(notes).values(name=name, value=value))


def hold(connection: sa.Connection, name: str, holder: str, now: datetime, until: datetime) -> bool:
    """Take or keep a turn. False while another has it."""
    other, _, end = (get_note(connection, name) or "").partition(" ")
    if other not in ("", holder) and now < datetime.fromisoformat(end):
        return False
    set_note(connection, name, f"{holder} {until.isoformat()}")
    return True


def shared_secret(connection: sa.Connection) -> str:
    """Made at the first start."""
    return _random_note(connection, "secret")


def masking_key(connection: sa.Connection) -> str:
    """Made on first use. It is apart from the secret that signs, since every worker process gets it."""
    return _random_note(connection, MASKING_KEY)


def _random_note(connection: sa.Connection, name: str) -> str:
    if (value := get_note(connection, name)) is None:
        set_note(connection, name, value := secrets.token_hex(32))
    return value


def is_first_receipt(connection: sa.Connection, message: str, now: datetime) -> bool:
    """False for a message that came before."""
    digest = _digest(message)
    connection.execute(sa.delete(receipts).where(receipts.c.time < now - _RECEIPTS_KEPT))
    if connection.scalar(sa.select(sa.exists().where(receipts.c.digest == digest))):
        return False
    connection.execute(sa.insert(receipts).values(digest=digest, time=now))
    return True


def forget_receipt(connection: sa.Connection, message: str) -> None:
    connection.execute(sa.delete(receipts).where(receipts.c.digest == _digest(message)))


def _digest(message: str) -> str:
    return hashlib.sha256(message.encode(errors="replace")).hexdigest()
