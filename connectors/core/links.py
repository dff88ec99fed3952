"""Links into Grafana's Explore page."""

import json
import re
from collections.abc import Mapping
from urllib.parse import quote, unquote, urlencode

from connectors.core.http import HttpSettings
from connectors.core.queries import Window

_PROXY = re.compile(r"(?P<grafana>.+?)/api/datasources/(?:proxy/)?uid/(?P<uid>[^/]+)(?:/.*)?")


def grafana_link(settings: HttpSettings, plugin: str, query: Mapping[str, object], window: Window) -> str | None:
    """None unless Grafana's data source is known, from the settings or from a URL that goes through its proxy."""
    proxy = _PROXY.fullmatch(settings.base_url)
    uid = settings.grafana_datasource or (unquote(proxy["uid"]) if proxy else None)
    if uid is None:
        return None
    start, end = (round(time.timestamp() * 1000) for time in (window.start, window.end))
    pane = {
        "datasource": uid,
        "queries": [{"refId": "A", "datasource": {"type": plugin, "uid": uid}, **query}],
        "range": {"from": str(min(start, end - 1000)), "to": str(end)},
    }
    parameters = {"schemaVersion": "1", "panes": json.dumps({"a": pane}, separators=(",", ":"))}
    if settings.grafana_org:
        parameters["orgId"] = str(settings.grafana_org)
    base = proxy["grafana"] if proxy and not settings.link_url else settings.page_url
    return f"{base}/explore?{urlencode(parameters, quote_via=quote)}"
