"""From the settings to connectors. This is the one list of telemetry sources."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, Protocol

from connectors.core.errors import SourceError
from connectors.core.http.settings import HttpSettings
from connectors.core.telemetry.aliases import Aliases
from connectors.core.telemetry.queries import Connector
from connectors.core.telemetry.survey import Surveyable
from connectors.core.telemetry.tables import Source
from connectors.jaeger.connector import Jaeger
from connectors.loki.connector import Loki
from connectors.prometheus.client import Prometheus
from connectors.search.connector import LogSearch
from connectors.search.traces import TraceSearch
from connectors.tempo.connector import Tempo
from investigator.analysis.gather.conventions import Conventions
from investigator.analysis.gather.live import Stack
from investigator.analysis.gather.sources import LiveSource
from investigator.domain.settings import Settings


class Store(Connector[Any], Surveyable, Protocol):
    def close(self) -> None: ...


@contextmanager
def connected(settings: Settings, conventions: Conventions) -> Iterator[Stack]:
    """Nothing is asked of a source until a query is."""
    with ExitStack() as opened:
        prometheus = opened.enter_context(closing(Prometheus(settings.prometheus))) if settings.prometheus else None
        sources = [
            LiveSource(name, signal, opened.enter_context(closing(store)), own.timeout_seconds)
            for name, signal, own, store in stores(settings, conventions)
        ]
        cluster_api = None
        if settings.kubernetes:
            from connectors.kubernetes.api import connect
            from connectors.kubernetes.state import ClusterApi

            with suppress(SourceError):  # Reading the changes meets the same credentials, and reports the gap.
                cluster_api = ClusterApi(opened.enter_context(connect(settings.kubernetes)), settings.kubernetes)
        aliases = Aliases.from_settings(settings.aliases)
        yield Stack(prometheus, conventions.metrics, sources, aliases, settings.masker, cluster_api)


def stores(settings: Settings, conventions: Conventions) -> Iterator[tuple[str, Source, HttpSettings, Store]]:
    """Each store of traces or logs, with its name in the settings."""
    search = settings.elasticsearch
    if settings.jaeger:
        yield "jaeger", "traces", settings.jaeger, Jaeger(settings.jaeger)
    if settings.tempo:
        yield "tempo", "traces", settings.tempo, Tempo(settings.tempo)
    # Beside Jaeger, it would most often be Jaeger's own storage.
    if search and (search.trace_index or not (settings.jaeger or settings.tempo)):
        yield "elasticsearch", "traces", search, TraceSearch(search)
    if search:
        yield "elasticsearch", "logs", search, LogSearch(search, conventions.logs)
    if settings.loki:
        yield "loki", "logs", settings.loki, Loki(settings.loki, conventions.streams)
