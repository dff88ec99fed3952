"""What both labs are to a test: a shop with its own Prometheus, Alertmanager, database and log index."""

import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self, TypeVar

from tests.lab.database import create_observer
from tests.lab.monitoring import Alert, run_monitoring
from tests.lab.processes import RunningShop
from tests.lab.switches import Switch
from tests.servers import Jaeger, OpenSearch, Postgres
from tests.servers.network import http

T = TypeVar("T")


@dataclass(kw_only=True)
class BaseLab(ABC):
    rules: ClassVar[Path]

    webhook_url: str
    token: str | None = field(default=None, repr=False)
    opensearch: OpenSearch
    jaeger: Jaeger
    postgres: Postgres
    seed: int = 1

    @abstractmethod
    def _deploy(self) -> AbstractContextManager[RunningShop]:
        """Yield once the shop is warm and under load."""

    def __enter__(self) -> Self:
        self.log_index = f"logs-lab-{uuid.uuid4().hex[:8]}"
        self.database_url = self.postgres.create_database("shop")
        with ExitStack() as running:
            running.enter_context(self._own_log_index())
            self._shop = running.enter_context(self._deploy())
            self.observer_url = create_observer(self.database_url)
            # Scraping starts after the warm-up, so that no metric shows the shop starting.
            monitoring = run_monitoring(self._shop.targets(), self.rules, self.webhook_url, self.token)
            self._monitoring = running.enter_context(monitoring)
            self.wait_for(self._monitoring.is_watching, "Prometheus to scrape every service", timeout=60)
            self._running = running.pop_all()
        self._switches_on = 0
        self._healthy_since = time.monotonic()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    @property
    def prometheus_url(self) -> str:
        return self._monitoring.prometheus.url

    @property
    def alertmanager_url(self) -> str:
        return self._monitoring.alertmanager.url

    @contextmanager
    def switched_on(self, switch: Switch) -> Iterator[None]:
        self._switches_on += 1
        try:
            with switch(self._shop):
                yield
        finally:
            self._switches_on -= 1
            self._healthy_since = time.monotonic()

    def stay_quiet(self, seconds: float) -> None:
        """Let time pass, and raise if an alert fires: a run that is labelled healthy has to be so."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._shop.check_running()
            if alert := self._monitoring.firing_alert():
                raise RuntimeError(f"{alert.name} fired while the shop was meant to be healthy")
            time.sleep(0.2)

    def wait_for_alert(self, timeout: float = 60) -> Alert:
        """Wait until Alertmanager holds the alert. The webhook follows within about a second."""
        return self.wait_for(self._monitoring.firing_alert, "the alert", timeout)

    def wait_until_calm(self, seconds: float = 0, timeout: float = 60) -> None:
        """Wait until no alert is left, and `seconds` have passed since the lab started or its last fault ended."""
        if self._switches_on:
            raise RuntimeError("the shop cannot calm down while a fault is on")

        def is_calm() -> bool:
            return time.monotonic() - self._healthy_since >= seconds and self._monitoring.is_quiet()

        self.wait_for(is_calm, "the alert to resolve", seconds + timeout)

    def wait_for(self, look: Callable[[], T | None], what: str, timeout: float) -> T:
        """Raises at once, with its log, if one of the shop's processes ends."""
        deadline = time.monotonic() + timeout
        while True:
            self._shop.check_running()
            if found := look():
                return found
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited {timeout:g} s for {what}")
            time.sleep(0.2)

    @contextmanager
    def _own_log_index(self) -> Iterator[None]:
        """The mapping is left dynamic, as in a cluster that nobody has tuned."""
        url = f"{self.opensearch.url}/{self.log_index}"
        settings = {"number_of_replicas": 0, "refresh_interval": "500ms", "translog.durability": "async"}
        http.put(url, json={"settings": settings}, timeout=60).raise_for_status()
        try:
            yield
        finally:
            # The default settings read every index like it, so the next lab would see this one's lines.
            http.delete(url, timeout=60).raise_for_status()
