"""Many histories in one real server, each in a time of its own, so that each is found with only the URL."""

from dataclasses import dataclass
from datetime import timedelta

from connectors.core.telemetry.queries import Window
from investigator.domain.alert import Alert
from investigator.domain.settings import Settings
from investigator.engine.api import investigate_alerts
from tests.connectors import world
from tests.servers import remote_write
from tests.support.dialects import SECONDS

_APART = 2 * 3600


@dataclass(frozen=True)
class Era:
    url: str
    offset: int

    def at(self, second):
        return world.at(second) + timedelta(seconds=self.offset)

    def window(self, start, end):
        return Window(start=self.at(start), end=self.at(end))

    def investigate(self, labels, link="", **settings):
        """The report and its recording, for an alert at second 600."""
        alert = Alert(labels={"alertname": "Trouble", **labels}, starts_at=self.at(600), generator_url=link)
        result = investigate_alerts("test", [alert], Settings(**{"prometheus": {"url": self.url}, **settings}))
        return result.report, result.recording


class Eras:
    def __init__(self, url):
        self.url, self._count = url, 0

    def add(self, series):
        era = Era(self.url, self._count * _APART)
        self._count += 1
        remote_write.write(self.url, series, SECONDS + world.EPOCH + era.offset)
        return era
