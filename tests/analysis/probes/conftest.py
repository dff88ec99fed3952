"""A shop whose spans can be put in any cluster, namespace and environment."""

import json
from functools import cache

import pytest

from investigator import investigate
from tests.analysis.probes.test_change_places import everywhere
from tests.analysis.probes.test_changes import BROKEN, versions
from tests.support.shop import ONSET, Shop, attributes_of

SHOPS = {
    "broken": Shop([BROKEN], signals=("traces",)),
    "well": Shop(signals=("traces",), seed=2),
    "released": Shop([versions(lambda second, _: second >= ONSET), BROKEN], signals=("traces",), seed=3),
}


@pytest.fixture(scope="module")
def spans(tmp_path_factory):
    @cache
    def resources(shop):
        lines = (SHOPS[shop].write(tmp_path_factory.mktemp(shop)) / "traces.jsonl").read_text().splitlines()
        groups = (json.loads(line)["resourceSpans"][0] for line in lines)
        return [(group["resource"]["attributes"], json.dumps(group["scopeSpans"])) for group in groups]

    def placed(shop, places):
        for attributes, scopes in resources(shop):
            keys = ("k8s.namespace.name", "k8s.cluster.name", "deployment.environment.name")
            named = dict(zip(keys, places[attributes[0]["value"]["stringValue"]], strict=False))
            resource = {"attributes": attributes + attributes_of({key: value for key, value in named.items() if value})}
            yield f'{{"resourceSpans": [{{"resource": {json.dumps(resource)}, "scopeSpans": {scopes}}}]}}\n'

    return placed


@pytest.fixture
def run(spans, tmp_path):
    def investigated(alert, *changes, config=None, **shops):
        folder = tmp_path / "recording"
        folder.mkdir()
        (folder / "alert.json").write_text(json.dumps(alert))
        lines = (line for shop, places in (shops or {"broken": everywhere()}).items() for line in spans(shop, places))
        (folder / "traces.jsonl").write_text("".join(lines))
        (folder / "changes.jsonl").write_text("".join(json.dumps(change) + "\n" for change in changes))
        (tmp_path / "settings.yaml").write_text(json.dumps({"investigation": config or {}}))
        return investigate(folder, config=tmp_path / "settings.yaml")

    return investigated
