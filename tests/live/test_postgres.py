"""Inspections of a real PostgreSQL."""

import threading
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import psycopg
import pytest

from connectors.core.http.deadline import Deadline
from connectors.core.masking import Masker
from connectors.core.telemetry.inspections import DatabaseInspection
from connectors.postgres import locks
from connectors.postgres.connector import Postgres
from connectors.postgres.plan import plan_of
from connectors.postgres.redaction import Redactor
from connectors.postgres.session import open_session
from connectors.postgres.settings import PostgresSettings
from connectors.postgres.statement import SqlStatement
from tests.support.waiting import eventually

SCHEMA = """
CREATE TABLE payments (id int PRIMARY KEY, kind text, amount int, made timestamptz DEFAULT now());
INSERT INTO payments SELECT n, 'kind' || n % 10, n FROM generate_series(1, 5000) n;
CREATE TABLE refunds (id int PRIMARY KEY, amount int);
INSERT INTO refunds VALUES (1, 1);
CREATE TABLE events (day int, note text) PARTITION BY LIST (day);
CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);
CREATE TABLE events_2 PARTITION OF events FOR VALUES IN (2);
CREATE SEQUENCE runs;
CREATE FUNCTION mislabelled(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN nextval(''runs''); END';
ANALYZE;
"""
CONTENTS = "SELECT count(*), sum(amount), (SELECT is_called FROM runs), to_regclass('copied') FROM payments"


class Database:
    def __init__(self, url):
        self.url = url
        self.admin = psycopg.connect(url, autocommit=True, application_name="admin")
        self._clients, self._threads = [], []

    def client(self, application, *statements):
        """Connects, and leaves its transaction open."""
        connection = psycopg.connect(self.url, application_name=application)
        self._clients.append((connection, connection.info.backend_pid))
        for statement in statements:
            connection.execute(statement)
        return connection

    def blocked(self, application, *statements):
        """Returns once the last statement waits for a lock."""
        connection = self.client(application, *statements[:-1])
        pid = connection.info.backend_pid

        def wait():
            with suppress(psycopg.Error):
                connection.execute(statements[-1])

        self._threads.append(threading.Thread(target=wait))
        self._threads[-1].start()
        eventually(lambda: self.admin.execute("SELECT pg_blocking_pids(%s)", [pid]).fetchone()[0])

    def dismiss_clients(self):
        for _, pid in reversed(self._clients):
            self.admin.execute("SELECT pg_terminate_backend(%s, 30000)", [pid])
        while self._threads:
            self._threads.pop().join()
        while self._clients:
            self._clients.pop()[0].close()

    def role(self, *grants):
        name = f"role_{uuid.uuid4().hex[:8]}"
        self.admin.execute(f"CREATE ROLE {name} LOGIN")
        for grant in grants:
            self.admin.execute(f"GRANT {grant} TO {name}")
        return name

    def inspect(self, check, statement=None, role="postgres"):
        settings = PostgresSettings(url=self.url.replace("postgres@", f"{role}@"), timeout_seconds=30)
        inspection = DatabaseInspection(database="shop", check=check, statement=statement)
        found = Postgres(settings, Masker()).inspect(inspection)
        assert (found.observation is None) != (found.reason is None)
        return found

    def observe(self, *args, **options):
        found = self.inspect(*args, **options)
        assert found.reason is None
        return found.observation

    def waits(self):
        return self.observe("locks", role=self.role("pg_monitor")).waits


@pytest.fixture(scope="module")
def shop(postgres):
    database = Database(postgres.create_database())
    with database.admin:
        database.admin.execute(SCHEMA)
        yield database


@pytest.fixture
def db(shop, monkeypatch):
    monkeypatch.setattr(locks, "_SECONDS", 0.2)
    yield shop
    shop.dismiss_clients()


def test_no_locks(db):
    db.client("pay", "UPDATE payments SET amount = 0 WHERE id = 1")
    found = db.observe("locks")
    assert (found.waits, found.samples > 0) == ((), True)


def test_a_table_lock(db):
    blocker = db.client("migrate", "LOCK TABLE payments")
    db.blocked("pay", "SELECT * FROM payments WHERE kind = 'Ann Lee'")
    found = db.observe("locks")
    (wait,) = found.waits
    assert (wait.table, wait.blocking_statement) == ("payments", "LOCK TABLE payments")
    assert (wait.blocking_pid, wait.blocking_application) == (blocker.info.backend_pid, "migrate")
    assert (wait.waiting_statements, wait.samples) == (("SELECT * FROM payments WHERE kind = ?",), found.samples)
    assert wait.longest_seconds > 0


def test_a_queue_for_a_row_behind_an_idle_transaction(db):
    db.client("batch", "UPDATE payments SET kind = 'Ann Lee' WHERE id = 7")
    for application in ("pay", "pay", "web"):
        db.blocked(application, "UPDATE payments SET amount = 0 WHERE id = 7")
    (wait,) = db.waits()
    assert (wait.table, wait.blocking_statement) == ("payments", "UPDATE payments SET kind = ? WHERE id = ?")
    assert (wait.blocking_state, wait.most_waiting) == ("idle in transaction", 3)
    assert wait.waiting_applications == ("pay", "web")


def test_a_clash_on_a_key_names_its_table(db):
    db.client("batch", "INSERT INTO refunds VALUES (2)")
    db.blocked("pay", "DELETE FROM payments WHERE id = 1", "INSERT INTO refunds VALUES (2)")
    assert [wait.table for wait in db.waits()] == ["refunds"]


def test_an_advisory_lock_has_no_table(db):
    db.client("batch", "SELECT pg_advisory_lock(1)")
    db.blocked("pay", "DELETE FROM payments WHERE id = 1", "SELECT pg_advisory_lock(1)")
    assert [(wait.table, wait.blocking_application) for wait in db.waits()] == [(None, "batch")]


def test_a_chain_leads_to_its_head(db):
    db.client("head", "SELECT * FROM payments")
    db.blocked("middle", "UPDATE refunds SET amount = 2", "ALTER TABLE payments ADD note text")
    db.blocked("tail", "UPDATE refunds SET amount = 3")
    found = [(wait.table, wait.blocking_application, wait.waiting_applications) for wait in db.waits()]
    assert sorted(found) == [("payments", "head", ("middle",)), ("refunds", "head", ("tail",))]


def test_other_databases_are_left_out(db, postgres):
    db.client("migrate", "LOCK TABLE payments")
    db.blocked("pay", "SELECT * FROM payments")
    other = Database(postgres.create_database())
    with other.admin:
        assert other.waits() == ()


def test_long_transactions(db):
    db.client("idle")
    db.client("old", "SELECT 'Ann Lee', pg_sleep(1)")
    found = db.observe("transactions", role=db.role("pg_monitor")).open
    assert [(transaction.application, transaction.state, transaction.statement) for transaction in found] == [
        ("old", "idle in transaction", "SELECT ?, pg_sleep(?)")
    ]


def test_connections_leave_out_our_own(db):
    db.client("pay")
    db.client("pay", "LOCK TABLE refunds")
    db.blocked("pay", "SELECT * FROM refunds")
    found = db.observe("connections", role=db.role("pg_monitor"))
    assert [tuple(application.model_dump().values()) for application in found.by_application] == [
        ("pay", 1, 1, 1),
        ("admin", 1, 0, 0),
    ]
    assert found.used >= 4
    assert found.limit == int(db.admin.execute("SHOW max_connections").fetchone()[0]) - 3


@pytest.mark.parametrize("check", ["locks", "transactions", "connections"])
def test_a_role_that_cannot_see_others_is_told_what_to_grant(db, check):
    assert "grant it pg_monitor" in db.inspect(check, role=db.role()).reason


def test_a_bad_password_is_a_reason(db):
    role = db.role()
    rules = Path(db.admin.execute("SHOW hba_file").fetchone()[0])
    rules.write_text(f"host all {role} all scram-sha-256\n{rules.read_text()}")
    db.admin.execute("SELECT pg_reload_conf()")
    eventually(lambda: db.inspect("connections", role=f"{role}:hunter2").reason == "refused our credentials")
    assert "hunter2" not in db.inspect("connections", role=f"{role}:hunter2").model_dump_json()


@pytest.mark.parametrize("value", ["%s", "%(kind)s", "?", ":kind", "$1", "'kind3'"])
def test_a_sequential_scan_with_any_placeholder(db, value):
    plan = db.observe("plan", f"SELECT * FROM payments WHERE kind = {value}", role=db.role("SELECT ON payments"))
    (scan,) = plan.scans
    assert (scan.table, scan.table_rows, scan.rows_wanted) == ("payments", 5000, 500)
    assert "kind = " in scan.filter
    assert "Seq Scan on payments" in plan.text
    assert "kind3" not in plan.model_dump_json()


@pytest.mark.parametrize(
    ("statement", "tables"),
    [
        ("UPDATE payments SET amount = amount + %s WHERE id = %s;", []),
        ("/* app */ DELETE FROM payments WHERE id IN %s", []),
        ("SELECT * FROM payments WHERE id = ? FOR UPDATE", []),
        ("SELECT count(*), max(p.amount) FROM payments p WHERE made > now() - interval ?", ["payments"]),
        ("SELECT kind::varchar(9), coalesce(amount, ?) FROM payments WHERE lower(kind) = ? LIMIT ?", ["payments"]),
        ("WITH gone AS (DELETE FROM payments RETURNING *) SELECT nextval('runs'), ';' FROM gone", ["payments"]),
        ("SELECT * FROM events WHERE day = $1", ["events_1", "events_2"]),
    ],
)
def test_plans_without_running(db, statement, tables):
    before = db.admin.execute(CONTENTS).fetchone()
    assert [scan.table for scan in db.observe("plan", statement).scans] == tables
    assert db.admin.execute(CONTENTS).fetchone() == before


def test_a_parallel_scan_counts_the_rows_of_all_its_workers(db):
    role = db.role("SELECT ON payments")
    for setting in ("parallel_setup_cost", "parallel_tuple_cost", "min_parallel_table_scan_size"):
        db.admin.execute(f"ALTER ROLE {role} SET {setting} = 0")
    plan = db.observe("plan", "SELECT * FROM payments WHERE kind = $1", role=role)
    assert "Parallel Seq Scan" in plan.text
    assert [scan.rows_wanted for scan in plan.scans] == [pytest.approx(500, abs=2)]


@pytest.mark.parametrize(
    "statement",
    [
        None,
        "ANALYZE DELETE FROM payments",
        "(ANALYZE) DELETE FROM payments",
        "SELECT 1; COMMIT; DELETE FROM payments",
        "SELECT 1 -- \r; COMMIT; DELETE FROM payments",
        r"SELECT '\'; COMMIT; DELETE FROM payments; --'",
        "SELECT 1 AS a$$; COMMIT; DELETE FROM payments; --$$",
        "SELECT 1\0; DELETE FROM payments",
        "SELECT * INTO copied FROM payments",
        "WITH a AS (SELECT 1) INSERT INTO payments VALUES (0)",
        "TRUNCATE payments",
        "SELECT mislabelled(1)",
        'SELECT public."mislabelled" /**/ (1)',
        r'SELECT U&"mislabelle\0064"(1)',
        "SELECT (1).mislabelled",
        "SELECT $%s ' $$, mislabelled(1) --'",
        "SELECT E'a' -- b\n '\\'', mislabelled(1) --'",
        "SELECT n.mislabelled FROM abs(1) n",
        "SELECT repeat('a', 1000)",
    ],
)
def test_what_could_run_is_refused(db, statement):
    before = db.admin.execute(CONTENTS).fetchone()
    assert db.inspect("plan", statement).reason.startswith("was not asked for a plan")
    assert db.admin.execute(CONTENTS).fetchone() == before


@pytest.mark.parametrize(
    ("sql", "error"),
    [("SELECT 1; COMMIT; DELETE FROM payments", "multiple commands"), ("SELECT mislabelled(1)", "read-only")],
)
def test_the_server_stops_what_gets_past_our_reading(db, sql, error):
    with open_session(PostgresSettings(url=db.url), Deadline(30)) as session, pytest.raises(psycopg.Error, match=error):
        plan_of(SqlStatement(sql, 0, frozenset(), frozenset()), session, Redactor(Masker()))


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("UPDATE payments SET amount = $1", "permission denied for table payments"),
        ("SELECT * FROM absent", "undefined table"),
        ("SELECT * FROM payments WHERE id = 'Ann Lee'", "invalid text representation"),
        ("SELECT * FROM refunds", "waiting for a lock"),
    ],
)
def test_a_plan_that_cannot_be_had_is_a_reason(db, statement, words):
    db.client("migrate", "LOCK TABLE refunds")
    found = db.inspect("plan", statement, role=db.role("SELECT ON payments, refunds"))
    assert words in found.reason
    assert "Ann Lee" not in found.reason + found.text


def test_one_look_is_enough_where_nothing_waits(db):
    asked = DatabaseInspection(database="shop", check="locks", is_quick=True)
    postgres = Postgres(PostgresSettings(url=db.url), Masker())
    assert postgres.inspect(asked).observation.samples == 1
    db.client("migrate", "LOCK TABLE payments")
    db.blocked("pay", "SELECT * FROM payments")
    (wait,) = postgres.inspect(asked).observation.waits
    assert (wait.blocking_user, wait.waiting_users) == ("postgres", ("postgres",))


def test_a_full_server_names_its_holders_or_refuses(db):
    hog, monitor = db.role(), db.role("pg_monitor")
    with ExitStack() as held:
        with suppress(psycopg.OperationalError):
            while True:
                held.enter_context(psycopg.connect(db.url.replace("postgres@", f"{hog}@"), application_name="reports"))
        refused, seen = db.inspect("connections", role=monitor), db.observe("connections")
    assert refused.refusal == "full"
    most = seen.holders[0]
    assert (most.application, most.user, most.client, most.state) == ("reports", hog, "127.0.0.1", "idle")
    assert seen.max_connections - 3 == seen.limit <= seen.used + 1
    eventually(lambda: db.inspect("connections", role=monitor).observation)


def test_a_limit_on_our_own_role_is_no_evidence(db):
    role = db.role("pg_monitor")
    db.admin.execute(f"ALTER ROLE {role} CONNECTION LIMIT 0")
    found = db.inspect("connections", role=role)
    assert (found.reason, found.refusal) == ("has no connection left for us", None)
