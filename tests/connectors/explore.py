import json
from urllib.parse import parse_qs, urlsplit

from tests.connectors import world

GRAFANA = {"link_url": "https://grafana.example", "grafana_datasource": "ds"}


def explored(link, plugin, start=0, end=600):
    """The query that a link to Grafana opens, once its data source and its range are checked."""
    assert link.startswith("https://grafana.example/explore?")
    (pane,) = json.loads(parse_qs(urlsplit(link).query)["panes"][0]).values()
    assert pane["range"] == {"from": f"{world.EPOCH + start}000", "to": f"{world.EPOCH + end}000"}
    (query,) = pane["queries"]
    assert (query.pop("refId"), query.pop("datasource")) == ("A", {"type": plugin, "uid": "ds"})
    return query
