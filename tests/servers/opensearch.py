"""A real OpenSearch, as a single node without authentication."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from signal import SIGKILL

import yaml

from tests.servers.folders import hand_over_to_unprivileged_user, run_folder
from tests.servers.network import HOST, answers, free_port
from tests.servers.process import Process
from tests.servers.programs import conda_file, conda_prefix


@dataclass(frozen=True)
class OpenSearch:
    url: str


@contextmanager
def run_opensearch() -> Iterator[OpenSearch]:
    # The plugins folder is the last thing that scripts/install-servers makes.
    home = conda_file("libexec/opensearch/plugins", "opensearch").parent
    port = free_port()
    url = f"http://{HOST}:{port}"
    with run_folder("opensearch") as folder:
        shutil.copytree(home / "config", folder / "config")
        for name in ("data", "logs", "tmp"):
            (folder / name).mkdir()
        _write_settings(folder, port)
        _point_jvm_files_at(folder)
        environment = {
            "OPENSEARCH_JAVA_HOME": str(conda_prefix() / "lib/jvm"),
            "OPENSEARCH_PATH_CONF": str(folder / "config"),
            "OPENSEARCH_TMPDIR": str(folder / "tmp"),
            # The optimising compiler would take a core from the tests for minutes.
            "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1",
        }
        user = hand_over_to_unprivileged_user(folder)
        with Process("opensearch", [home / "bin/opensearch"], folder, environment, user, SIGKILL) as process:
            health = f"{url}/_cluster/health?wait_for_status=yellow&timeout=1s"
            process.wait_until_ready(lambda: answers(health), timeout=180)
            yield OpenSearch(url)


def _write_settings(folder: Path, port: int) -> None:
    settings = {
        "discovery.type": "single-node",
        "node.name": "test",
        "network.host": HOST,
        "http.port": port,
        "transport.port": free_port(),
        "path.data": str(folder / "data"),
        "path.logs": str(folder / "logs"),
        # A nearly full disk would make every index read-only.
        "cluster.routing.allocation.disk.threshold_enabled": False,
    }
    (folder / "config/opensearch.yml").write_text(yaml.safe_dump(settings))


def _point_jvm_files_at(folder: Path) -> None:
    """The stock paths lie in the installation, where the server may not write."""
    options = folder / "config/jvm.options"
    options.write_text(options.read_text().replace("=logs/", f"={folder}/logs/").replace("=data", f"={folder}/data"))
