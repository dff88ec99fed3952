from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from connectors.core.errors import InputError
from investigator.infra.db import incidents
from investigator.infra.db.database import Database
from investigator.infra.db.schema import metadata
from tests.incidents.intake.bodies import firing
from tests.incidents.intake.linker import AlertLinker
from tests.servers.network import free_port


def test_the_migrations_give_the_declared_schema(database):
    with database.reading() as connection:
        options = {"version_table": "investigator_version", "compare_server_default": True}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), metadata) == []
        for table in metadata.tables.values():  # Alembic does not compare these.
            key = sa.inspect(connection).get_pk_constraint(table.name)["constrained_columns"]
            assert key == table.primary_key.columns.keys()


def test_migrating_again_keeps_the_data(database):
    incident = AlertLinker(database).open(firing("Errors"))
    database.migrate()
    assert AlertLinker(database).listed() == [incident]


@pytest.mark.parametrize(
    ("revision", "cause"),
    [("9999", "written by a newer release; upgrade"), ("0005", "older than the first release; start release 9485101")],
)
def test_a_database_from_a_newer_release_or_from_before_the_first_is_refused(database, revision, cause):
    with database.writing() as connection:
        connection.exec_driver_sql(f"UPDATE investigator_version SET version_num = '{revision}'")
    with pytest.raises(InputError, match=cause):
        database.migrate()


def test_a_reader_sees_one_moment(database):
    with database.reading() as connection:
        assert incidents.list_incidents(connection, None) == []
        AlertLinker(database).open(firing("Errors"))
        assert incidents.list_incidents(connection, None) == []


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://app:hunter2@127.0.0.1:{port}/shop", "cannot open the database"),
        ("postgresql://app@127.0.0.1:{port}/shop?password=hunter2", "cannot open the database"),
        ("postgresql://app:x@hunter2@127.0.0.1:{port}/shop", "%40"),
        ("postgresql://app:hunter2@127.0.0.1:{port}/shop?colour=red", "colour"),
        ("postgresql://app:hunter2@127.0.0.1:port/shop", "not a valid URL"),
        ("postgresql://app:hunter2@127.0.0.1/shop?port=some", "not a valid URL"),
        ("sqlite:///:memory:", "needs a file"),
        ("sqlite:///{folder}/new.db?timeout=long", "not a valid URL"),
        ("sqlite:///{folder}", "cannot open the database"),
        ("sqlite:///{folder}/notes.txt", "not a database"),
    ],
)
def test_an_unusable_url_is_explained_in_a_line_without_its_password(url, cause, tmp_path):
    (tmp_path / "notes.txt").write_text("Not a database. " * 100)
    with (
        pytest.raises(InputError, match=cause) as raised,
        closing(Database(url.format(port=free_port(), folder=tmp_path))) as database,
    ):
        database.migrate()
    assert "hunter2" not in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_file_that_was_replaced_takes_no_write_and_its_log_is_kept_from_the_new_one(tmp_path):
    files = [tmp_path / name for name in ("live.db", "backup.db")]
    live, backup = (Database(f"sqlite:///{file}") for file in files)
    for database, name in ((backup, "Earlier"), (live, "Later")):
        database.migrate()
        AlertLinker(database).open(firing(name))
    backup.close()
    files[1].replace(files[0])
    with pytest.raises(sa.exc.OperationalError, match="deleted or replaced"):
        AlertLinker(live).open(firing("Unstored"))
    live.close()
    with closing(Database(f"sqlite:///{files[0]}")) as database, database.reading() as connection:
        assert [incident.title for incident in incidents.list_incidents(connection, None)] == ["Earlier"]


def test_a_standby_after_a_failover_is_an_outage(postgres):
    with closing(Database(postgres.create_database())) as database:
        database.migrate()
        with database.writing() as connection:
            connection.exec_driver_sql(
                f"ALTER DATABASE {database.engine.url.database} SET default_transaction_read_only = on"
            )
        database.close()
        with pytest.raises(sa.exc.OperationalError, match="read-only"):
            AlertLinker(database).open(firing("Errors"))
