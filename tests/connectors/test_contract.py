"""The contract, on the connectors that need no real server. The rest are in tests/live/test_connectors.py."""

from contextlib import closing

import pytest

from connectors.core.masking import Masker
from connectors.jaeger.connector import Jaeger
from connectors.jaeger.settings import JaegerSettings
from connectors.recording.connector import RecordingConnector
from connectors.recording.files import RecordingFolder
from connectors.recording.reader import read_telemetry
from connectors.search.connector import LogSearch
from connectors.search.settings import SearchSettings
from investigator.analysis.gather.conventions import shipped_conventions
from tests.connectors import contract, stand_ins, world
from tests.support.stand_in import StandIn


@pytest.fixture
def connector(tmp_path):
    world.write_recording(tmp_path)
    return RecordingConnector(read_telemetry(RecordingFolder(tmp_path), Masker()))


class TestRecordedMetrics(contract.MetricsContract):
    def test_cannot_run_an_expression(self, connector):
        result = connector.fetch(contract.rates("pay").model_copy(update={"expression": "up"}))
        assert (result.status, result.problem, result.down) == ("failed", "a recording cannot run PromQL", False)


class TestRecordedTraces(contract.TracesContract):
    pass


class TestRecordedLogs(contract.LogsContract):
    pass


class TestModernJaeger(contract.TracesContract):
    @pytest.fixture
    def connector(self):
        with StandIn(stand_ins.modern_jaeger) as server, closing(Jaeger(JaegerSettings(url=server.url))) as jaeger:
            yield jaeger


class TestElasticsearch(contract.LogsContract):
    @pytest.fixture(params=[8, 9])
    def major(self, request):
        return request.param

    @pytest.fixture
    def server(self, major):
        with StandIn(stand_ins.elasticsearch(major)) as server:
            yield server

    @pytest.fixture
    def connector(self, server):
        with closing(LogSearch(SearchSettings(url=server.url), shipped_conventions().logs)) as search:
            yield search

    def test_the_official_client_talks_to_version_9_only(self, connector, server, major):
        connector.fetch(contract.lines())
        assert server.requests[-1].headers["user-agent"].startswith("elasticsearch-py") == (major == 9)
