"""A real Jaeger, with its traces in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from signal import SIGKILL

from tests.servers.folders import run_folder
from tests.servers.network import answers, free_address
from tests.servers.process import Process
from tests.servers.programs import conda_file

# No test uses these, but each listens on every interface unless it is given an address.
_OTHER_LISTENERS = (
    "collector.grpc-server.host-port",
    "collector.http-server.host-port",
    "http-server.host-port",
    "processor.jaeger-binary.server-host-port",
    "processor.jaeger-compact.server-host-port",
    "processor.zipkin-compact.server-host-port",
    "query.grpc-server.host-port",
)


@dataclass(frozen=True)
class Jaeger:
    url: str
    """The base URL of the query API and the UI."""
    zipkin_url: str
    """The full URL to which a list of Zipkin v2 JSON spans is posted. This version has no OTLP intake."""


@contextmanager
def run_jaeger() -> Iterator[Jaeger]:
    program = conda_file("bin/jaeger-all-in-one", "jaeger-all-in-one")
    query, zipkin, admin = free_address(), free_address(), free_address()
    command = [
        program,
        f"--query.http-server.host-port={query}",
        f"--collector.zipkin.host-port={zipkin}",
        f"--admin.http.host-port={admin}",
        *(f"--{listener}={free_address()}" for listener in _OTHER_LISTENERS),
        "--memory.max-traces=200000",
        # The default of 2,000 spans silently drops part of a large batch.
        "--collector.queue-size=100000",
    ]
    # Jaeger otherwise traces its own queries, and shows up as one more service.
    environment = {"SPAN_STORAGE_TYPE": "memory", "JAEGER_DISABLED": "true"}
    with (
        run_folder("jaeger") as folder,
        Process("jaeger", command, folder, environment, stop_signal=SIGKILL) as process,
    ):
        process.wait_until_ready(lambda: answers(f"http://{admin}/") and answers(f"http://{query}/api/services"))
        yield Jaeger(url=f"http://{query}", zipkin_url=f"http://{zipkin}/api/v2/spans")
