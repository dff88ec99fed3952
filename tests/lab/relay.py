"""Stands between a lab's Alertmanager and the service, to pick the one alert that is investigated, and to time it."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

import httpx

from investigator import Report
from tests.lab.base import BaseLab
from tests.lab.monitoring import NOISE
from tests.lab.switches import Switch
from tests.support.service import RunningService
from tests.support.stand_in import Reply, Request, StandIn

# About as long as a fault is on before its alert.
_SECONDS_BEFORE_NOISE = 8


@dataclass(frozen=True)
class Investigated:
    alert: str
    report: Report
    seconds: float
    """From the webhook to the stored report."""
    recording: bytes


@dataclass
class _Wanted:
    service: RunningService
    noisy_alert: str | None
    alert: str = ""
    arrived: float = 0
    incident_id: str | None = None


class Relay(StandIn):
    def __init__(self) -> None:
        super().__init__(self._pass_on)
        self.port = httpx.URL(self.url).port
        self._lock = threading.Lock()
        self._wanted: _Wanted | None = None

    @contextmanager
    def investigated(
        self, lab: BaseLab, service: RunningService, switch: Switch, noisy_alert: str | None = None
    ) -> Iterator[Investigated]:
        """The first alert that the switch fires, or else `noisy_alert`. The switch stays on during the block."""
        wanted = _Wanted(service, noisy_alert)
        self._wanted = None if noisy_alert else wanted
        try:
            with lab.switched_on(switch):
                if noisy_alert:
                    lab.stay_quiet(_SECONDS_BEFORE_NOISE)
                    self._wanted = wanted
                lab.wait_for(lambda: wanted.incident_id, "the webhook", timeout=60)
                report = service.wait_for_report(wanted.incident_id)
                # By the service's own record, since the wait above asks only a few times a second.
                stored = datetime.fromisoformat(service.incident(wanted.incident_id)["revisions"][0]["created_at"])
                seconds = stored.timestamp() - wanted.arrived
                recording = service.client.get(report["recording"]).raise_for_status().content
                yield Investigated(wanted.alert, Report.model_validate(report), seconds, recording)
        finally:
            self._wanted = None

    def _pass_on(self, request: Request) -> Reply:
        """The body goes on unchanged."""
        arrived, body = time.time(), json.loads(request.body)
        labels = body["commonLabels"]
        noise = labels["alertname"] if labels["severity"] == NOISE else None
        with self._lock:
            wanted = self._wanted
            if body["status"] == "firing" and wanted and not wanted.incident_id and wanted.noisy_alert == noise:
                wanted.alert, wanted.arrived = labels["alertname"], arrived
                wanted.incident_id = wanted.service.post(body)[0]
        return Reply(202)
