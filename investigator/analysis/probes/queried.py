"""A playbook's probes that need a query: what to ask, and how to read the answer."""

import re
import zlib
from collections.abc import Collection, Sequence

import polars as pl

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.inspections import (
    DatabaseInspection,
    Reachability,
    RedisInspection,
    RedisState,
    TargetInspection,
)
from connectors.core.telemetry.queries import LogQuery
from connectors.core.telemetry.tables import Source, to_nanoseconds
from connectors.prometheus.promql import any_of, quoted
from investigator.analysis.detect.view import TelemetryView
from investigator.analysis.gather.plan import metric_query
from investigator.analysis.gather.provider import Probed
from investigator.analysis.probes.database import read_database
from investigator.analysis.probes.local import LocalProbeRunner
from investigator.analysis.probes.probe import MIN_NEW, ProbeOutcome, ProbeTarget
from investigator.analysis.probes.redis import read_slow_log
from investigator.analysis.probes.store_map import StoreMap
from investigator.domain import wording
from investigator.domain.finding import Finding, FindingType
from investigator.domain.manifest import ProbeCapabilities, ProbeRequest
from investigator.domain.placeholders import fill
from investigator.domain.playbook_probes import (
    ConnectionsRule,
    DatabaseRule,
    LogSearchRule,
    PromqlRule,
    Rule,
    SlowCommandsRule,
    TargetRule,
)
from investigator.domain.probe_result import ProbeResult

_EXACT_SERVICE = re.compile(r'(?<!!)=~?\s*"\$(?:service|\{service\})"')
_LINES = 100
_MORE_LINES = 5  # Times the earlier rate.
_SLOW_CONNECT_SECONDS = 0.5  # No distance on Earth takes so long. A lost packet does.
_DATABASE_CHECKS = {
    "lock_waits": "locks",
    "long_transactions": "transactions",
    "connections": "connections",
    "query_plan": "plan",
}


def name_of(rule: Rule) -> str:
    if isinstance(rule, TargetRule):
        return f"{rule.probe.upper()} check"
    return "PromQL" if isinstance(rule, PromqlRule) else rule.probe.replace("_", " ")


def request_for(
    rule: Rule,
    target: ProbeTarget,
    runner: LocalProbeRunner,
    capabilities: ProbeCapabilities,
    askable: Collection[Source],
    stores: StoreMap,
) -> ProbeRequest | None:
    """None where the rule needs no query, or nothing is set up that could answer it."""
    service = target.service
    request = ProbeRequest(name=name_of(rule), subject=service)
    if isinstance(rule, PromqlRule) and capabilities.promql:
        names = {"service": service.name, "namespace": service.namespace, "cluster": service.cluster}
        template = _under_any_name(rule.query, capabilities.names_of(service))
        expression = fill(template, {name: value or "\0" for name, value in names.items()}, _in_promql)
        query = metric_query(target.problem, rule.title, [service], target.problem.window)
        queries = (query.model_copy(update={"expression": expression}),)
        return request.model_copy(update={"queries": queries, "variant": _digest(rule.title, expression)})
    if isinstance(rule, LogSearchRule) and "logs" in askable:
        return log_search(rule, target)
    if isinstance(rule, TargetRule):
        for name in _spellings(service, capabilities):
            if rule.probe in capabilities.targets.get(name, ()):
                return request.model_copy(update={"inspection": TargetInspection(target=name, check=rule.probe)})
    if isinstance(rule, SlowCommandsRule) and (store := stores.store_for(service, "redis")):
        return request.model_copy(update={"inspection": RedisInspection(server=store.name)})
    if isinstance(rule, DatabaseRule) and (store := stores.store_for(service, "postgres")):
        statement = runner.slow_statement if rule.probe == "query_plan" else None
        if rule.probe == "query_plan" and not (statement or "").lstrip().upper().startswith(("SELECT ", "WITH ")):
            return None  # A role that may only read may not see the plan of a write.
        # Waits that come and go are worth seconds of sampling only where statements are known to be slow.
        is_quick = rule.probe == "lock_waits" and not runner.slow_statement
        check = _DATABASE_CHECKS[rule.probe]
        asked = {"database": store.name, "check": check, "statement": statement, "is_quick": is_quick}
        return request.model_copy(update={"inspection": DatabaseInspection.model_validate(asked)})
    return None


def log_search(rule: LogSearchRule, target: ProbeTarget) -> ProbeRequest:
    searches = tuple(
        LogQuery(services=(target.service,), window=window, limit=_LINES, phrases=rule.phrases)
        for window in (target.before, target.during)
    )
    return ProbeRequest(name=name_of(rule), subject=target.service, variant=_digest(*rule.phrases), queries=searches)


def read_answer(
    rule: Rule, probed: Probed, target: ProbeTarget, runner: LocalProbeRunner, stores: StoreMap
) -> ProbeResult | None:
    """One that failed, even in part, is a gap and moves no score."""
    record = probed.record
    is_refused = isinstance(rule, ConnectionsRule) and record.inspected and record.inspected.refusal == "full"
    if not record.answered and not is_refused:
        return None
    outcome, observation = None, record.inspected and record.inspected.observation
    if isinstance(rule, PromqlRule):
        outcome = _series(rule, probed.telemetry.metrics, target)
    elif isinstance(rule, LogSearchRule):
        outcome = read_log_search(rule, probed, runner.view)
    elif isinstance(observation, Reachability):
        slow = observation.check == "tcp" and observation.seconds >= _SLOW_CONNECT_SECONDS
        outcome = ProbeOutcome(slow or not observation.healthy, observation.summary)
    elif isinstance(observation, RedisState) and (store := stores.store_for(record.subject, "redis")):
        outcome = read_slow_log(observation, str(stores.identity_of(store)), target.during.seconds)
    elif isinstance(rule, DatabaseRule) and record.inspected:
        outcome = read_database(rule, record.inspected, runner, stores)
    if outcome is None:
        return None
    finding = Finding(
        check=FindingType.PLAYBOOK,
        subject=record.subject,
        strength=float(outcome.found),
        summary=outcome.summary,
        source=record.inspected.inspection.source if record.inspected else record.queries[-1].query.source,
        selection=record.inspected.text if record.inspected else record.name,
        onset=target.during.end,
        variant=rule.of if isinstance(rule, ConnectionsRule) else "",
        detail=outcome.detail,
        probe=record.key,
    )
    return ProbeResult(finding=finding, facts=outcome.facts)


def _under_any_name(query: str, names: Sequence[Identity]) -> str:
    """A playbook's metric may have the service under another name than the report gives it."""
    pattern = quoted(any_of(name.name for name in names)).replace("$", "$$")
    return _EXACT_SERVICE.sub(lambda _: f'=~"{pattern}"', query) if names[1:] else query


def _spellings(service: Identity, capabilities: ProbeCapabilities) -> list[str]:
    return [text for name in capabilities.names_of(service) for text in (str(name), name.name)]


def _series(rule: PromqlRule, metrics: pl.DataFrame, target: ProbeTarget) -> ProbeOutcome | None:
    """No series is no answer: the metric may not exist."""
    value, time = pl.col("value"), pl.col("time")
    levels = metrics.group_by(pl.col("instance").cast(pl.String)).agg(
        usual=value.filter(time <= to_nanoseconds(target.before.end)).median(),
        now=value.filter(time >= to_nanoseconds(target.during.start)).median(),
    )
    rows = levels.drop_nulls("now").sort("now", "instance", descending=rule.below is None).rows()
    if rule.times_usual:
        rows = [row for row in rows if row[1] is not None]

    def is_past(usual: float, now: float) -> bool:
        return (
            (rule.above is None or now > rule.above)
            and (rule.below is None or now < rule.below)
            and (rule.times_usual is None or (now > usual and now >= rule.times_usual * usual))
        )

    if not rows:
        return None
    labels, usual, now = next((row for row in rows if is_past(*row[1:])), rows[0])
    before = "" if usual is None else f", and was {wording.number(usual)} before"
    summary = f"{rule.title} is {wording.number(now)}{f' for {labels}' if labels else ''}{before}"
    return ProbeOutcome(is_past(usual, now), summary, {"value": wording.number(now), "labels": labels})


def read_log_search(rule: LogSearchRule, probed: Probed, view: TelemetryView) -> ProbeOutcome | None:
    before, during = probed.record.queries
    service, phrases = probed.record.subject, " or ".join(f'"{phrase}"' for phrase in rule.phrases[:3])
    rates = [record.rows / max(record.query.window.seconds, 1) for record in (before, during)]
    # A count that was cut off is only a floor: enough to show a rise from nothing, and never that it was calm.
    found = during.rows >= MIN_NEW and not before.capped and (during.capped or rates[1] >= _MORE_LINES * rates[0])
    counts = [f"{'at least ' * record.capped}{wording.counted(record.rows, 'line')}" for record in (during, before)]
    summary = (
        f"{service} logs {counts[0]} with {phrases} in {wording.duration(during.query.window.seconds)} of trouble, "
        f"and {counts[1]} in {wording.duration(before.query.window.seconds)} before"
    )
    if not found:
        calm = during.rows < MIN_NEW or rates[1] < _MORE_LINES * rates[0]
        return ProbeOutcome(False, summary) if calm and not during.capped else None
    lines = view.beside(probed.telemetry).lines
    line = lines.quote(len(lines) - 1) if len(lines) else ""
    return ProbeOutcome(True, summary, {"line": line}, line)


def _in_promql(value: str) -> str:
    return "" if value == "\0" else quoted(value)


def _digest(*texts: str) -> str:
    return f"{zlib.crc32(repr(texts).encode()):08x}"
