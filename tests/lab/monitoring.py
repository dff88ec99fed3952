"""A lab's own Prometheus and Alertmanager: their settings, and what they say about the alert."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml

from tests.servers import Alertmanager, Prometheus, run_alertmanager, run_prometheus
from tests.servers.network import http
from tests.servers.prometheus import RULES_FILE

NOISE = "info"
"""The severity of alerts that come and go while the shop is healthy. They are sent, and never waited for."""


@dataclass(frozen=True)
class Alert:
    name: str
    fingerprint: str
    starts_at: datetime


@dataclass(frozen=True)
class Target:
    job: str
    address: str
    labels: Mapping[str, str] = field(default_factory=dict)
    scrape_config: Mapping[str, object] = field(default_factory=dict)
    """More settings for its job."""


@dataclass(frozen=True)
class Monitoring:
    prometheus: Prometheus
    alertmanager: Alertmanager
    target_count: int

    def is_watching(self) -> bool:
        """Prometheus needs about five seconds after it is ready to find its targets and Alertmanager."""
        targets = self._ask_prometheus("targets")["activeTargets"]
        all_scraped = sum(target["health"] == "up" for target in targets) == self.target_count
        return all_scraped and bool(self._ask_prometheus("alertmanagers")["activeAlertmanagers"])

    def firing_alert(self) -> Alert | None:
        alerts = http.get(f"{self.alertmanager.url}/api/v2/alerts").raise_for_status().json()
        if not (alert := next(filter(_matters, alerts), None)):
            return None
        return Alert(alert["labels"]["alertname"], alert["fingerprint"], datetime.fromisoformat(alert["startsAt"]))

    def is_quiet(self) -> bool:
        """No alert is firing, and none is about to."""
        return not any(map(_matters, self._ask_prometheus("alerts")["alerts"])) and self.firing_alert() is None

    def _ask_prometheus(self, subject: str) -> Any:
        return http.get(f"{self.prometheus.url}/api/v1/{subject}").raise_for_status().json()["data"]


@contextmanager
def run_monitoring(targets: Sequence[Target], rules: Path, webhook_url: str, token: str | None) -> Iterator[Monitoring]:
    """Scrape `targets`, and send alerts to the webhook."""
    with (
        run_alertmanager(config=_alertmanager_config(webhook_url, token)) as alertmanager,
        run_prometheus(config=_prometheus_config(targets, alertmanager), rules=rules.read_text()) as prometheus,
    ):
        yield Monitoring(prometheus, alertmanager, len(targets))


def _matters(alert: Mapping[str, Any]) -> bool:
    return alert["labels"]["severity"] != NOISE


def _prometheus_config(targets: Sequence[Target], alertmanager: Alertmanager) -> str:
    jobs: dict[str, dict[str, Any]] = {}
    for target in targets:
        job = jobs.setdefault(target.job, {"job_name": target.job, **target.scrape_config, "static_configs": []})
        job["static_configs"].append({"targets": [target.address], "labels": dict(target.labels)})

    return yaml.safe_dump(
        {
            "global": {"scrape_interval": "1s", "scrape_timeout": "1s", "evaluation_interval": "1s"},
            "rule_files": [RULES_FILE],
            "alerting": {
                "alertmanagers": [{"static_configs": [{"targets": [alertmanager.url.removeprefix("http://")]}]}]
            },
            "scrape_configs": list(jobs.values()),
        }
    )


def _alertmanager_config(webhook_url: str, token: str | None) -> str:
    webhook: dict[str, object] = {"url": webhook_url, "send_resolved": True}
    if token:
        webhook["http_config"] = {"authorization": {"type": "Bearer", "credentials": token}}
    return yaml.safe_dump(
        {
            "route": {
                "receiver": "investigator",
                "group_by": ["alertname", "service"],
                "group_wait": "1s",
                "group_interval": "1s",
            },
            "receivers": [{"name": "investigator", "webhook_configs": [webhook]}],
        }
    )
