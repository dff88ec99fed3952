"""Starts, stops and restarts the shop's processes."""

import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from tests.lab.database import create_tables
from tests.lab.layout import Instance, Layout
from tests.lab.monitoring import Target
from tests.lab.shop.config import DEFAULTS, Config
from tests.lab.shop.flags import Flag, Flags
from tests.lab.shop.load import WARM_UP_SECONDS
from tests.lab.shop.settings import HOST, Settings
from tests.lab.shop.wire import DRAIN_SIGNAL
from tests.servers.folders import run_folder
from tests.servers.network import free_port, http
from tests.servers.process import Process

_LAB_FOLDER = Path(__file__).parent
_PROXY, _PROVIDER, _LOAD = Instance("proxy"), Instance("provider"), Instance("load")


class ShopProcess(Process):
    @property
    def pid(self) -> int:
        return self._child.pid

    def drain(self) -> None:
        """Let it finish the requests that it has, and end."""
        self._child.send_signal(DRAIN_SIGNAL)
        self._child.wait(timeout=30)


class Deployment:
    """Processes go by the name of their instance, such as `payment-0`."""

    def __init__(self, layout: Layout, settings: Settings, folder: Path) -> None:
        self.layout = layout
        self.settings = settings
        self._ports = {
            listener.name: settings.ports[listener.program][listener.replica] for listener in _listeners(layout)
        }
        self.processes = {member.name: self._prepare(member, folder) for member in (*_listeners(layout), _LOAD)}
        self._killed: set[str] = set()

    def address(self, name: str) -> str:
        return f"{HOST}:{self._ports[name]}"

    def targets(self) -> list[Target]:
        """On a node, a target is labelled as Kubernetes' service discovery would."""
        return [
            Target(
                service.program,
                self.address(service.name),
                {"instance": service.name, "node": service.node} if service.node else {},
            )
            for service in self.layout.services
        ]

    def kill(self, name: str) -> None:
        self._killed.add(name)
        self.processes[name].kill()

    def start_again(self, name: str) -> None:
        self.processes[name].start()
        self.wait_until_listening(name)
        self._killed.remove(name)

    def restart(self, name: str) -> None:
        self.kill(name)
        self.start_again(name)

    def roll_out(self, name: str, version: str, code: Path = _LAB_FOLDER) -> None:
        """The new process shares the old one's port until it is ready, so that no request is refused."""
        instance = next(service for service in self.layout.services if service.name == name)
        old = self.processes[name]
        new = self._prepare(instance, old.folder, version, code)
        old_start = self._start_time(name)
        new.start()
        self.processes[name] = new
        try:
            new.wait_until_ready(lambda: self._start_time(name) != old_start)
        finally:
            old.drain()

    def stop(self, name: str) -> None:
        self.processes[name].stop()

    def wait_until_listening(self, name: str) -> None:
        def is_listening() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex((HOST, self._ports[name])) == 0

        self.processes[name].wait_until_ready(is_listening)

    def check_running(self) -> None:
        """Raise, with its log, if a process has ended that was not meant to. That includes the load running out."""
        for name, process in self.processes.items():
            if name not in self._killed:
                process.check_running()

    def _start_time(self, name: str) -> str:
        """Of whichever process on the port takes a new connection."""
        metrics = http.get(f"http://{self.address(name)}/metrics", headers={"connection": "close"})
        return next(line for line in metrics.text.splitlines() if line.startswith("process_start_time_seconds"))

    def _prepare(
        self, instance: Instance, folder: Path, version: str | None = None, code: Path = _LAB_FOLDER
    ) -> ShopProcess:
        file = f"{instance.name}.json"
        replace(self.settings, replica=instance.replica, node=instance.node, version=version).save(folder / file)
        command = [sys.executable, "-m", f"shop.{instance.program}", file]
        return ShopProcess(instance.name, command, folder, {"PYTHONPATH": str(code)})


@contextmanager
def deploy_shop(
    *, layout: Layout, database_url: str, zipkin_url: str, log_index_url: str, load_seconds: float, seed: int
) -> Iterator[Deployment]:
    """Run the shop, and yield once it is warm and under load."""
    create_tables(database_url, stock_history=layout.stock_history)
    listeners = _listeners(layout)
    ports: dict[str, list[int]] = {}
    for listener in listeners:
        ports.setdefault(listener.program, []).append(free_port())
    with run_folder("shop") as folder, ExitStack() as running:
        (folder / "flags").mkdir()
        settings = Settings(
            ports=ports,
            database_url=database_url,
            zipkin_url=zipkin_url,
            log_index_url=log_index_url,
            flags_folder=str(folder / "flags"),
            config_file=str(folder / "shop.conf"),
            load_seconds=load_seconds,
            seed=seed,
        )
        Config(settings.config_file).write(DEFAULTS)
        if layout.stock_history:
            Flags(settings.flags_folder).turn_on(Flag.STOCK_HISTORY)
        for flag in layout.flags:
            Flags(settings.flags_folder).turn_on(flag)
        shop = Deployment(layout, settings, folder)
        # Callers start last and so stop first: shutting down leaves no failed calls in the shared servers.
        for started in reversed(listeners):
            shop.processes[started.name].start()
            # By name, since a rollout may have replaced the process.
            running.callback(shop.stop, started.name)
        for listener in listeners:
            shop.wait_until_listening(listener.name)
        running.enter_context(shop.processes[_LOAD.name])
        time.sleep(WARM_UP_SECONDS)
        yield shop


def _listeners(layout: Layout) -> tuple[Instance, ...]:
    gateway, *others = layout.services
    return (gateway, _PROXY, *others, _PROVIDER)
