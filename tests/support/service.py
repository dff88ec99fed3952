"""The real command line and the real service, as processes."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.servers.network import free_port
from tests.support.waiting import eventually

COMMAND = [sys.executable, "-m", "investigator.cli"]


def clean_environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith("INVESTIGATOR_")}
    return inherited | {name: str(value) for name, value in settings.items()}


def run_cli(*arguments, timeout=300, **settings):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, env=clean_environment(**settings), capture_output=True, text=True, timeout=timeout, check=False
    )


class RunningService:
    """`investigator serve`. It can be stopped and started again, on the same port and data."""

    def __init__(self, folder: Path, *arguments, port=None, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.webhook_url = f"{self.url}/webhooks/alertmanager"
        usual = {"INVESTIGATOR_DATA_DIR": folder / "data", "INVESTIGATOR_WORKERS": 1, "INVESTIGATOR_DRAIN_SECONDS": 0}
        self.settings = usual | settings
        self.log = folder / "service.log"
        self._arguments = [str(argument) for argument in arguments]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        token = self.settings.get("INVESTIGATOR_TOKEN")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.client = httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)
        command = [*COMMAND, "serve", "--port", str(self.port), *self._arguments]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, env=clean_environment(**self.settings), stdout=log, stderr=log)
        eventually(self._ready, what="the service to start")

    def stop(self, kill=False):
        self.client.close()
        self.process.kill() if kill else self.process.terminate()
        self.process.wait(60)

    def post(self, body):
        """Deliver a webhook, and return the ids of its incidents."""
        reply = self.client.post("/webhooks/alertmanager", json=body)
        assert reply.status_code == 202, reply.text
        return reply.json()["incidents"]

    def incidents(self):
        return self.client.get("/api/incidents").raise_for_status().json()["incidents"]

    def incident(self, incident_id):
        return self.client.get(f"/api/incidents/{incident_id}").raise_for_status().json()

    def metric(self, name, **labels):
        """The sum of its series that have these labels."""
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        samples = (each for family in families for each in family.samples if each.name == name)
        return sum(each.value for each in samples if labels.items() <= each.labels.items())

    def wait_for_report(self, incident_id):
        return eventually(lambda: self.incident(incident_id)["report"], what=f"a report (see {self.log})")

    def _ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.client.get("/readyz").is_success
        except httpx.TransportError:
            return False


def living():
    """The parent of each process that has not ended."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent = stat.read_text(errors="replace").rpartition(")")[2].split()[:2]
            if state != "Z":
                parents[int(stat.parent.name)] = int(parent)
    return parents


def workers(service):
    return {process for process, parent in living().items() if parent == service.process.pid}
