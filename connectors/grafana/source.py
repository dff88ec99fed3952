"""Grafana's API as a source of the rules behind its alerts."""

from connectors.core.http.settings import HttpSettings
from connectors.core.source import SourceType

GRAFANA_API = SourceType(
    name="grafana_api",
    about="Alert rules, from Grafana",
    settings=HttpSettings,
    signals=("rules",),
    shows_the_present=True,
    url_advice="It is the address of Grafana's home page.",
)
