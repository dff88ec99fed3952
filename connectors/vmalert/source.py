"""vmalert as a source. It serves its rules as Prometheus does, so Prometheus's client reads them."""

from connectors.core.http.settings import HttpSettings
from connectors.core.source import SourceType

VMALERT = SourceType(
    name="vmalert",
    about="Alerting and recording rules, from vmalert",
    settings=HttpSettings,
    signals=("rules",),
    shows_the_present=True,
    url_advice="It is vmalert's own address, such as http://vmalert:8880.",
)
