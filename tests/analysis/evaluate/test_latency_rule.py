import json

import pytest

from investigator.domain.settings import Settings
from investigator.engine.api import examine_recording
from tests.support.shop import Shop, alert_body, at, during


def blamed(recording, *without):
    details = examine_recording(str(recording), Settings(), without=without).details()
    return details.latency_rule and details.latency_rule.name, details.visibility


@pytest.fixture
def chain(tmp_path):
    """Latency rises 12-fold in the caller, 10-fold in its callee, and not at all in that one's callee."""
    rows = [
        f"{at(second).isoformat()},{service},,latency_p90,{0.01 * (rise if second > 600 else 1)}\n"
        for service, rise in {"gateway": 12, "orders": 10, "stock": 1}.items()
        for second in range(0, 720, 15)
    ]
    (tmp_path / "metrics.csv").write_text("time,service,instance,signal,value\n" + "".join(rows))
    (tmp_path / "calls.csv").write_text("caller,callee\ngateway,orders\norders,stock\n")
    (tmp_path / "alert.json").write_text(json.dumps(alert_body()))
    return tmp_path


def test_it_blames_where_the_rise_stops_being_passed_on(chain):
    assert blamed(chain) == ("orders", "graph")


def test_with_no_graph_it_blames_the_largest_rise(chain):
    assert blamed(chain, "calls") == ("gateway", "metrics")


def test_with_no_latency_it_blames_no_one(chain):
    assert blamed(chain, "metrics") == (None, "graph")


def test_spans_give_it_both_latency_and_the_graph(tmp_path):
    recording = Shop([during("billing", own_seconds=0.5)], signals=("traces",)).write(tmp_path)
    assert blamed(recording, "calls") == ("billing", "traces")
