"""The real command line and the real service, as processes."""

import os
import subprocess
import sys
from pathlib import Path

import httpx

from tests.servers.network import free_port
from tests.support.waiting import eventually

COMMAND = [sys.executable, "-m", "investigator.cli"]


def clean_environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith("INVESTIGATOR_")}
    return inherited | {name: str(value) for name, value in settings.items()}


def run_cli(*arguments, **settings):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, env=clean_environment(**settings), capture_output=True, text=True, timeout=300, check=False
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

    def wait_for_report(self, incident_id):
        return eventually(lambda: self.incident(incident_id)["report"], what=f"a report (see {self.log})")

    def _ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.client.get("/readyz").is_success
        except httpx.TransportError:
            return False
