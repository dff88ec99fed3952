"""A real VictoriaMetrics, as a single node."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from signal import SIGKILL

from tests.servers.folders import run_folder
from tests.servers.network import answers, free_address, http
from tests.servers.process import Process
from tests.servers.programs import apt_program


@dataclass(frozen=True)
class VictoriaMetrics:
    url: str

    def flush(self) -> None:
        """Make what was written searchable."""
        http.get(f"{self.url}/internal/force_flush").raise_for_status()


@contextmanager
def run_victoria_metrics() -> Iterator[VictoriaMetrics]:
    program, address = apt_program("victoria-metrics", "victoria-metrics"), free_address()
    with run_folder("victoria-metrics") as folder:
        command = [program, "-storageDataPath=data", "-retentionPeriod=100y", f"-httpListenAddr={address}"]
        with Process("victoria-metrics", command, folder, stop_signal=SIGKILL) as process:
            process.wait_until_ready(lambda: answers(f"http://{address}/health"))
            yield VictoriaMetrics(f"http://{address}")
