"""The first lab as a test sees it."""

import json
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from tests.lab.base import BaseLab
from tests.lab.deployment import Deployment, deploy_shop
from tests.lab.layout import PLAIN, Layout


@dataclass(kw_only=True)
class Lab(BaseLab):
    """A running shop with its own Prometheus, Alertmanager, database and log index.

        with Lab(webhook_url=url, opensearch=opensearch, jaeger=jaeger, postgres=postgres) as lab:
            lab.wait_until_calm(30)
            with lab.switched_on(FAULTS["exception"].switch):
                lab.wait_for_alert()

    Labs that share a Jaeger see each other's traces, under the same service names.
    """

    rules = Path(__file__).with_name("rules.yml")

    layout: Layout = PLAIN
    load_seconds: float = 1800

    @property
    def gateway_url(self) -> str:
        return f"http://{self._shop.address('gateway-0')}"

    @property
    def environment(self) -> dict[str, str]:
        """The settings that point the investigator at this lab."""
        provider = {"url": f"http://{self._shop.address('provider-0')}/health"}
        return {
            "INVESTIGATOR_PROMETHEUS__URL": self.prometheus_url,
            "INVESTIGATOR_JAEGER__URL": self.jaeger.url,
            "INVESTIGATOR_ELASTICSEARCH__URL": self.opensearch.url,
            "INVESTIGATOR_ELASTICSEARCH__INDEX": self.log_index,
            "INVESTIGATOR_POSTGRES__SHOP__URL": self.observer_url,
            "INVESTIGATOR_TARGETS": json.dumps({"payment-provider": provider}),
        }

    def _deploy(self) -> AbstractContextManager[Deployment]:
        return deploy_shop(
            layout=self.layout,
            database_url=self.database_url,
            zipkin_url=self.jaeger.zipkin_url,
            log_index_url=f"{self.opensearch.url}/{self.log_index}",
            load_seconds=self.load_seconds,
            seed=self.seed,
        )
