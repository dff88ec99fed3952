"""Long transactions, and the connections in use."""

from connectors.core.telemetry.inspections import (
    MAX_HOLDERS,
    ApplicationConnections,
    Connections,
    Holder,
    Transaction,
    Transactions,
)
from connectors.postgres.redaction import Redactor
from connectors.postgres.session import APPLICATION, ReadOnlySession

_MAX_LISTED = 20
_CLIENTS = f"backend_type = 'client backend' AND application_name <> '{APPLICATION}'"

TRANSACTIONS = f"""
SELECT pid, application_name, state, extract(epoch FROM clock_timestamp() - xact_start)::float8 AS seconds, query
FROM pg_stat_activity
WHERE datname = current_database() AND {_CLIENTS} AND xact_start < clock_timestamp() - interval '1 second'
ORDER BY xact_start LIMIT {_MAX_LISTED}
"""
# reserved_connections came with version 16.
_TOTALS = f"""
SELECT count(*) AS used, current_setting('max_connections')::int AS most, current_setting('max_connections')::int
       - current_setting('superuser_reserved_connections')::int
       - coalesce(current_setting('reserved_connections', true)::int, 0) AS allowed
FROM pg_stat_activity WHERE {_CLIENTS}
"""
_BY_APPLICATION = f"""
SELECT application_name, count(*) FILTER (WHERE state = 'idle') AS idle,
       count(*) FILTER (WHERE state IN ('active', 'fastpath function call')) AS active,
       count(*) FILTER (WHERE state LIKE 'idle in transaction%') AS idle_in_transaction
FROM pg_stat_activity WHERE datname = current_database() AND {_CLIENTS}
GROUP BY application_name ORDER BY count(*) DESC, application_name LIMIT {_MAX_LISTED}
"""
_HOLDERS = f"""
SELECT application_name, usename, host(client_addr) AS client, state, count(*) AS held
FROM pg_stat_activity WHERE {_CLIENTS} GROUP BY 1, 2, 3, 4 ORDER BY held DESC, 1, 2, 3, 4 LIMIT {MAX_HOLDERS}
"""
CONNECTIONS = f"{_HOLDERS.strip()}; {_TOTALS.strip()}; {_BY_APPLICATION}"


def long_transactions(session: ReadOnlySession, redactor: Redactor) -> Transactions:
    session.require_activity_access()
    return Transactions(
        open=tuple(
            Transaction(
                pid=row.pid,
                application=redactor.text(row.application_name),
                state=row.state or "unknown",
                seconds=round(row.seconds, 3),
                statement=redactor.statement(row.query),
            )
            for row in session.rows(TRANSACTIONS)
        )
    )


def connections(session: ReadOnlySession, redactor: Redactor) -> Connections:
    session.require_activity_access()
    (totals,) = session.rows(_TOTALS)
    by_application = tuple(
        ApplicationConnections(
            application=redactor.text(row.application_name),
            idle=row.idle,
            active=row.active,
            idle_in_transaction=row.idle_in_transaction,
        )
        for row in session.rows(_BY_APPLICATION)
    )
    holders = tuple(
        Holder(
            application=redactor.text(row.application_name),
            user=redactor.text(row.usename or ""),
            client=redactor.text(row.client or "a local socket"),
            state=row.state or "unknown",
            count=row.held,
        )
        for row in session.rows(_HOLDERS)
    )
    return Connections(
        used=totals.used,
        limit=totals.allowed,
        by_application=by_application,
        max_connections=totals.most,
        holders=holders,
    )
