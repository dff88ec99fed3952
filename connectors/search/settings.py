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
    index: IndexNames | None = None  # Unset, the usual names of every layout are searched.
    trace_index: IndexNames | None = None
    # The ids that links open: of a data view in Kibana, or of an index pattern in OpenSearch Dashboards.
    data_view: str | None = Field(default=None, min_length=1)
    trace_data_view: str | None = Field(default=None, min_length=1)
