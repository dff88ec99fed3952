"""From the settings to connectors."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from connectors.core.errors import SourceError
from connectors.core.source import ConnectContext
from connectors.core.telemetry.aliases import Aliases
from investigator.analysis.gather.conventions import Conventions
from investigator.analysis.gather.live import Stack
from investigator.analysis.gather.rule_sources import rule_sources
from investigator.analysis.gather.sources import LiveSource
from investigator.domain.settings import Settings


@contextmanager
def connected(settings: Settings, conventions: Conventions) -> Iterator[Stack]:
    """Nothing is asked of a source until a query is."""
    with ExitStack() as opened:
        rules = opened.enter_context(rule_sources(settings))
        context = connect_context(settings, conventions)
        stores = [
            LiveSource(source.name, signal, opened.enter_context(closing(store)), source.settings.timeout_seconds)
            for source in settings.sources
            for signal, store in source.connect(context).items()
        ]
        cluster_api = None
        if settings.kubernetes:
            from connectors.kubernetes.api import connect
            from connectors.kubernetes.state import ClusterApi

            with suppress(SourceError):  # Reading the changes meets the same credentials, and reports the gap.
                cluster_api = ClusterApi(opened.enter_context(connect(settings.kubernetes)), settings.kubernetes)
        aliases = Aliases.from_settings(settings.aliases)
        yield Stack(
            rules.prometheus,
            conventions.metrics,
            stores,
            aliases,
            settings.masker,
            cluster_api,
            rules.vmalert,
            rules.grafana,
        )


def connect_context(settings: Settings, conventions: Conventions) -> ConnectContext:
    entries = [entry for _, of_one_kind in conventions for entry in of_one_kind]
    return ConnectContext(entries, {source.type.signals[0] for source in settings.sources})
