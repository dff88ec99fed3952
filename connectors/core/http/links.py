"""Links into Grafana's Explore page."""

import json
from collections.abc import Mapping
from urllib.parse import quote, urlencode

from connectors.core.http.settings import HttpSettings
from connectors.core.telemetry.queries import Window


def grafana_link(settings: HttpSettings, plugin: str, query: Mapping[str, object], window: Window) -> str | None:
    """None unless Grafana's data source is known."""
    if settings.grafana is None:
        return None
    base, uid = settings.grafana
    start, end = (round(time.timestamp() * 1000) for time in (window.start, window.end))
    pane = {
        "datasource": uid,
        "queries": [{"refId": "A", "datasource": {"type": plugin, "uid": uid}, **query}],
        "range": {"from": str(min(start, end - 1000)), "to": str(end)},
    }
    parameters = {"schemaVersion": "1", "panes": json.dumps({"a": pane}, separators=(",", ":"))}
    if settings.grafana_org:
        parameters["orgId"] = str(settings.grafana_org)
    return f"{base}/explore?{urlencode(parameters, quote_via=quote)}"
