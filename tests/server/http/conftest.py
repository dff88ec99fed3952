"""One real service for each file of these tests. Each test keeps to alerts of its own."""

from contextlib import closing

import pytest

from investigator.infra.db.database import Database
from tests.infra.db.fixtures import database, database_url
from tests.support.service import RunningService
from tests.support.shop import Shop, during

__all__ = ["database", "database_url"]


@pytest.fixture(scope="module")
def sqlite(tmp_path_factory):
    with closing(Database(f"sqlite:///{tmp_path_factory.mktemp('data')}/investigator.db")) as opened:
        opened.migrate()
        yield opened


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    recording = Shop([during("billing", error="KeyError")]).write(folder / "shop")
    tokens = {"INVESTIGATOR_TOKEN": "open-sesame", "INVESTIGATOR_READ_TOKEN": "look-only"}
    with RunningService(folder, "--recording", recording, **tokens) as service:
        yield service
    assert "Traceback" not in service.log.read_text()
