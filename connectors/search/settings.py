from typing import Annotated

from pydantic import AfterValidator, Field

from connectors.core.http.settings import HttpSettings


def _names_indices(text: str) -> str:
    names = [name.strip() for name in text.split(",")]
    if not all(name.strip(".") and not any(character.isspace() for character in name) for name in names):
        raise ValueError("expected index names or patterns with commas between them, such as logs-*,app-*")
    return ",".join(names)


IndexNames = Annotated[str, AfterValidator(_names_indices)]


class SearchSettings(HttpSettings, frozen=True):
    index: IndexNames | None = None
    """Index patterns for logs, separated by commas. By default, those of `logs-*`, `logstash-*`, `fluent-bit*`,
    `filebeat-*` and `ss4o_logs-*` that the account may read."""
    trace_index: IndexNames | None = None
    """Index patterns for traces. Without Jaeger and Tempo, the default is `traces-*`, `ss4o_traces-*`,
    `otel-v1-apm-span*` and `*jaeger-span-*`."""
    data_view: str | None = Field(default=None, min_length=1)
    """The id of the data view or index pattern that links to logs open."""
    trace_data_view: str | None = Field(default=None, min_length=1)
    """The same for links to traces."""
