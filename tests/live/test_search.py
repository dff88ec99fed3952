"""The contracts for logs and traces, on real OpenSearch."""

import json
from contextlib import closing

import pytest

from connectors.search.connector import LogSearch
from connectors.search.settings import SearchSettings
from investigator.gather.conventions import shipped_conventions
from tests.connectors import contract, world
from tests.servers.network import http

KEYWORDS = {"dynamic_templates": [{"all": {"match_mapping_type": "string", "mapping": {"type": "keyword"}}}]}


class TestOpenSearch(contract.LogsContract):
    @pytest.fixture(scope="class", params=["ecs-dynamic", "ecs-keywords", "otel-dynamic", "otel-keywords"])
    @classmethod
    def connector(cls, request, opensearch):
        index = f"contract-{request.param}"
        document = world.ecs_document if "ecs" in index else world.otel_document
        mappings = {"properties": {"@timestamp": {"type": "date"}}} | (KEYWORDS if "keywords" in index else {})
        http.put(f"{opensearch.url}/{index}", json={"mappings": mappings}, timeout=60).raise_for_status()
        bulk = "".join(f'{{"index":{{}}}}\n{json.dumps(document(line))}\n' for line in world.LINES)
        headers = {"Content-Type": "application/x-ndjson"}
        reply = http.post(f"{opensearch.url}/{index}/_bulk?refresh=true", content=bulk, headers=headers, timeout=60)
        assert not reply.json()["errors"]
        with closing(LogSearch(SearchSettings(url=opensearch.url, index=index), shipped_conventions().logs)) as search:
            yield search


@pytest.mark.parametrize(("index", "reason"), [("absent-*", "no index that matches"), ("absent", "index_not_found")])
def test_a_missing_index_is_a_failure(opensearch, index, reason):
    with closing(LogSearch(SearchSettings(url=opensearch.url, index=index), shipped_conventions().logs)) as search:
        result = search.fetch(contract.lines())
    assert result.status == "failed"
    assert reason in result.problem
