"""Jaeger as a source."""

from connectors.core.source import ConnectContext, SourceType, Stores
from connectors.jaeger.settings import JaegerSettings


def _connect(settings: JaegerSettings, context: ConnectContext) -> Stores:
    from connectors.jaeger.connector import Jaeger

    return {"traces": Jaeger(settings)}


JAEGER = SourceType(
    name="jaeger",
    about="Traces, from Jaeger",
    settings=JaegerSettings,
    signals=("traces",),
    connect=_connect,
    example_url="http://jaeger:16686",
)
