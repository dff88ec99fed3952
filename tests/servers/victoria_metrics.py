"""A real VictoriaMetrics, as a single node, and its vmalert."""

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


@contextmanager
def run_vmalert(rules: str) -> Iterator[str]:
    """Its URL. It only serves the rules, which are YAML: what it would query, write and notify leads back to itself."""
    program, address = apt_program("vmalert", "victoria-metrics"), free_address()
    with run_folder("vmalert") as folder:
        (folder / "rules.yml").write_text(rules)
        peers = [f"-{peer}.url=http://{address}/none" for peer in ("datasource", "remoteWrite", "notifier")]
        command = [program, "-rule=rules.yml", f"-httpListenAddr={address}", *peers]
        with Process("vmalert", command, folder, stop_signal=SIGKILL) as process:
            process.wait_until_ready(lambda: answers(f"http://{address}/health"))
            yield f"http://{address}"
