"""An incident's page."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from investigator.domain.case import Case
from investigator.domain.links import Links
from investigator.domain.report import ProbeStep, Report
from investigator.render import enrichment
from investigator.render.html import diagram, plots
from investigator.render.html.render import render
from investigator.render.timeline import timeline_of

_MOST_ALERTS = 50


@dataclass(frozen=True)
class PageContext:
    """What the page needs of the service and the visitor. A saved file has none."""

    root: str  # The way up to the list. Links are relative, so they hold behind any proxy.
    form_key: str
    name: str = ""
    signed_in: bool = False
    may_change: bool = True  # A reader is shown no form that would be refused.
    has_approver: bool = False  # Whether any token can decide a rollback.
    stamp: str = ""
    form: str = ""  # The one that was just sent.
    notice: str = ""
    error: str = ""
    typed: Mapping[str, str] = field(default_factory=dict)  # What a refused form held.


def incident_page(case: Case, visit: PageContext | None = None) -> str:
    report = case.report
    probes: dict[str | None, list[ProbeStep]] = defaultdict(list)
    for step in report.probes if report else ():
        probes[step.hypothesis].append(step)
    drawn = plots.plots_of(case)
    return render(
        "incident.html",
        case=case,
        report=report,
        exhibits=case.exhibits,
        visit=visit,
        known={each.id for each in report.evidence} if report else set(),
        leading=_leading(report) | _of_the_model(report) if report else set(),
        plots={each.chart.evidence: each for each in drawn},
        overview=[each for each in drawn if each.chart.evidence is None],
        diagram=diagram.diagram_of(case.exhibits.map),
        sizes={"width": diagram.WIDTH, "box": (diagram.BOX_WIDTH, diagram.BOX_HEIGHT), "plot": plots.PLOT_HEIGHT},
        probes=probes,
        timeline=timeline_of(case),
        alerts=sorted(case.alerts, key=lambda each: each.status != "firing")[:_MOST_ALERTS],
        runbook_link=Links(visit.root if visit else None).runbook(case.runbook) if case.runbook else None,
    )


def _of_the_model(report: Report) -> set[str]:
    return {id for each in enrichment.notes_of(report.model) for id in each.evidence} if report.model else set()


def _leading(report: Report) -> set[str]:
    """The evidence that shows without being asked for. With no lead, that is all of it."""
    if report.verdict == "no_anomaly" and (
        clearing := {id for each in report.hypotheses for id in each.evidence_against}
    ):
        return clearing
    if report.lead is None:
        return {each.id for each in report.evidence}
    return {*report.lead.evidence, *(each for link in report.chain for each in link.evidence)}
