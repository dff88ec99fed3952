"""Lock waits, each followed to the head of its queue."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

from connectors.core.telemetry.inspections import Locks, LockWait
from connectors.postgres.redaction import Redactor
from connectors.postgres.session import APPLICATION, ReadOnlySession
from connectors.postgres.tokens import tokens

_SAMPLES = 12
_SECONDS = 2.5
_LASTING_SECONDS = 1  # A wait this long is no passing one, so more samples would only show it again.
_MAX_WAITS = 10
_MAX_NAMED = 5

# A wait for a row is a wait for a transaction, and names no table. The tuple lock that the waiter holds meanwhile does.
# pg_locks.waitstart came with version 14, so it is read through JSON.
LOCKS = """
WITH locks AS (SELECT * FROM pg_locks)
SELECT a.pid, a.application_name AS application, coalesce(a.state, 'unknown') AS state, a.query,
       coalesce(a.usename, '') AS role,
       coalesce(extract(epoch FROM clock_timestamp() - a.xact_start)::float8, 0) AS age,
       coalesce(a.datname = current_database(), false) AS here, w.locktype AS wanted,
       CASE WHEN w.pid IS NULL THEN '{}' ELSE pg_blocking_pids(a.pid) END AS blockers,
       greatest(extract(epoch FROM clock_timestamp()
           - coalesce((to_jsonb(w) ->> 'waitstart')::timestamptz, a.query_start))::float8, 0) AS waited,
       coalesce(w.relation, held.tuple_of)::regclass::text AS relation, coalesce(held.written, '{}') AS written
FROM pg_stat_activity a
LEFT JOIN locks w ON w.pid = a.pid AND NOT w.granted
LEFT JOIN (
    SELECT l.pid, min(l.relation) FILTER (WHERE l.locktype = 'tuple') AS tuple_of,
           array_agg(DISTINCT l.relation::regclass::text) AS written
    FROM locks l JOIN pg_class c ON c.oid = l.relation AND c.relkind IN ('r', 'p', 'm')
    WHERE l.granted AND l.mode <> 'AccessShareLock' GROUP BY l.pid
) held ON held.pid = w.pid
WHERE EXISTS (SELECT FROM locks WHERE NOT granted)
"""


@dataclass(frozen=True)
class _Backend:
    pid: int
    application: str
    state: str
    query: str
    role: str = ""
    age: float = 0  # Of its transaction.
    here: bool = False
    wanted: str | None = None
    blockers: list[int] = field(default_factory=list)
    waited: float = 0
    relation: str | None = None
    written: list[str] = field(default_factory=list)

    def table(self) -> str | None:
        if self.relation or self.wanted not in ("transactionid", "virtualxid", "spectoken"):
            return self.relation
        # A clash on a unique key takes no tuple lock. The table is one that the waiter has opened for writing.
        if len(self.written) == 1:
            return self.written[0]
        by_name = {table.rpartition(".")[2].strip('"').lower(): table for table in self.written}
        names = (text.strip('"').lower() for kind, text in tokens(self.query) if kind in ("word", "name"))
        return next((by_name[name] for name in names if name in by_name), None)


# It has no session, and pg_blocking_pids calls it 0.
_PREPARED = _Backend(0, "", "prepared transaction", "PREPARE TRANSACTION")


@dataclass(frozen=True)
class _LockWaitRow:
    sample: int
    waiter: _Backend
    head: _Backend


def lock_waits(session: ReadOnlySession, redactor: Redactor, is_quick: bool = False) -> Locks:
    session.require_activity_access()
    started, span = time.monotonic(), min(_SECONDS, session.deadline.left() / 2)
    statement = cache(redactor.statement)
    queues: dict[tuple[str | None, str], list[_LockWaitRow]] = defaultdict(list)
    samples = 0
    # On a struggling server, fewer samples are better than running out of time.
    while samples == 0 or (samples < _SAMPLES and time.monotonic() - started < span * 1.2):
        time.sleep(max(0, started + span * samples / (_SAMPLES - 1) - time.monotonic()))
        for wait in _waits(samples, [_Backend(**row._asdict()) for row in session.rows(LOCKS)]):
            queues[wait.waiter.table(), statement(wait.head.query)].append(wait)
        samples += 1
        longest = max((wait.waiter.waited for waits in queues.values() for wait in waits), default=None)
        if is_quick and (longest is None or longest >= _LASTING_SECONDS):
            break
    seconds = round(time.monotonic() - started, 3)

    def summary(table: str | None, blocking: str, waits: list[_LockWaitRow]) -> LockWait:
        head, by_sample = waits[-1].head, Counter(wait.sample for wait in waits)
        return LockWait(
            table=table and redactor.text(table),
            blocking_statement=blocking,
            blocking_application=redactor.text(head.application),
            blocking_state=head.state,
            blocking_pid=head.pid,
            waiting_statements=_commonest(statement(wait.waiter.query) for wait in waits),
            waiting_applications=tuple(map(redactor.text, _commonest(wait.waiter.application for wait in waits))),
            samples=len(by_sample),
            most_waiting=max(by_sample.values()),
            longest_seconds=round(max(wait.waiter.waited for wait in waits), 3),
            blocking_user=redactor.text(head.role),
            waiting_users=tuple(map(redactor.text, _commonest(wait.waiter.role for wait in waits))),
        )

    found = [summary(*key, waits) for key, waits in queues.items()]
    found.sort(key=lambda wait: (wait.samples, wait.most_waiting, wait.longest_seconds), reverse=True)
    return Locks(samples=samples, seconds=seconds, waits=tuple(found[:_MAX_WAITS]))


def _waits(sample: int, backends: list[_Backend]) -> Iterator[_LockWaitRow]:
    by_pid = {backend.pid: backend for backend in (_PREPARED, *backends)}
    for waiter in backends:
        head = _head(waiter, by_pid) if waiter.here else None
        if head and APPLICATION not in (waiter.application, head.application):
            yield _LockWaitRow(sample, waiter, head)


def _head(waiter: _Backend, by_pid: dict[int, _Backend]) -> _Backend | None:
    ahead: set[int] = set()
    nearest = set(waiter.blockers)
    while nearest := (nearest & by_pid.keys()) - ahead - {waiter.pid}:
        ahead |= nearest
        nearest = set().union(*(by_pid[pid].blockers for pid in nearest))
    # Of several that wait for nothing, the oldest transaction. In a deadlock, all of them wait.
    return max((by_pid[pid] for pid in ahead), key=lambda other: (not other.wanted, other.age, other.pid), default=None)


def _commonest(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(text for text, _ in Counter(texts).most_common(_MAX_NAMED))
