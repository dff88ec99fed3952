"""What needs no real PostgreSQL. The rest is in tests/live/test_postgres.py."""

import threading

import pytest
from pydantic import ValidationError

from connectors.core.masking import Masker
from connectors.core.telemetry.inspections import DatabaseInspection
from connectors.postgres.connector import Postgres
from connectors.postgres.redaction import Redactor
from connectors.postgres.settings import PostgresSettings
from connectors.postgres.statement import SqlStatement
from tests.connectors.raw_server import raw_server, stay_silent
from tests.servers.network import free_port


def reason(port, options="", timeout_seconds=20):
    url = f"postgresql://ann:hunter2@127.0.0.1:{port}/shop?sslmode=disable&gssencmode=disable{options}"
    postgres = Postgres(PostgresSettings(url=url, timeout_seconds=timeout_seconds), Masker())
    found = postgres.inspect(DatabaseInspection(database="shop", check="locks"))
    assert found.observation is None
    assert "hunter2" not in found.model_dump_json()
    return found.reason


@pytest.mark.parametrize(
    ("sql", "kept"),
    [
        ("UPDATE t2 SET a = 'O''Neil',\n b = -1.5e-3 WHERE c = $1", "UPDATE t2 SET a = ?, b = -? WHERE c = $1"),
        (r"SELECT E'it\'s Ann', '\', x'1F', 0x1F, .5", "SELECT ?, ?, ?, ?, ?"),
        ("SELECT $$Ann's$$, $a$ $$ Ann $a$, a$b$", "SELECT ?, ?, a$b$"),
        ("SELECT /* Ann /* 's */ Lee */ \"it's 1\" -- Ann\nFROM t", 'SELECT "it\'s 1" FROM t'),
        ("SELECT 'cut off at Ann", "SELECT ?"),
        pytest.param('SELECT "ann@example.com"', Masker().text('SELECT "ann@example.com"'), id="an address as a name"),
        ("a" * 900, "a" * 499 + "…"),
    ],
)
def test_literals_and_comments_are_not_kept(sql, kept):
    assert Redactor(Masker()).statement(sql) == kept


@pytest.mark.parametrize(
    ("text", "sql", "parameters"),
    [
        ("SELECT %s, %s, 5 %% 2, '%s ?';", "SELECT $1, $2, 5 % 2, '%s ?'", 2),
        ("SELECT %(a)s, %(b)s, %(a)s", "SELECT $1, $2, $1", 2),
        ("SELECT :a::text, b[1:c], b[d:e]", "SELECT $1::text, b[1:c], b[d:e]", 1),
        ("SELECT $7, $3, $7, doc ? 'key'", "SELECT $1, $2, $1, doc ? 'key'", 2),
        ("SELECT ?, '?' LIMIT?", "SELECT $1, $2 LIMIT $3", 3),
        (Masker().text("SELECT 1 WHERE token = %s"), "SELECT 1 WHERE token = $1", 1),
    ],
)
def test_placeholders_are_numbered(text, sql, parameters):
    statement = SqlStatement.parse(text)
    assert (statement.sql, statement.parameters) == (sql, parameters)


def test_a_refusal_is_a_reason():
    assert reason(free_port()) == "could not be reached: connection refused"


def test_a_url_that_the_driver_rejects_is_not_echoed():
    assert "URL that cannot be used" in reason(free_port(), "&hunter2=1")


@pytest.mark.parametrize("greeting", [b"", b"R\0\0\0\x08\0\0\0\0Z\0\0\0\x05I"], ids=["at once", "after signing in"])
def test_a_server_that_hangs_is_given_up_and_hung_up_on(greeting):
    hung_up = threading.Event()

    def talk(connection):
        try:
            connection.recv(4096)
            connection.sendall(greeting)
            stay_silent(connection)
        finally:
            hung_up.set()

    with raw_server(talk) as port:
        assert reason(port, timeout_seconds=0.5) == "timed out after 0.5 s"
        assert hung_up.wait(60)


@pytest.mark.parametrize("url", ["mysql://ann:hunter2@db/shop", "password=hunter2", "postgres://ann:hunter2 @db"])
def test_a_bad_url_is_refused_and_not_echoed(url):
    with pytest.raises(ValidationError, match=r"postgresql://|no spaces") as caught:
        PostgresSettings(url=url)
    assert "hunter2" not in str(caught.value)
