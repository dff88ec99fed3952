"""The machine that the shop seems to run on: its name, its hosts file, its paths, and a small disk to fill.

It is a set of Linux namespaces, so nothing is mounted on the real machine, and no telemetry holds a real path.
That needs root, or a kernel that lets users create user namespaces, as Debian's does.
"""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from signal import SIGKILL

from tests.lab.processes import ShopProcess
from tests.servers.network import HOST
from tests.servers.programs import MissingServer, apt_program, lab_environment

NAME = "shop-1"
DISK, DISK_BYTES = "/srv/data", 64 << 20
BALANCER, ORDERS, DATABASE, CACHE = "catalog.internal", "orders.internal", "db.internal", "cache.internal"
PROVIDER = "api.acmepay.test"

_SET_UP = f"""
mount --bind "$1" srv/venv
mount --bind "$2" srv/node_modules
mount --bind hosts /etc/hosts
mount --rbind srv /srv
mount -t tmpfs -o size={DISK_BYTES} data {DISK}
mount --bind /proc/$$ /proc/1  # The node exporter reads the mounts of process 1.
hostname {NAME}
touch ready
exec sleep infinity
"""


@dataclass(frozen=True)
class Host:
    pid: int

    def path(self, inside: str) -> Path:
        """The way to one of its files from outside."""
        return Path(f"/proc/{self.pid}/root{inside}")

    def command(self, *words: str | Path) -> list[str | Path]:
        """Runs there, in /srv/app. Each of these programs becomes the next, so the process keeps its id."""
        enter = [apt_program("nsenter", "util-linux"), f"--target={self.pid}", "--user", "--mount", "--uts"]
        return [*enter, "--preserve-credentials", "env", "--chdir=/srv/app", *words]


@contextmanager
def run_host(folder: Path, apps: Path) -> Iterator[Host]:
    unshare = [apt_program("unshare", "util-linux"), "--user", "--map-root-user", "--mount", "--uts"]
    packages = [lab_environment("python"), lab_environment("node") / "node_modules"]
    if subprocess.run([*unshare, "true"], capture_output=True, check=False).returncode:
        raise NoNamespaces
    shutil.copytree(apps, folder / "srv/app", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("venv", "node_modules", "data", "etc"):
        (folder / "srv" / name).mkdir()
    (folder / "hosts").write_text(f"{HOST} localhost {NAME} {BALANCER} {ORDERS} {DATABASE} {CACHE} {PROVIDER}\n")
    command = [*unshare, "sh", "-ec", _SET_UP, "sh", *packages]
    with ShopProcess("host", command, folder, stop_signal=SIGKILL) as process:
        process.wait_until_ready((folder / "ready").exists)
        yield Host(process.pid)


class NoNamespaces(MissingServer):
    def __init__(self) -> None:
        Exception.__init__(self, "the stock lab needs to create a user namespace, which this machine does not allow")
