"""Elasticsearch and OpenSearch as a source."""

from connectors.core.source import ConnectContext, SourceType, Stores
from connectors.search.settings import SearchSettings


def _connect(settings: SearchSettings, context: ConnectContext) -> Stores:
    from connectors.search.connector import LogSearch
    from connectors.search.layouts import LogLayout
    from connectors.search.traces import TraceSearch

    logs = LogSearch(settings, context.conventions_of(LogLayout))
    # Beside a tracing server, its traces would most often be that server's own storage.
    if "traces" in context.main_signals and not settings.trace_index:
        return {"logs": logs}
    return {"traces": TraceSearch(settings), "logs": logs}


ELASTICSEARCH = SourceType(
    name="elasticsearch",
    about="Logs and traces, from Elasticsearch or OpenSearch",
    settings=SearchSettings,
    signals=("logs", "traces"),
    connect=_connect,
    slow_imports=("connectors.search.connector", "opensearchpy"),  # That client serves all but Elasticsearch 9.
    example_url="http://elasticsearch:9200",
    example_settings=("index: my-logs-*", "api_key: my-key"),
    link_advice="Kibana's address, or to Grafana's with grafana_datasource",
)
