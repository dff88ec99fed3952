"""One look at an incident, from its stored alerts to its stored report. This runs in a worker process."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from investigator.analysis.gather.recording import Recording
from investigator.domain.alert import Alert, ended_at
from investigator.domain.guidance import Guidance, Hints
from investigator.domain.impact_graph import ImpactGraph
from investigator.domain.report import Report
from investigator.engine.api import carry_on, investigate_alerts
from investigator.incidents.history.learning import adjustments_for
from investigator.incidents.history.runbook_fit import runbook_for
from investigator.incidents.intake.regrouping import RegroupingPlan, plan_for, regroup
from investigator.incidents.notify.writer import OutboxWriter
from investigator.infra.db import incidents, revisions, schedule
from investigator.infra.db.changes import PostedChanges
from investigator.infra.db.database import OUTAGES, Database
from investigator.infra.observability.stats import InvestigationStats
from investigator.infra.observability.traces import InvestigationTrace
from investigator.server.jobs.earlier import earlier_look
from investigator.server.jobs.models import InvestigationJob

_log = logging.getLogger(__name__)

# A look with no answer is repeated while the alert is this young: telemetry may be late, or a source back.
_MAY_BE_LATE, _MAY_COME_BACK = timedelta(minutes=5), timedelta(minutes=30)
_FIRST_RECHECK, _RECHECK_FACTOR = timedelta(minutes=1), 4
_MOST_SPLITS = 2  # In one look, which starts over after each.


@dataclass(frozen=True)
class _InvestigationResult:
    report: Report
    recording: Recording
    impact_graph: ImpactGraph | None


def take_look(look: InvestigationJob, trace: InvestigationTrace) -> None:
    """Safe to repeat after a crash: nothing leaves until the revision is stored, and that happens once."""
    incident_id, number, settings = look.incident_id, look.number, look.settings
    with closing(Database(settings.database)) as database:
        for splits_left in range(_MOST_SPLITS, -1, -1):
            with database.writing() as connection:
                alerts = incidents.alerts_of(connection, incident_id)
                if not alerts or revisions.has_revision(connection, incident_id, number):
                    return  # Merged into another incident, or done before a crash.
                schedule.start(connection, incident_id, number)
            result = _investigate(look, alerts, database, trace)
            trace.enter("store")
            plan = _plan(database, incident_id, alerts, result.impact_graph)
            if not (plan and plan.leaving and splits_left):
                break
            # That report is of two faults at once, and may name the one that leaves. No one is to see it.
            with database.writing() as connection:
                _regroup(connection, look, plan, trace.stats)
        packed = result.recording.pack()
        for_the_webhook = settings.runbooks if settings.slack and settings.slack.webhook_url else None
        runbook = runbook_for(result.report, alerts, for_the_webhook) if for_the_webhook else None
        with database.writing() as connection:
            if revisions.has_revision(connection, incident_id, number):
                return
            _count(connection, incident_id, result.report, trace.stats)
            revisions.add_revision(connection, incident_id, number, result.report, packed)
            if revisions.latest_report(connection, incident_id) != number:
                return
            if plan and not plan.leaving:
                _regroup(connection, look, plan, trace.stats)
            notices = OutboxWriter(connection, settings)
            notices.reported(incident_id, result.report, runbook)
            if not look.stand_in and (wait := _until_recheck(result, notices.now)):
                schedule.recheck(connection, incident_id, notices.now + wait)


def _investigate(
    look: InvestigationJob, alerts: Sequence[Alert], database: Database, trace: InvestigationTrace
) -> _InvestigationResult:
    """After a resolution, what was seen while the alerts fired stands, unless a fresh look knows more."""
    with database.reading() as connection:
        requests = revisions.requests_of(connection, look.incident_id)
        leanings = adjustments_for(connection, look.incident_id, alerts, datetime.now(UTC))
        guidance = Guidance(hints=requests[-1].hints if requests else Hints(), leanings=tuple(leanings))
        is_closing = ended_at(alerts) and not look.stand_in and not all(each.is_monitoring_fault for each in alerts)
        earlier = earlier_look(connection, look, requests) if is_closing else None
    name = f"/api/incidents/{look.incident_id}/recording?revision={look.number}"
    results: list[_InvestigationResult] = []
    impact_graphs: list[ImpactGraph] = []

    def keep(report: Report, recording: Recording) -> None:
        results.append(_InvestigationResult(report, recording, impact_graphs.pop() if impact_graphs else None))

    posted, settings = PostedChanges(database), look.settings
    is_outdated = earlier is None or earlier.missed_something(alerts, requests, posted)
    if earlier is None or is_outdated or earlier.report.verdict != "root_cause":
        fresh = investigate_alerts(
            *(name, alerts, settings, keep, look.stand_in, trace.enter, posted),
            guidance=guidance,
            illustrated=True,
            on_impact_graph=impact_graphs.append if any(each.status == "firing" for each in alerts) else None,
        )
        if earlier is None or (is_outdated and fresh.verdict == "root_cause") or earlier.knows_less_than(fresh):
            return results[-1]
    carry_on(name, alerts, earlier.recording, settings, keep, posted, trace.enter)
    return results[-1]


def _plan(
    database: Database, incident_id: str, alerts: Sequence[Alert], impact_graph: ImpactGraph | None
) -> RegroupingPlan | None:
    try:
        with database.reading() as connection:
            return plan_for(connection, incident_id, alerts, impact_graph) if impact_graph else None
    except OUTAGES:
        raise
    except Exception:  # It must not cost the report.
        _log.exception("Incident %s: its alerts could not be regrouped", incident_id)
        return None


def _count(connection: sa.Connection, incident_id: str, report: Report, stats: InvestigationStats) -> None:
    stats.verdict, stats.gaps = report.verdict, sorted({each.source for each in report.gaps})
    is_first = revisions.latest_report(connection, incident_id) is None and not incidents.is_merged(
        connection, incident_id
    )
    if is_first and (heard := revisions.heard_at(connection, incident_id)):
        stats.seconds_to_report = max(0, (datetime.now(UTC) - heard).total_seconds())


def _regroup(
    connection: sa.Connection, look: InvestigationJob, plan: RegroupingPlan, stats: InvestigationStats
) -> None:
    notices, rules = OutboxWriter(connection, look.settings), look.settings.alerts
    done = regroup(connection, look.incident_id, plan, lambda alert: rules.urgency(alert.labels), notices.now)
    notices.alerts_changed(done)
    stats.merged, stats.split = stats.merged + len(done.merged), stats.split + len(done.opened)


def _until_recheck(result: _InvestigationResult, now: datetime) -> timedelta | None:
    manifest, age = result.recording.manifest, now - result.report.fired_at
    firing = any(each.status == "firing" for each in result.recording.alerts)
    if result.report.verdict == "root_cause" or not firing or not (manifest and manifest.queries):
        return None
    young = _MAY_COME_BACK if any(each.status == "failed" for each in manifest.queries) else _MAY_BE_LATE
    return max(_FIRST_RECHECK, _RECHECK_FACTOR * age) if -_FIRST_RECHECK < age < young else None
