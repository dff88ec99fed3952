"""Tempo as a source."""

from connectors.core.http.settings import HttpSettings
from connectors.core.source import GRAFANA_LINK_ADVICE, TENANT_EXAMPLE, ConnectContext, SourceType, Stores


def _connect(settings: HttpSettings, context: ConnectContext) -> Stores:
    from connectors.tempo.connector import Tempo

    return {"traces": Tempo(settings)}


TEMPO = SourceType(
    name="tempo",
    about="Traces, from Tempo",
    settings=HttpSettings,
    signals=("traces",),
    connect=_connect,
    example_url="http://tempo:3200",
    example_settings=(TENANT_EXAMPLE,),
    link_advice=GRAFANA_LINK_ADVICE,
)
