import json
from urllib.parse import parse_qs, urlsplit

import pytest

from connectors.core.http.links import grafana_link
from connectors.core.http.settings import HttpSettings
from tests.connectors import world
from tests.connectors.explore import GRAFANA, explored

SOURCE = "http://loki.example"
PROXY = "https://ann:secret@inner.example/grafana/api/datasources/proxy/uid/a%20b"


def link(query=None, end=600, **settings):
    return grafana_link(HttpSettings(**{"url": SOURCE, **settings}), "loki", query or {}, world.window(0, end))


@pytest.mark.parametrize(
    "settings", [{}, {"link_url": "https://ui.example"}, {"url": f"{SOURCE}/api/datasources/proxy/7"}]
)
def test_there_is_no_link_without_a_data_source(settings):
    assert link(**settings) is None


@pytest.mark.parametrize(
    ("settings", "page", "uid"),
    [
        ({"url": PROXY}, "https://inner.example/grafana/explore", "a b"),
        ({"url": f"{PROXY}/prefix/"}, "https://inner.example/grafana/explore", "a b"),
        ({"url": f"{SOURCE}/api/datasources/uid/x/resources"}, f"{SOURCE}/explore", "x"),
        ({"url": PROXY, "link_url": "https://outer.example/"}, "https://outer.example/explore", "a b"),
        ({"url": PROXY, **GRAFANA}, "https://grafana.example/explore", "ds"),
    ],
)
def test_grafana_is_found_in_the_settings_or_in_a_proxys_url(settings, page, uid):
    base, _, parameters = link(**settings).partition("?")
    (pane,) = json.loads(parse_qs(parameters)["panes"][0]).values()
    assert (base, pane["datasource"]) == (page, uid)


@pytest.mark.parametrize("text", [*world.ODD_NAMES, "a + b <c> |d\n"])
def test_any_query_arrives_whole_in_a_link_that_markup_cannot_break(text):
    made = link({"expr": text}, **GRAFANA)
    assert explored(made, "loki") == {"expr": text}
    assert made.isascii()
    assert not set(made) & set(' "<>|()\n')


def test_an_instant_becomes_a_range_and_the_organisation_is_named():
    made = link(end=0, grafana_org=3, **GRAFANA)
    assert explored(made, "loki", start=-1, end=0) == {}
    assert parse_qs(urlsplit(made).query)["orgId"] == ["3"]
