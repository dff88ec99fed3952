"""Kindness to backends, across all of a replica's workers: a limit, a circuit breaker, and shared replies."""

import threading
import time
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from investigator.infra.observability.metrics import ServiceMetrics
from investigator.server.limiter.protocol import SHARED_SECONDS, Backend, Permit, PermitRequest, RequestDone

_MOST_SHARED_BYTES = 8 * 2**20  # Compressed, for each backend.
_STRIKES = 5
_FIRST_REST_SECONDS, _LONGEST_REST_SECONDS = 5, 60
_ABANDONED_AFTER = 3  # Timeouts. A worker that is stuck cannot say that its request has ended.

Tell = Callable[[Permit], None]
_Id = tuple[Hashable, int]


@dataclass
class _Request:
    ask: PermitRequest
    tell: Tell
    sent_at: float = 0


@dataclass
class _Line:
    backend: Backend
    waiting: dict[_Id, _Request] = field(default_factory=dict)
    flying: dict[_Id, _Request] = field(default_factory=dict)
    replies: dict[bytes, tuple[float, bytes]] = field(default_factory=dict)  # When each was asked for. Oldest first.
    strikes: int = 0
    rest: float = 0  # Zero while the breaker is closed.
    resting_until: float = 0
    distress: str = ""


class BackendLimiter:
    """It never blocks. Each request is told its ruling when its turn comes."""

    def __init__(
        self, backends: Iterable[Backend], metrics: ServiceMetrics, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._lines = {each.name: _Line(each) for each in backends}
        self._metrics, self._clock = metrics, clock
        self._lock = threading.Lock()
        self.tidy()

    def ask(self, worker: Hashable, ask: PermitRequest, tell: Tell) -> None:
        with self._lock:
            self._lines[ask.backend].waiting[worker, ask.ticket] = _Request(ask, tell)
        self.tidy()

    def done(self, worker: Hashable, done: RequestDone) -> None:
        with self._lock:
            for line in self._lines.values():
                if line.waiting.pop((worker, done.ticket), None):
                    self._metrics.backend_request(line.backend.name, "crowded_out")
                if (request := line.flying.pop((worker, done.ticket), None)) and done.sent:
                    self._landed(line, request, done)
        self.tidy()

    def forget(self, worker: Hashable) -> None:
        """For one that died. That says nothing of the backends."""
        with self._lock:
            for line in self._lines.values():
                line.waiting = {key: each for key, each in line.waiting.items() if key[0] != worker}
                line.flying = {key: each for key, each in line.flying.items() if key[0] != worker}
        self.tidy()

    def tidy(self) -> None:
        """Also to be called now and then, since replies are not masked and must not linger."""
        with self._lock:
            rulings = [each for line in self._lines.values() for each in self._advance(line)]
        for tell, permit in rulings:
            tell(permit)

    def _landed(self, line: _Line, request: _Request, done: RequestDone) -> None:
        now = self._clock()
        outcome = "failed" if done.distress else "refused" if done.refused else "answered"
        self._metrics.backend_request(line.backend.name, outcome, now - request.sent_at)
        if done.reply is not None and len(done.reply) <= _MOST_SHARED_BYTES:
            line.replies.pop(request.ask.digest, None)
            line.replies[request.ask.digest] = request.sent_at, done.reply
        if not done.distress:
            line.strikes, line.rest, line.resting_until = 0, 0, 0
            return
        line.strikes, line.distress = line.strikes + 1, done.distress
        # Those that were under way when the breaker opened must not lengthen its rest.
        if line.strikes >= _STRIKES and request.sent_at >= line.resting_until:
            line.rest = min(max(2 * line.rest, _FIRST_REST_SECONDS), _LONGEST_REST_SECONDS)
            line.resting_until = now + line.rest

    def _advance(self, line: _Line) -> list[tuple[Tell, Permit]]:
        now, backend = self._clock(), line.backend
        for key, request in list(line.flying.items()):
            if now - request.sent_at > _ABANDONED_AFTER * backend.timeout_seconds:
                self._landed(line, line.flying.pop(key), RequestDone(key[1], distress="never finished its reply"))
        rulings = []
        for key, request in list(line.waiting.items()):
            if permit := self._rule(line, key, request, now):
                rulings.append((line.waiting.pop(key).tell, permit))
        size = sum(len(reply) for _, reply in line.replies.values())
        for digest, (asked_at, reply) in list(line.replies.items()):
            if size > _MOST_SHARED_BYTES or now - asked_at > SHARED_SECONDS:
                size -= len(reply)
                del line.replies[digest]
        self._metrics.level("backend_in_flight", len(line.flying), backend=backend.name)
        self._metrics.level("backend_breaker_open", now < line.resting_until, backend=backend.name)
        return rulings

    def _rule(self, line: _Line, key: _Id, request: _Request, now: float) -> Permit | None:
        ask, name = request.ask, line.backend.name
        if (kept := line.replies.get(ask.digest)) and kept[0] >= ask.not_before:
            self._metrics.backend_request(name, "shared")
            return Permit(ask.ticket, reply=kept[1])
        if now < line.resting_until:
            self._metrics.backend_request(name, "spared")
            return Permit(ask.ticket, refusal=f"{line.distress}; after {_STRIKES} failures in a row, it was left alone")
        coming = any(each.ask.digest == ask.digest and each.sent_at >= ask.not_before for each in line.flying.values())
        # After a rest, one request tries it, and the others wait to see.
        if coming or len(line.flying) >= (1 if line.rest else line.backend.most):
            return None
        request.sent_at, line.flying[key] = now, request
        return Permit(ask.ticket)
