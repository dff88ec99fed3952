"""The plan of a statement, which is never run."""

import uuid
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import psycopg

from connectors.core.telemetry.inspections import QueryPlan, Scan
from connectors.postgres.functions import refuse_functions_that_would_run
from connectors.postgres.redaction import Redactor
from connectors.postgres.session import ReadOnlySession
from connectors.postgres.statement import SqlStatement

_MAX_SCANS = 10
# A plan for the NULLs that we pass would scan nothing, and they would prune every partition.
_GENERIC = "SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_partition_pruning = off"
# A table that was never analysed has no reltuples.
_TABLE = """
SELECT c.oid::regclass::text AS name,
       CASE WHEN c.reltuples > 0 THEN c.reltuples::bigint ELSE pg_stat_get_live_tuples(c.oid) END AS size
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = %s AND c.relname = %s
"""

Node = dict[str, Any]


def plan_of(statement: SqlStatement, session: ReadOnlySession, redactor: Redactor) -> QueryPlan:
    with session.transaction() as connection:
        refuse_functions_that_would_run(connection, statement)
        lines, root = _explain(connection, statement)
        scans = [_scan(connection, node, wanted, redactor) for node, wanted in _sequential(root)]
    scans.sort(key=lambda scan: scan.table_rows, reverse=True)
    text = "\n".join(line for line in lines if not line.lstrip().startswith("Workers Planned: "))
    return QueryPlan(text=redactor.plan(text), scans=tuple(scans[:_MAX_SCANS]))


def _explain(connection: psycopg.Connection[Any], statement: SqlStatement) -> tuple[list[str], Node]:
    name = f"inspected_{uuid.uuid4().hex}"
    call = f"EXECUTE {name}" + (f"({', '.join(['NULL'] * statement.parameters)})" if statement.parameters else "")
    if statement.parameters:
        connection.execute(_GENERIC)
    # The server is a second guard: PREPARE takes no options, and `binary` picks the protocol that takes one statement.
    connection.execute(f"PREPARE {name} AS {statement.sql}", binary=True)
    try:
        with connection.transaction():
            lines = [row[0] for row in connection.execute(f"EXPLAIN (COSTS OFF) {call}")]
            ((document,),) = connection.execute(f"EXPLAIN (VERBOSE, FORMAT JSON) {call}")
    finally:
        with suppress(psycopg.Error):  # Behind a pooler, it would outlive our connection.
            connection.execute(f"DEALLOCATE {name}")
    return lines, document[0]["Plan"]


def _sequential(node: Node, workers: int = 0) -> Iterator[tuple[Node, int]]:
    """Each sequential scan, with the rows that it is expected to keep."""
    workers = node.get("Workers Planned", workers)
    if node["Node Type"] == "Seq Scan":
        # A parallel scan gives the rows of one process. This is the divisor that the planner used.
        processes = workers + max(0, 1 - 0.3 * workers) if node["Parallel Aware"] else 1
        yield node, round(node["Plan Rows"] * processes)
    for child in node.get("Plans", ()):
        yield from _sequential(child, workers)


def _scan(connection: psycopg.Connection[Any], node: Node, wanted: int, redactor: Redactor) -> Scan:
    (table,) = connection.execute(_TABLE, (node["Schema"], node["Relation Name"]))
    condition = node.get("Filter")
    return Scan(
        table=redactor.text(table.name),
        table_rows=table.size,
        rows_wanted=wanted,
        filter=condition and redactor.statement(condition),
    )
