"""The report on rules that Grafana could not evaluate. Their labels may name a service that is healthy."""

from collections.abc import Sequence

from investigator.domain import wording
from investigator.domain.alert import NO_DATA, Alert, in_focus
from investigator.domain.report import Action, Gap, Report, Summary

_MOST_GAPS = 20


def monitoring_report(name: str, alerts: Sequence[Alert]) -> Report:
    focus = in_focus(alerts)
    first = focus[0]
    others = f" and {wording.counted(len(focus) - 1, 'more alert')}" if focus[1:] else ""
    rules = wording.listed(list(dict.fromkeys(alert.failed_rule for alert in focus)), 3)
    what = f"Grafana's query failed for {rules}."
    step = "Check the data source, and then the rule's query, in Grafana."
    if all(alert.name == NO_DATA for alert in focus):
        what = f"Grafana's query gave no data for {rules}."
        step += " A service that has stopped gives no data either: try `investigator investigate --service NAME`."
    return Report(
        recording=name,
        verdict="inconclusive",
        title=wording.one_line(first.title, 120) + others,
        fired_at=first.starts_at,
        summary=Summary(
            what=wording.one_line(f"The monitoring. {what}", 700),
            since=f"{first.starts_at:%Y-%m-%d %H:%M:%S} UTC.",
            affected="Alerting: a rule cannot fire while it is in this state.",
            confidence="Inconclusive: this says nothing of any service, so none was investigated.",
            next_step=step,
        ),
        causes=[],
        chain=[],
        hypotheses=[],
        evidence=[],
        probes=[],
        actions=[Action(type="check", description=step)],
        gaps=list(dict.fromkeys(map(_gap, focus)))[:_MOST_GAPS],
    )


def _gap(alert: Alert) -> Gap:
    source = f", on the data source {uid}" if (uid := alert.labels.get("datasource_uid")) else ""
    cause = "no data" if alert.name == NO_DATA else alert.annotations.get("Error") or "its query failed"
    return Gap(source="alert", reason=wording.one_line(f"{alert.failed_rule}{source}: {cause}", 300))
