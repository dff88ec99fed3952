"""`investigator demo`: the real service, on an incident recorded in the lab."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import httpx

from connectors.core.errors import InputError
from investigator.cli.output import Output, progress
from investigator.domain.incident import Incident

RECORDING = Path(__file__).with_name("demo_recording")
_TIMEOUT_SECONDS = 120

Found = TypeVar("Found")


def run_demo(keep_serving: bool, port: int) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # So that the service is stopped too.
    with tempfile.TemporaryDirectory(prefix="investigator-demo-") as folder, _service(Path(folder), port) as process:
        log = Path(folder) / "service.log"

        def wait_for(poll: Callable[[], Found | None]) -> Found:
            deadline = time.monotonic() + _TIMEOUT_SECONDS
            while process.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):  # It is not listening yet.
                    if found := poll():
                        return found
                time.sleep(0.1)
            raise InputError(f"the service did not answer. It said: {log.read_text(errors='replace').strip()}")

        with progress("Demo") as on_stage, httpx.Client(trust_env=False, timeout=30) as client:
            on_stage("starting the service")
            url = wait_for(lambda: re.search(r"(http://\S+)/webhooks", log.read_text(errors="replace")))[1]
            wait_for(lambda: client.get(f"{url}/readyz").is_success)
            on_stage("the alert is posted; waiting for the report")
            reply = client.post(f"{url}/webhooks/alertmanager", content=(RECORDING / "alert.json").read_bytes())
            path = f"incidents/{reply.raise_for_status().json()['incidents'][0]}"
            report = wait_for(lambda: Incident.model_validate_json(client.get(f"{url}/api/{path}").content).report)
        Output("text").report(report)
        print(
            "\nThat was the real service, on telemetry recorded from a small shop with a real fault.", file=sys.stderr
        )
        if keep_serving:
            tries = f"Open {url}/{path}, or try:\n  curl {url}/api/{path}"
            print(f"It is still running; Ctrl-C stops it. {tries}", file=sys.stderr, flush=True)
            process.wait()


@contextmanager
def _service(folder: Path, port: int) -> Iterator[subprocess.Popen[bytes]]:
    # The user's own settings stay out, so that a demo never posts to their Slack or writes to their database.
    environment = {name: value for name, value in os.environ.items() if not name.upper().startswith("INVESTIGATOR_")}
    environment |= {"INVESTIGATOR_DATA_DIR": str(folder), "INVESTIGATOR_WORKERS": "1"}
    command = [
        sys.executable,
        "-P",
        "-m",
        "investigator.cli",
        "serve",
        "--port",
        str(port),
        "--recording",
        str(RECORDING),
    ]
    with (folder / "service.log").open("wb") as log:
        process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(15)
        except subprocess.TimeoutExpired:
            process.kill()
