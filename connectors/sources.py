"""The one list of sources. To add one, declare its SourceType beside its connector, and give it a line here."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from connectors.core.http.settings import HttpSettings
from connectors.core.source import ConfiguredSource, SourceType
from connectors.grafana.source import GRAFANA_API
from connectors.jaeger.settings import JaegerSettings
from connectors.jaeger.source import JAEGER
from connectors.kubernetes.settings import KubernetesSettings
from connectors.kubernetes.source import KUBERNETES
from connectors.loki.source import LOKI
from connectors.postgres.settings import PostgresSettings
from connectors.postgres.source import POSTGRES
from connectors.prometheus.source import PROMETHEUS
from connectors.redis.settings import RedisSettings
from connectors.redis.source import REDIS
from connectors.search.settings import SearchSettings
from connectors.search.source import ELASTICSEARCH
from connectors.tempo.source import TEMPO
from connectors.vmalert.source import VMALERT


class SourceSettings(BaseModel, frozen=True):
    """The list is a model, so that each source's settings are typed wherever code names them."""

    prometheus: Annotated[HttpSettings | None, PROMETHEUS] = None
    jaeger: Annotated[JaegerSettings | None, JAEGER] = None
    tempo: Annotated[HttpSettings | None, TEMPO] = None
    elasticsearch: Annotated[SearchSettings | None, ELASTICSEARCH] = None
    loki: Annotated[HttpSettings | None, LOKI] = None
    kubernetes: Annotated[KubernetesSettings | None, KUBERNETES] = None
    postgres: Annotated[dict[str, PostgresSettings], POSTGRES] = Field(default_factory=dict)
    redis: Annotated[dict[str, RedisSettings], REDIS] = Field(default_factory=dict)
    vmalert: Annotated[HttpSettings | None, VMALERT] = None
    grafana_api: Annotated[HttpSettings | None, GRAFANA_API] = None

    @property
    def sources(self) -> list[ConfiguredSource]:
        """Those that are set up."""
        found = []
        for source in SOURCE_TYPES:
            section = getattr(self, source.name)
            if isinstance(section, source.settings):
                found.append(ConfiguredSource(source, source.name, section))
            elif section:  # Several, by names of the user's.
                found += [ConfiguredSource(source, f"{source.name}.{name}", own) for name, own in section.items()]
        return found

    @property
    def has_sources(self) -> bool:
        """Probes only follow up on what another source has shown, and rules only say where to look."""
        return any(source.type.signals not in (("probes",), ("rules",)) for source in self.sources)


SOURCE_TYPES: tuple[SourceType[Any], ...] = tuple(
    item for field in SourceSettings.model_fields.values() for item in field.metadata if isinstance(item, SourceType)
)
