"""Sets up the shop's database, and a role with which to look at it."""

import os
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
from psycopg import sql

CREATE_HISTORY_INDEX = "CREATE INDEX stock_movements_sku_idx ON stock_movements (sku)"
DROP_HISTORY_INDEX = "DROP INDEX stock_movements_sku_idx"

_SHOP_FOLDER = Path(__file__).with_name("shop")
# The full table takes about a tenth longer than the sample suggests, which puts a scan just over the rule's 250 ms.
# At four product pages a second, that is about one core.
_SCAN_SECONDS = 0.25
_SAMPLE_ROWS, _SAMPLE_SCANS = 1_000_000, 6
_FEW_ROWS = 10_000


def execute(url: str, statement: str) -> None:
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement.encode())


def create_tables(url: str, *, stock_history: bool) -> None:
    execute(url, (_SHOP_FOLDER / "schema.sql").read_text())
    if stock_history:
        create_stock_history(url, _SCAN_SECONDS)


def create_stock_history(url: str, scan_seconds: float) -> None:
    """With as many rows as this machine scans in that time. For 0, with just a few."""
    execute(url, (_SHOP_FOLDER / "stock_history.sql").read_text())
    with psycopg.connect(url, autocommit=True) as connection:
        _add_movements(connection, 1, _SAMPLE_ROWS if scan_seconds else _FEW_ROWS)
        if scan_seconds:
            rows = round(_SAMPLE_ROWS * scan_seconds / _seconds_per_scan(connection))
            _add_movements(connection, _SAMPLE_ROWS + 1, rows)
    execute(url, CREATE_HISTORY_INDEX)


def create_observer(url: str) -> str:
    """Return the URL for a new role, which can watch the server and read the tables, and nothing else."""
    return create_role(url, "observer", "GRANT pg_monitor TO {0}; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {0}")


def create_role(url: str, name: str, grants: str) -> str:
    """Return its URL. In `grants`, `{0}` stands for the role."""
    address = urlsplit(url)
    # Roles belong to the whole server, which labs share.
    role = f"{address.path.removeprefix('/')}_{name}"
    execute(url, sql.SQL("CREATE ROLE {0} LOGIN; " + grants).format(sql.Identifier(role)).as_string())
    return address._replace(netloc=f"{role}@{address.hostname}:{address.port}").geturl()


def _add_movements(connection: psycopg.Connection, first: int, last: int) -> None:
    connection.execute(
        "INSERT INTO stock_movements SELECT 'SKU-' || number / 20, 1 + mod(number, 3)"
        " FROM (SELECT generate_series(%s::integer, %s::integer) AS number) AS numbers",
        [first, last],
    )
    connection.execute("VACUUM ANALYZE stock_movements")


def _seconds_per_scan(connection: psycopg.Connection) -> float:
    """In CPU time, which does not depend on what else the machine is doing."""
    before = _cpu_seconds(connection.info.backend_pid)
    for _ in range(_SAMPLE_SCANS):
        connection.execute("SELECT sum(quantity) FROM stock_movements WHERE sku = 'SKU-100'")
    return (_cpu_seconds(connection.info.backend_pid) - before) / _SAMPLE_SCANS


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
