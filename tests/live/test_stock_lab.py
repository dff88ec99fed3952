"""One fault, live, in a shop of stock parts. The others replay, and `scripts/bench stock-lab` runs them all."""

import pytest

from investigator.analysis.gather.recording import unpack
from investigator.engine.api import has_abnormal_finding
from tests.lab.relay import Relay
from tests.lab.stock.cases import FAULTS
from tests.lab.stock.lab import StockLab
from tests.servers import run_jaeger
from tests.servers.fixtures import needs_server

CALM_SECONDS = 25


@pytest.fixture
def relay():
    with Relay() as relay:
        yield relay


@pytest.fixture
def lab(opensearch, postgres, relay):
    """By this name, the scheduler runs it right after the first lab, in the same process."""
    with (
        needs_server(),
        run_jaeger() as jaeger,
        StockLab(webhook_url=relay.url, opensearch=opensearch, jaeger=jaeger, postgres=postgres) as lab,
    ):
        yield lab


def test_with_only_the_first_settings_the_true_cause_has_an_abnormal_finding(lab, relay, tmp_path):
    fault = FAULTS["slow-provider"]
    with lab.service(tmp_path, lab.write_settings(tmp_path)) as service:
        lab.wait_until_calm(CALM_SECONDS)
        with relay.investigated(lab, service, fault.switch) as investigated:
            unpack(investigated.recording, tmp_path / "recording")
    assert has_abnormal_finding(tmp_path / "recording", fault.cause.names), investigated.report.summary.what
    assert [gap for gap in investigated.report.gaps if gap.source in ("metrics", "traces", "logs")] == []
