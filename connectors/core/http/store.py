"""What every store of traces or logs does alike."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Generic, TypeVar

from connectors.core.errors import SourceError
from connectors.core.http.client import HttpClient
from connectors.core.http.settings import HttpSettings
from connectors.core.telemetry.deadline_splitter import DeadlineSplitter
from connectors.core.telemetry.queries import LogQuery, QueryResult, TraceQuery, Window
from connectors.core.telemetry.survey import SourceSurvey

Settings = TypeVar("Settings", bound=HttpSettings)
QueryType = TypeVar("QueryType", bound=TraceQuery | LogQuery)


class HttpStore(ABC, Generic[Settings, QueryType]):
    """A subclass asks through `_client`, and may raise SourceError. No credential gets out in what it says."""

    def __init__(self, settings: Settings, name: str) -> None:
        self._settings = settings
        self._client = HttpClient(settings, f"{name}.url")
        self._splitter = DeadlineSplitter(settings.timeout_seconds)  # For a query that takes many requests.

    def expect(self, queries: int, at_once: int, seconds: float) -> None:
        """Announce a batch, so that its queries share the time evenly and all answer within it."""
        self._splitter.expect(queries, at_once, seconds)

    def fetch(self, query: QueryType) -> QueryResult:
        try:
            result = self._fetch(query)
        except SourceError as error:
            result = QueryResult.failure(query, error)
        return replace(result, problem=result.problem and self._settings.without_credentials(result.problem))

    def survey(self, window: Window) -> SourceSurvey:
        """Raises SourceError."""
        with self._settings.hiding_credentials():
            survey = self._survey(window)
        gaps = (replace(gap, problem=self._settings.without_credentials(gap.problem)) for gap in survey.gaps)
        return replace(survey, gaps=tuple(gaps))

    def close(self) -> None:
        self._client.close()

    @abstractmethod
    def _fetch(self, query: QueryType) -> QueryResult:
        """The newest matches, up to the query's limit, in the schema of its signal."""

    @abstractmethod
    def _survey(self, window: Window) -> SourceSurvey:
        """Which services it holds, for `doctor`."""
