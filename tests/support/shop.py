"""Made-up telemetry of a small shop, written as a recording, for tests that need exact control.

gateway calls orders (which calls billing and stock) on one route, and search on another. stock has a database,
and billing calls a third party. The fault begins at ONSET, and the alert fires a minute later.
"""

import json
import random
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from pathlib import Path

START = datetime(2026, 3, 1, 12, 0, tzinfo=UTC)
ONSET, ALERT, END = 600, 660, 720
CALLS = {"orders": ["stock", "billing"]}
ROUTES = {"/buy": ["orders"], "/find": ["search"]}
CALLS_CSV = "caller,callee\ngateway,orders\norders,billing\norders,stock\ngateway,search\n"
SERVICES = ("gateway", "orders", "billing", "stock", "search")
STACK = "Traceback (most recent call last):\n  File \"billing/tax.py\", line 7, in rate\nKeyError: 'XK'"


@dataclass
class Behaviour:
    """How one service treats one request."""

    own_seconds: float = 0.004
    network_seconds: float = 0.001
    backend_seconds: float = 0.002  # Its database, or its third party.
    error: str | None = None
    down: bool = False
    status: int = 200
    version: str = ""
    attributes: dict = field(default_factory=dict)  # On its server span.
    statement: str = "SELECT * FROM items WHERE sku = $1"
    backend_until: float = 0  # Its backend call waits until then, as for a lock.
    backend_calls: int = 1
    backend_attributes: dict = field(default_factory=dict)
    attempts: int = 1  # How often it tries a call that fails.
    repeats: int = 1  # How often it makes a call that succeeds.
    lines: list[tuple[str, str]] = field(default_factory=lambda: [("INFO", "request accepted"), ("INFO", "work done")])


_USUAL = Behaviour()
_SHOPS_KEPT = 24
_written = {}  # The latest used comes last.


def at(second: float) -> datetime:
    return START + timedelta(seconds=second)


def alert_body(service="gateway", second=ALERT, name="ServiceIsUnhealthy", **extra):
    labels = {"alertname": name} | ({"service": service} if service else {})
    alert = {"status": "firing", "labels": labels, "startsAt": at(second).isoformat(), **extra}
    return {"version": "4", "groupKey": "{}:{}", "status": "firing", "alerts": [alert]}


@dataclass
class _Fault:
    service: str
    share: float
    start: float
    end: float
    changes: dict

    def __call__(self, name, second, instance, draw):
        return self.changes if name == self.service and self.start <= second < self.end and draw < self.share else {}


def _unchanged(service, signal, second, value):
    return value


def during(service, share=1.0, start=ONSET, end=END, **changes):
    """A fault: the service behaves differently for a share of its requests."""
    return _Fault(service, share, start, end, changes)


@dataclass
class Shop:
    faults: list[Callable] = field(default_factory=list)
    metrics: Callable = _unchanged
    signals: tuple[str, ...] = ("metrics", "traces", "logs")
    step: int = 15
    seconds: int = END
    seed: int = 1
    bursts: tuple[int, ...] = ()  # Seconds in which a dozen more requests come.
    rate: int = 1  # Requests in each second.
    surge: int = 1  # Requests in each second from ONSET on.
    nodes: dict[str, str] = field(default_factory=dict)  # Where services run, if that is known.

    def write(self, folder: Path, alert=None) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "alert.json").write_text(json.dumps(alert or alert_body(), indent=2))
        # Many tests ask for the same shop. One with a test's own function cannot be told from another.
        is_plain = self.metrics is _unchanged and all(isinstance(fault, _Fault) for fault in self.faults)
        key = repr((self, START, CALLS, ROUTES, SERVICES, STACK)) if is_plain else None
        files = _written.pop(key, None) or self._files()
        if key:
            _written[key] = files
            if len(_written) > _SHOPS_KEPT:
                del _written[next(iter(_written))]
        for name, content in files.items():
            (folder / name).write_text(content)
        return folder

    def _files(self):
        self._random = random.Random(self.seed)
        self._spans, self._lines, self._served = {}, {}, {service: [] for service in SERVICES}
        self._waited = {service: [] for service in SERVICES}
        for second in range(self.seconds):
            route = "/buy" if second % 2 else "/find"
            count = self.rate * (self.surge if second >= ONSET else 1) + 12 * (second in self.bursts)
            for number in range(count):
                self._serve(
                    "gateway", route, self._id(128), None, second + (number + self._random.random() / 2) / count
                )
        files = {
            "metrics": ("metrics.csv", self._metrics_csv),
            "traces": ("traces.jsonl", lambda: _otlp(self._spans, "resourceSpans", "scopeSpans", "spans")),
            "logs": ("logs.jsonl", lambda: _otlp(self._lines, "resourceLogs", "scopeLogs", "logRecords")),
        }
        return {name: content() for name, content in map(files.get, self.signals)}

    def _id(self, bits):
        return self._random.getrandbits(bits).to_bytes(bits // 8).hex()

    def _about(self, seconds):
        return seconds * self._random.lognormvariate(0, 0.2)

    def _behaviour(self, service, second):
        instance, draw = f"{service}-{self._random.randrange(3)}", self._random.random()
        changes = {
            name: value for fault in self.faults for name, value in fault(service, second, instance, draw).items()
        }
        return instance, Behaviour(**changes) if changes else _USUAL

    def _serve(self, service, route, trace, parent, start, chosen=None):
        """Returns when the request ended, and its status."""
        instance, how = chosen or self._behaviour(service, start)
        origin, span, now = (service, instance, how.version), self._id(64), start + self._about(how.own_seconds)
        status, lines = (500 if how.error else how.status), list(how.lines)
        for callee in (ROUTES[route] if service == "gateway" else CALLS.get(service, [])) if status == 200 else []:
            for attempt in range(1, max(how.attempts, how.repeats) + 1):
                now, answer = self._call(origin, callee, trace, span, now)
                if attempt >= (how.repeats if answer == 200 else how.attempts):
                    break
            if answer != 200:
                reason = "connection refused" if answer == 503 else f"status {answer}"
                status = answer if answer < 500 else 502
                lines = [*lines[:1], ("ERROR", f"call to {callee} failed: {reason}")]
                break
        backends = {
            "stock": (
                f"{how.statement.split()[0]} items",
                {"db.system.name": "postgresql", "db.query.text": how.statement},
            ),
            "billing": ("POST", {"server.address": "pay.example"}),
        }
        for _ in range(how.backend_calls if service in backends else 0):
            name, backend = backends[service]
            end = max(now, how.backend_until) + self._about(how.backend_seconds)
            self._span(origin, trace, self._id(64), span, name, 3, now, end, backend | how.backend_attributes)
            now = end
        if how.error:
            lines = [*lines[:1], ("ERROR", f"unhandled {how.error}")]
        attributes = {"http.response.status_code": status, **how.attributes}
        self._span(origin, trace, span, parent, f"POST {route}", 2, start, now, attributes, status >= 500, how.error)
        for index, (level, text) in enumerate(lines):
            order = self._random.randrange(10**6)
            if "logs" in self.signals:
                self._lines.setdefault(origin, []).append(
                    f'{{"timeUnixNano": "{_nanoseconds(start + index / 1e4)}", "severityText": {_quoted(level)}, '
                    f'"traceId": "{trace}", "spanId": "{span}", '
                    f'"body": {{"stringValue": {json.dumps(f"{text} (order {order})")}}}}}'
                )
        self._served[service].append((start, now - start, status >= 500))
        return now, status

    def _call(self, origin, callee, trace, parent, start):
        span, (instance, how) = self._id(64), self._behaviour(callee, start)
        attributes = {"server.address": f"10.0.0.{SERVICES.index(callee)}", "server.port": 80}
        if how.down:
            self._span(
                origin, trace, span, parent, "POST", 3, start, start + 0.001, attributes, True, "ConnectionRefusedError"
            )
            return start + 0.001, 503
        one_way = self._about(how.network_seconds) / 2
        end, status = self._serve(callee, f"/{callee}", trace, span, start + one_way, (instance, how))
        attributes["http.response.status_code"] = status
        self._waited[origin[0]].append((start, end + one_way - start))
        self._span(origin, trace, span, parent, "POST", 3, start, end + one_way, attributes, status >= 400)
        return end + one_way, status

    def _span(self, origin, trace, span, parent, name, kind, start, end, attributes, failed=False, error=None):
        if "traces" not in self.signals:
            return
        # As text, which is several times quicker than a dict that is then encoded. Hundreds of tests write a shop.
        self._spans.setdefault(origin, []).append(
            f'{{"traceId": "{trace}", "spanId": "{span}", "parentSpanId": "{parent or ""}", '
            f'"name": {_quoted(name)}, "kind": {kind}, '
            f'"startTimeUnixNano": "{_nanoseconds(start)}", "endTimeUnixNano": "{_nanoseconds(end)}", '
            f'"attributes": [{", ".join([_attribute(*item) for item in attributes.items()])}], '
            f'"status": {{"code": {2 if failed else 0}}}{_exception_events(error) if error else ""}}}'
        )

    def _metrics_csv(self):
        rows = ["time,service,instance,signal,value" + (",node" if self.nodes else "")]
        for service in self._served:
            served, waited = sorted(self._served[service]), sorted(self._waited[service])
            for second in range(self.step, self.seconds + 1, self.step):
                seen = _between(served, second - max(self.step, 10), second)
                values = {"cpu_utilization": self._about(0.2), "memory_bytes": 2e8 + self._about(1e7), "restarts": 0}
                values["request_rate"] = 10 * len(seen) / max(self.step, 10)
                if seen:
                    values["latency_mean"] = sum(item[1] for item in seen) / len(seen)
                    values["error_ratio"] = sum(item[2] for item in seen) / len(seen)
                if waits := sorted(took for _, took in _between(waited, second - max(self.step, 10), second)):
                    values["client_latency_p90"] = waits[len(waits) * 9 // 10]
                for signal, value in values.items():
                    if (shown := self.metrics(service, signal, second, value)) is not None:
                        rows.append(
                            f"{at(second).isoformat()},{service},,{signal},{shown}"
                            + (f",{self.nodes[service]}" if self.nodes else "")
                        )
        return "\n".join(rows) + "\n"


def top(report):
    return (report.verdict, report.causes[0].service, report.causes[0].kind) if report.causes else (report.verdict,)


def raised(service, signal, level, start=ONSET, end=END + 1):
    """A metric that holds another level for a while."""
    return lambda name, series_signal, second, value: (
        level if (name, series_signal) == (service, signal) and start < second < end else value
    )


def _between(rows, start, end):
    return rows[bisect_left(rows, (start,)) : bisect_left(rows, (end,))]


def _nanoseconds(second):
    return _epoch_nanoseconds(START) + round(second * 1e9)


@cache
def _epoch_nanoseconds(moment):
    return round(moment.timestamp()) * 10**9


_quoted = lru_cache(json.dumps)


@lru_cache(typed=True)
def _attribute(key, value):
    return json.dumps(attributes_of({key: value})[0])


@lru_cache
def _exception_events(error):
    exception = {"exception.type": error, "exception.message": "'XK'", "exception.stacktrace": STACK}
    return f', "events": {json.dumps([{"name": "exception", "attributes": attributes_of(exception)}])}'


def attributes_of(values):
    return [
        {"key": key, "value": {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}}
        for key, value in values.items()
    ]


def _otlp(items, resources, scopes, members):
    lines = []
    for (service, instance, version), records in items.items():
        names = {"service.name": service, "service.instance.id": instance}
        resource = {"attributes": attributes_of(names | ({"service.version": version} if version else {}))}
        before, _, after = json.dumps({resources: [{"resource": resource, scopes: [{members: []}]}]}).rpartition("[]")
        lines.append(f"{before}[{', '.join(records)}]{after}")
    return "\n".join(lines) + "\n"
