"""What an inspection of PostgreSQL says about a suspect."""

import re
from collections.abc import Sequence, Set

from connectors.core.telemetry.inspections import (
    Connections,
    InspectionResult,
    Locks,
    LockWait,
    QueryPlan,
    Transactions,
)
from investigator.analysis.probes.comparison import tables_in
from investigator.analysis.probes.holders import is_full, with_holders
from investigator.analysis.probes.local import STATEMENT_WIDTH, LocalProbeRunner
from investigator.analysis.probes.probe import ProbeOutcome
from investigator.analysis.probes.store_map import StoreMap
from investigator.domain import wording
from investigator.domain.playbook_probes import ConnectionsRule, DatabaseRule, LongTransactionsRule

_BRIEF_SECONDS = 0.1  # Busy databases always have waits as short as this.
_STANDING_SECONDS = 3600  # A standby waits for an advisory lock, which is on no table, until its turn to lead.
_LEAST_POOL = 3
_LARGE_TABLE_ROWS, _FEW_WANTED = 10_000, 0.05  # For more than a few rows, reading the table whole is the best plan.


def read_database(
    rule: DatabaseRule, inspected: InspectionResult, runner: LocalProbeRunner, stores: StoreMap
) -> ProbeOutcome | None:
    identity, observation = runner.suspect.identity, inspected.observation
    service, store = identity.name, stores.store_for(identity, "postgres")
    assert store is not None, "the inspection was of this store"
    listed = stores.is_listed(identity, store)
    if isinstance(observation, Locks):
        tables = tables_in(runner.slow_statement or "") or (stores.tables_of(identity) if observation.waits else set())
        waits = waits_of(observation, service, tables, listed)
        is_anyones = observation.waits and not (waits or tables or listed)  # There are waits, and no telling whose.
        return None if is_anyones else read_locks(observation, waits, service)
    if isinstance(rule, ConnectionsRule):
        connections = observation if isinstance(observation, Connections) else None
        pools = connections.by_application if connections else ()
        if not (listed or stores.uses(identity, store) or any(_is_of(service, pool.application) for pool in pools)):
            return None  # Nothing shows that it uses this database.
        if rule.of == "service":
            return _pool(connections, service) if connections else None
        return read_server(connections, "The database server")
    if isinstance(observation, Transactions) and isinstance(rule, LongTransactionsRule):
        return _transactions(observation, rule.seconds)
    return _plan(observation) if isinstance(observation, QueryPlan) else None


def waits_of(locks: Locks, service: str, tables: Set[str], listed: bool) -> list[LockWait]:
    """Other applications' sessions may wait for one another in the same database.

    `tables` are those that the service is known to use, and `listed` is whether it is known to use this database.
    """

    def is_ours(wait: LockWait) -> bool:
        if any(_is_of(service, name) for name in (*wait.waiting_applications, *wait.waiting_users)):
            return True
        wanted = tables_in(f"TABLE {wait.table or ''}").union(*map(tables_in, wait.waiting_statements))
        return not wanted.isdisjoint(tables) if tables else listed

    waits = (wait for wait in locks.waits if wait.table or wait.longest_seconds < _STANDING_SECONDS)
    return [wait for wait in waits if wait.longest_seconds >= _BRIEF_SECONDS and is_ours(wait)]


def read_locks(locks: Locks, waits: Sequence[LockWait], service: str) -> ProbeOutcome:
    over = f"{wording.counted(locks.samples, 'sample')} over {wording.duration(locks.seconds)}"
    if not waits:
        when = f"in {over}" if locks.samples > 1 else "at one look"
        return ProbeOutcome(False, f"No statement of {service} waits for a lock, {when}")
    wait = waits[0]
    blocker = wording.one_line(wait.blocking_statement, STATEMENT_WIDTH)
    application, user = wait.blocking_application, wait.blocking_user
    holder = f"session {wait.blocking_pid} of {application or 'an unnamed application'}{user and f', as user {user}'}"
    when = f"In {wait.samples} of {over}, up to" if locks.samples > 1 else "Right now,"
    verb = "waits" if wait.most_waiting == 1 else "wait"
    summary = (
        f"{when} {wording.counted(wait.most_waiting, 'statement')} {verb} up to "
        f"{wording.duration(wait.longest_seconds)} for a lock on {wait.table or 'a table'}. "
        f"It is held by {holder} ({wait.blocking_state}), with `{blocker}`"
    )
    facts = {"table": wait.table or "", "blocker": blocker, "pid": str(wait.blocking_pid)}
    if application not in ("", *wait.waiting_applications) and not _is_of(service, application):
        facts["outsider"] = wording.one_line(application, 60)
    elif not application and user not in ("", *wait.waiting_users) and not _is_of(service, user):
        facts["outsider"] = f"user {wording.one_line(user, 60)}"
    waiting = (f"waits: {statement}" for statement in wait.waiting_statements)
    return ProbeOutcome(True, summary, facts, "\n".join([f"holds: {wait.blocking_statement}", *waiting]))


def read_server(connections: Connections | None, server: str) -> ProbeOutcome:
    """With no `connections`, it refused the probe for want of one."""
    if connections is None:
        return ProbeOutcome(True, f"{server} has too many clients: it refused our probe too, so we cannot see whose")
    used, limit, most = connections.used, connections.limit, connections.max_connections
    reserved = f" (max_connections is {most}, less {most - limit} reserved)" if most else ""
    summary = f"{server} has {used} of its {limit} connections in use{reserved}"
    return with_holders(summary, connections.holders) if is_full(used, limit) else ProbeOutcome(False, summary)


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
