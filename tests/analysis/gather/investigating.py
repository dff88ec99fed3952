"""One live investigation of an alert at second 600 of the made-up world."""

from urllib.parse import urlencode

from investigator.domain.alert import Alert
from investigator.domain.settings import Settings
from investigator.engine.api import investigate_alerts
from tests.connectors import world


def investigate(service, expression=None, name="Trouble", **sources):
    """The report and its recording."""
    link = f"/graph?{urlencode({'g0.expr': expression})}" if expression else ""
    labels = {"alertname": name} | ({"service": service} if service else {})
    alert = Alert(labels=labels, starts_at=world.at(600), generator_url=link)
    result = investigate_alerts("test", [alert], Settings(**sources))
    return result.report, result.recording


def gaps(report, source):
    return " | ".join(gap.reason for gap in report.gaps if gap.source == source)
