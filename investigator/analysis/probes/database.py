"""What an inspection of PostgreSQL says about a suspect."""

import re

from connectors.core.telemetry.inspections import Connections, Locks, LockWait, Observation, QueryPlan, Transactions
from investigator.analysis.probes.comparison import table_in
from investigator.analysis.probes.local import STATEMENT_WIDTH, LocalProbeRunner
from investigator.analysis.probes.probe import ProbeOutcome
from investigator.domain import wording
from investigator.domain.playbook_probes import ConnectionsRule, DatabaseRule, LongTransactionsRule

_BRIEF_SECONDS = 0.1  # Busy databases always have waits as short as this.
_FULL = 0.95
_LEAST_POOL = 3
_LARGE_TABLE_ROWS, _FEW_WANTED = 10_000, 0.05  # For more than a few rows, reading the table whole is the best plan.


def read_database(
    rule: DatabaseRule, observation: Observation, runner: LocalProbeRunner, listed: bool
) -> ProbeOutcome | None:
    """`listed` is whether the settings say that the suspect uses this database."""
    service = runner.suspect.identity.name
    if isinstance(observation, Locks):
        return _locks(observation, service, runner.slow_statement, listed)
    if isinstance(observation, Connections) and not listed and not runner.slow_statement:
        traced = runner.view.service_index.number(runner.suspect.identity) in runner.view.spans.service
        if not traced and not any(_is_of(service, pool.application) for pool in observation.by_application):
            return None  # Nothing shows that it uses this database.
    if isinstance(observation, Transactions) and isinstance(rule, LongTransactionsRule):
        return _transactions(observation, rule.seconds)
    if isinstance(observation, Connections) and isinstance(rule, ConnectionsRule):
        return _server(observation) if rule.of == "server" else _pool(observation, service)
    return _plan(observation) if isinstance(observation, QueryPlan) else None


def _locks(locks: Locks, service: str, slow_statement: str | None, listed: bool) -> ProbeOutcome | None:
    table = table_in(slow_statement or "").rpartition(".")[2].lower()

    def concerns_us(wait: LockWait) -> bool:
        """Other applications' sessions may wait for one another in the same database."""
        names = (wait.table or "", *map(table_in, wait.waiting_statements))
        tables = {name.rpartition(".")[2].lower() for name in names}
        ours = any(_is_of(service, name) for name in wait.waiting_applications)
        return ours or (table in tables if table else listed)

    over = f"{wording.counted(locks.samples, 'sample')} over {wording.duration(locks.seconds)}"
    waits = [wait for wait in locks.waits if concerns_us(wait) and wait.longest_seconds >= _BRIEF_SECONDS]
    if not waits and locks.waits and not table and not listed:
        return None  # There are waits, and no telling whose.
    if not waits:
        return ProbeOutcome(False, f"No statement of {service} waits for a lock, in {over}")
    wait = waits[0]
    blocker = wording.one_line(wait.blocking_statement, STATEMENT_WIDTH)
    holder = f"session {wait.blocking_pid} of {wait.blocking_application or 'an unnamed application'}"
    summary = (
        f"In {wait.samples} of {over}, up to {wording.counted(wait.most_waiting, 'statement')} wait up to "
        f"{wording.duration(wait.longest_seconds)} for a lock on {wait.table or 'a table'}. "
        f"It is held by {holder} ({wait.blocking_state}), with `{blocker}`"
    )
    facts = {"table": wait.table or "", "blocker": blocker, "pid": str(wait.blocking_pid)}
    application = wait.blocking_application
    if application not in ("", *wait.waiting_applications) and not _is_of(service, application):
        facts["outsider"] = wording.one_line(application, 60)
    waiting = (f"waits: {statement}" for statement in wait.waiting_statements)
    return ProbeOutcome(True, summary, facts, "\n".join([f"holds: {wait.blocking_statement}", *waiting]))


def _is_of(service: str, application: str) -> bool:
    """An application's name may add a pod's suffix or a namespace to the service's."""
    return re.search(rf"(?<![a-z\d]){re.escape(service)}(?![a-z\d])", application, re.IGNORECASE) is not None


def _transactions(transactions: Transactions, seconds: float) -> ProbeOutcome:
    old = [transaction for transaction in transactions.open if transaction.seconds >= seconds]
    if not old:
        return ProbeOutcome(False, f"No transaction has been open for {wording.duration(seconds)}")
    oldest, statement = old[0], wording.one_line(old[0].statement, STATEMENT_WIDTH)
    summary = (
        f"{oldest.application or 'An application'} has had a transaction open for {wording.duration(oldest.seconds)} "
        f"({oldest.state}, after `{statement}`), the oldest of {len(old)}"
    )
    return ProbeOutcome(True, summary, {"transaction": statement, "pid": str(oldest.pid)})


def _server(connections: Connections) -> ProbeOutcome:
    used, limit = connections.used, connections.limit
    return ProbeOutcome(used >= _FULL * limit, f"The database server has {used} of its {limit} connections in use")


def _pool(connections: Connections, service: str) -> ProbeOutcome | None:
    """The server does not know the size of a pool, but one that is exhausted has no idle connection."""
    own = [pool for pool in connections.by_application if _is_of(service, pool.application)]
    idle, active = sum(pool.idle for pool in own), sum(pool.active for pool in own)
    held = sum(pool.idle_in_transaction for pool in own)
    if idle + active + held < _LEAST_POOL:
        return None
    states = f"{idle} idle, {active} active and {held} idle in a transaction"
    return ProbeOutcome(not idle, f"Of {service}'s connections to the database, there are {states}")


def _plan(plan: QueryPlan) -> ProbeOutcome:
    scans = [
        scan
        for scan in plan.scans
        if scan.filter and scan.table_rows >= _LARGE_TABLE_ROWS and scan.rows_wanted <= _FEW_WANTED * scan.table_rows
    ]
    if not scans:
        summary = "The plan of the slow statement reads no large table whole for a few rows"
        return ProbeOutcome(False, summary, detail=plan.text)
    scan = max(scans, key=lambda scan: scan.table_rows)
    condition = (scan.filter or "").replace(f"{scan.table}.", "")
    condition = wording.one_line(condition[1:-1] if re.fullmatch(r"\([^()]*\)", condition) else condition, 80)
    summary = (
        f"The plan of the slow statement reads all {scan.table_rows:,} rows of {scan.table}, "
        f"to keep about {scan.rows_wanted:,} with {condition}"
    )
    return ProbeOutcome(True, summary, {"table": scan.table, "filter": condition}, plan.text)
