import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest

from investigator.infra.db.database import Database


@cache
def _migrated_file():
    with tempfile.TemporaryDirectory() as folder:
        with closing(Database(f"sqlite:///{folder}/template.db")) as database:
            database.migrate()
        return Path(folder, "template.db").read_bytes()


@cache
def _migrated_template(postgres):
    with closing(Database(postgres.create_database("template"))) as database:
        database.migrate()
        return database.engine.url.database


def migrated_database(postgres):
    """A new one's URL. A copy is several times quicker than the migrations."""
    return postgres.create_database(template=_migrated_template(postgres))


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/investigator.db"
    return migrated_database(request.getfixturevalue("postgres"))


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as database:
        if not database.exists:
            Path(str(database)).write_bytes(_migrated_file())
        database.migrate()
        yield database
