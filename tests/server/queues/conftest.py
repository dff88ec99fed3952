import pytest

from tests.infra.db.fixtures import database

__all__ = ["database"]


@pytest.fixture
def database_url(tmp_path):
    """SQLite alone. The live tests take the same path on PostgreSQL."""
    return f"sqlite:///{tmp_path}/investigator.db"
