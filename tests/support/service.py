"""The real command line and the real service, as processes."""

import os
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.servers.network import PLAIN_HTTP, free_port
from tests.support.fork_server import COLD_WORKERS, run_fork_server, start_fork
from tests.support.waiting import eventually

COMMAND = [sys.executable, "-m", "investigator.cli"]

_FORK_SERVER = "TESTS_FORK_SERVER"  # Its address, once it runs.
_CAN_FORK = sys.platform == "linux"  # Elsewhere, system libraries do not survive a fork.
_forking, _starting, _own_fork_server = threading.Event(), threading.Lock(), ExitStack()


def clean_environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith("INVESTIGATOR_")}
    inherited.pop("POLARS_MAX_THREADS", None)  # scripts/test sets it, and commands should run as they do for users.
    return inherited | {name: str(value) for name, value in settings.items()}


@contextmanager
def shared_fork_server():
    """One for this process and for those that it starts."""
    with ExitStack() as stack:
        if _CAN_FORK and _FORK_SERVER not in os.environ:
            os.environ[_FORK_SERVER] = stack.enter_context(run_fork_server())
            stack.callback(os.environ.pop, _FORK_SERVER)
        yield


@contextmanager
def forking():
    """Within this, commands start as forks. Benchmarks stay outside it, since they measure the start too."""
    if _CAN_FORK:
        _forking.set()
    try:
        yield
    finally:
        _forking.clear()
        _own_fork_server.close()


def _start(arguments, settings, stdout, stderr):
    command, environment = [*COMMAND, *map(str, arguments)], clean_environment(**settings)
    # Python and the libraries read their own variables as they load, which a fork is too late for.
    if _forking.is_set() and all(name.startswith(("INVESTIGATOR_", COLD_WORKERS)) for name in settings):
        with _starting:
            if _FORK_SERVER not in os.environ:
                _own_fork_server.enter_context(shared_fork_server())
        return start_fork(os.environ[_FORK_SERVER], command, environment, stdout, stderr)
    return subprocess.Popen(command, env=environment, stdout=stdout, stderr=stderr)


def run_cli(*arguments, timeout=300, **settings):
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        process = _start(arguments, settings, stdout, stderr)
        try:
            status = process.wait(timeout)
        finally:
            process.kill()
            process.wait()
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(process.args, status, stdout.read(), stderr.read())


@contextmanager
def running_cli(*arguments, **settings):
    """For reading a command's output while it runs. Gives the process, with `stdout` and `stderr`."""
    (stdout, its_stdout), (stderr, its_stderr) = os.pipe(), os.pipe()
    with os.fdopen(its_stdout, "w") as first, os.fdopen(its_stderr, "w") as second:
        process = _start(arguments, settings, first, second)
    with os.fdopen(stdout) as process.stdout, os.fdopen(stderr) as process.stderr:
        try:
            yield process
            process.wait(60)
        finally:
            process.kill()
            process.wait()


class RunningService:
    """`investigator serve`. It can be stopped and started again, on the same port and data."""

    def __init__(self, folder: Path, *arguments, port=None, cold_workers=False, **settings):
        """With `cold_workers`, the workers are its own children, and import the product themselves."""
        folder.mkdir(parents=True, exist_ok=True)
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.webhook_url = f"{self.url}/webhooks/alertmanager"
        usual = {"INVESTIGATOR_DATA_DIR": folder / "data", "INVESTIGATOR_WORKERS": 1, "INVESTIGATOR_DRAIN_SECONDS": 0}
        self.settings = usual | settings | ({COLD_WORKERS: 1} if cold_workers else {})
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
        self.client = httpx.Client(base_url=self.url, headers=headers, timeout=60, **PLAIN_HTTP)
        with self.log.open("ab") as log:
            self.process = _start(["serve", "--port", self.port, *self._arguments], self.settings, log, log)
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
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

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
    assert COLD_WORKERS in service.settings
    return {process for process, parent in living().items() if parent == service.process.pid}
