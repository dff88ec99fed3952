"""Writes incidents as recordings, and seeds as a labelled set."""

import csv
import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple
from urllib.parse import urlencode

from tests.simulator import otlp
from tests.simulator.alerts import Rule
from tests.simulator.incident import WARM_UP, Incident, simulate
from tests.simulator.monitoring import Monitoring
from tests.simulator.system import System
from tests.simulator.words import CHANGE_DESCRIPTIONS

_FIRST_EPOCH = int(datetime(2026, 1, 1, tzinfo=UTC).timestamp())


class Label(NamedTuple):
    recording: str
    service: str
    kind: str
    rollback: str
    fault: str
    visible: str


def write_set(seeds: Iterable[int], folder: Path) -> list[Label]:
    """On all cores."""
    folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor() as pool:
        labels = list(pool.map(partial(write_seed, folder=folder), seeds))
    write_labels(labels, folder)
    return labels


def write_labels(labels: Iterable[Label], folder: Path) -> None:
    with (folder / "labels.csv").open("w") as file:
        csv.writer(file, lineterminator="\n").writerows([Label._fields, *labels])


def write_seed(seed: int, folder: Path) -> Label:
    incident, name = simulate(seed), f"seed-{seed:06}"
    write_recording(incident, folder / name)
    plan, fault = incident.plan, incident.plan.fault
    cause, kind = (fault.cause(plan.system), fault.kind) if fault else ("", "")
    return Label(name, cause, kind, "yes" if fault and fault.change else "no", plan.name, plan.monitoring.visible)


def write_recording(incident: Incident, folder: Path) -> None:
    system, monitoring, telemetry = incident.plan.system, incident.plan.monitoring, incident.world.telemetry
    random = Random(f"{incident.plan.seed}/recording")
    epoch = _FIRST_EPOCH + random.randrange(300 * 86400)
    files = {
        "alert.json": json.dumps(_webhook(incident, epoch), indent=2).encode(),
        "metrics.csv": "".join(_metric_rows(incident, epoch)).encode(),
        "changes.jsonl": "".join(_change_lines(incident, epoch, random)).encode(),
    }
    if monitoring.visible == "traces":
        spans = (span for span in telemetry.spans if span.start >= WARM_UP)
        files["traces.jsonl"] = b"".join(otlp.trace_lines(system, spans, epoch))
    elif monitoring.visible != "metrics":
        files["calls.csv"] = "".join(f"{a},{b}\n" for a, b in [("caller", "callee"), *sorted(_edges(system))]).encode()
    if monitoring.has_logs:
        lines = (line for line in telemetry.lines if line.time >= WARM_UP)
        files["logs.jsonl"] = b"".join(otlp.log_lines(lines, epoch, with_trace_ids=monitoring.visible == "traces"))
    folder.mkdir()
    for name, content in files.items():
        if content:
            (folder / name).write_bytes(content)


def _rfc3339(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _metric_rows(incident: Incident, epoch: int) -> Iterator[str]:
    yield "time,service,instance,signal,value\n"
    for time, service, instance, values in incident.scraper.samples:
        if time >= WARM_UP:
            series = f"{epoch + time:.0f},{service},{instance}"
            yield "".join([f"{series},{signal},{value:.5g}\n" for signal, value in values.items()])


def _edges(system: System) -> set[tuple[str, str]]:
    edges = {(queue.consumer, queue.owner) for queue in system.queues.values() if queue.owner != queue.consumer}
    for service in system.services.values():
        for call in service.calls:
            if call.target in system.queues:
                edges.add((service.name, system.queues[call.target].owner))
            elif call.target not in system.stores or len(system.callers(call.target)) > 1:
                edges.add((service.name, call.target))
    return edges


def _change_lines(incident: Incident, epoch: int, random: Random) -> Iterator[str]:
    for change in incident.world.telemetry.changes:
        record = {"time": _rfc3339(epoch + change.time), "service": change.service, "type": change.type}
        if change.type == "deploy":
            if not incident.plan.monitoring.posts_deploys:
                continue
            record |= {"version": change.version, "previous_version": change.previous_version}
            if description := random.choice(CHANGE_DESCRIPTIONS):
                record["description"] = description
        yield json.dumps(record) + "\n"


def _webhook(incident: Incident, epoch: int) -> dict[str, Any]:
    alert, rule = incident.alert, incident.alert.rule
    name, what = {
        "error_ratio": ("HighErrorRate", "The error ratio"),
        "queued_messages": ("QueueBacklog", f"The length of the queue {rule.queue}"),
    }.get(rule.signal, ("HighLatency", f"The {rule.signal.removeprefix('latency_')} latency"))
    labels = {"alertname": name, "service": rule.service, "severity": "critical"}
    query = urlencode({"g0.expr": f"{_expression(rule, incident.plan.monitoring)} > {rule.threshold:g}", "g0.tab": 1})
    firing = {
        "status": "firing",
        "labels": labels | ({"queue": rule.queue} if rule.queue else {}),
        "annotations": {
            "summary": f"{what} of {rule.service} is high",
            "description": f"{what} is {alert.value:.3g}, and has been above {rule.threshold:g} for {rule.hold}s.",
        },
        "startsAt": _rfc3339(epoch + alert.time),
        "endsAt": "0001-01-01T00:00:00Z",
        "generatorURL": f"http://prometheus.example/graph?{query}",
    }
    group = f'{{}}:{{alertname="{name}"}}'
    return {"version": "4", "groupKey": group, "status": "firing", "receiver": "on-call", "alerts": [firing]}


def _expression(rule: Rule, monitoring: Monitoring) -> str:
    def rate(suffix: str, matcher: str = "") -> str:
        selector = f'http_server_request_duration_seconds{suffix}{{service="{rule.service}"{matcher}}}'
        return f"rate({selector}[{monitoring.window}s])"

    if rule.signal == "queued_messages":
        return f'rabbitmq_queue_messages_ready{{queue="{rule.queue}"}}'
    if rule.signal == "error_ratio":
        failed = rate("_count", ',http_response_status_code=~"5.."')
        return f"sum({failed}) / sum({rate('_count')})"
    if rule.signal == "latency_mean":
        return f"sum({rate('_sum')}) / sum({rate('_count')})"
    histogram = f"sum by (le) ({rate('_bucket')})" if monitoring.buckets else f"sum({rate('')})"  # Else a native one.
    return f"histogram_quantile({int(rule.signal.removeprefix('latency_p')) / 100}, {histogram})"
