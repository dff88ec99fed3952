"""Loki as a source."""

from connectors.core.http.settings import HttpSettings
from connectors.core.source import GRAFANA_LINK_ADVICE, TENANT_EXAMPLE, ConnectContext, SourceType, Stores


def _connect(settings: HttpSettings, context: ConnectContext) -> Stores:
    from connectors.loki.connector import Loki
    from connectors.loki.layouts import StreamLayout

    return {"logs": Loki(settings, context.conventions_of(StreamLayout))}


LOKI = SourceType(
    name="loki",
    about="Logs, from Loki",
    settings=HttpSettings,
    signals=("logs",),
    connect=_connect,
    example_url="http://loki:3100",
    example_settings=(TENANT_EXAMPLE,),
    link_advice=GRAFANA_LINK_ADVICE,
)
