"""A sign-in lives in the database, where every replica sees it end."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient

from investigator.domain.settings.retention import RetentionSettings
from investigator.infra.db import schema
from investigator.infra.db.backup import back_up, restore
from investigator.infra.db.database import Database
from investigator.server.queues.maintenance import sweep
from tests.server.http.visiting import form_key, signed_in
from tests.support.behind import Behind

TOKENS = {"token": "all", "read_token": "read"}


def copy_of(client, database):
    """The same cookie, at another replica."""
    return TestClient(Behind(database, **TOKENS).app, cookies=dict(client.cookies), follow_redirects=False)


@pytest.mark.parametrize("token", TOKENS.values())
def test_signing_out_ends_a_copied_cookie_and_no_other_sign_in(database, token):
    (owner, _), (colleague, _) = (signed_in(Behind(database, **TOKENS), token) for _ in range(2))
    key = form_key(owner.get("/"))
    tried, reader, writer = (copy_of(owner, database) for _ in range(3))
    assert tried.get("/").status_code == 200
    assert owner.post("/logout", data={"form_key": key}).status_code == 303
    assert reader.get("/").status_code == 401
    assert writer.post("/incidents/x", data={"form_key": key, "do": "again"}).status_code == 401
    assert colleague.get("/").status_code == 200


def test_signing_in_again_ends_the_earlier_sign_in(sqlite):
    owner, _ = signed_in(Behind(sqlite, **TOKENS), "all")
    key, copy = form_key(owner.get("/")), copy_of(owner, sqlite)
    owner.post("/login", data={"form_key": key, "by": "Ada", "token": "read"})
    assert (owner.get("/").status_code, copy.get("/").status_code) == (200, 401)


def test_a_sign_out_that_was_not_stored_says_so(sqlite, monkeypatch):
    def away():
        raise sa.exc.TimeoutError

    owner, _ = signed_in(Behind(sqlite, **TOKENS), "all")
    monkeypatch.setattr(sqlite, "writing", away)
    assert owner.post("/logout", data={"form_key": form_key(owner.get("/"))}).status_code == 503
    assert "Sign out" in owner.get("/").text


def test_a_restored_backup_brings_no_sign_in_back(sqlite, tmp_path):
    owner, _ = signed_in(Behind(sqlite, **TOKENS), "all")
    back_up(sqlite, tmp_path / "backup.db")
    with closing(Database(f"sqlite:///{tmp_path}/restored.db")) as restored:
        restore(restored, tmp_path / "backup.db")
        assert copy_of(owner, restored).get("/").status_code == 401


def test_a_sign_in_lasts_30_days_and_is_then_deleted(database):
    def rows_after(days):
        sweep(database, RetentionSettings(), datetime.now(UTC) + timedelta(days=days))
        with database.reading() as connection:
            return len(connection.execute(sa.select(schema.sessions)).all())

    signed_in(Behind(database, **TOKENS), "all")
    assert [rows_after(29.9), rows_after(30.1)] == [1, 0]
    owner, _ = signed_in(Behind(database, **TOKENS), "all")
    with database.writing() as connection:
        connection.execute(sa.update(schema.sessions).values(expires_at=datetime.now(UTC)))
    assert owner.get("/").status_code == 401
