"""A model's probe on real Prometheus, of a metric that no convention or playbook names."""

import numpy as np
import pytest

from investigator import investigate as replay
from investigator.analysis.gather.recording import unpack
from investigator.cli.model import command_model
from investigator.domain.settings import Settings
from investigator.engine.live_enrichment import enrich
from tests.servers.remote_write import Series
from tests.support.dialects import ONSET, SECONDS, STABLE, by_job, history, http, shop
from tests.support.model import FakeModel, proposes


@pytest.fixture(scope="module")
def incident(eras):
    def counter(namespace, before, during):
        labels = {"job": "payment", "namespace": namespace}
        return Series("signing_key_reloads_total", labels, np.cumsum(np.where(SECONDS > ONSET, during, before) * 30.0))

    steady = Series("signing_queue_depth", {"job": "payment", "namespace": "shop"}, np.full(len(SECONDS), 3.0))
    own = [counter("shop", 0.1, 8), counter("staging", 500, 0), steady]
    era = eras.add([*history(http(*STABLE, origin=by_job), shop()), *own])
    return era, *era.investigate({"service": "gateway", "namespace": "shop"})


@pytest.mark.parametrize(
    ("metric", "result"),
    [
        ("signing_key_reloads_total", "held"),
        ("signing_queue_depth", "failed"),
        ("signing_nothing", "unmeasured"),
        ('up) or vector(1) or count({job=~".+"}', None),
    ],
)
def test_it_is_measured_in_the_services_own_series_and_replays(incident, metric, result, tmp_path):
    era, first, recording = incident
    with FakeModel(
        propose=proposes("payment keeps reloading its signing key", "payment", "metric_rises", metric)
    ) as model:
        settings = Settings(model=model.settings(), prometheus={"url": era.url})
        with command_model(settings, "report") as live:
            report, saved = enrich("test", recording, settings, live, live=True)
    assert (report.causes, report.actions) == (first.causes, first.actions)
    assert [trial.result for trial in report.model.trials] == ([result] if result else [])
    found = [hypothesis for hypothesis in report.hypotheses if hypothesis.by_model]
    shares = [node.confidence / first.causes[0].confidence for node in found]
    assert shares == pytest.approx([0.77] * (result == "held"), abs=0.005)
    for node in found:
        (evidence,) = (item for item in report.evidence if item.id in node.evidence_for)
        assert "rose to 8" in evidence.summary and f"rate({metric}" in evidence.query and evidence.link
    assert "vector(1)" not in str(saved.manifest.probes)
    unpack(saved.pack(), tmp_path / "saved")
    assert replay(tmp_path / "saved").model_copy(update={"recording": "test"}) == report
