"""The installation's masking key, for a command that runs outside the service."""

import secrets
from contextlib import closing, suppress

import sqlalchemy as sa

from connectors.core.errors import InputError
from investigator.domain.settings import Settings
from investigator.infra.db import notes
from investigator.infra.db.database import Database


def with_installation_key(settings: Settings) -> Settings:
    return settings if settings.masking_key else settings.with_masking_key(_installation_key(settings.database))


def _installation_key(url: str) -> str:
    """Where the database is out of reach, a random key: its masks are as safe, and compare with no others."""
    with suppress(InputError, sa.exc.SQLAlchemyError), closing(Database(url)) as database:
        has_notes = False
        if database.exists:  # A service may be running on it, so it is migrated or locked only where it must be.
            with database.reading() as connection:
                has_notes = sa.inspect(connection).has_table("notes")
                if has_notes and (key := notes.get_note(connection, notes.MASKING_KEY)):
                    return key
        if not has_notes:
            database.migrate()
        return database.write(notes.masking_key)
    return secrets.token_hex(32)
