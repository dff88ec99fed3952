"""Starts, stops and restarts the shop's processes."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from tests.lab.database import create_tables
from tests.lab.layout import Instance, Layout
from tests.lab.monitoring import Target
from tests.lab.processes import RunningShop, ShopProcess
from tests.lab.shop.config import DEFAULTS, Config
from tests.lab.shop.flags import Flag, Flags
from tests.lab.shop.load import WARM_UP_SECONDS
from tests.lab.shop.settings import Settings
from tests.lab.shop.wire import DRAIN_SIGNAL
from tests.servers.folders import run_folder
from tests.servers.network import free_port

_LAB_FOLDER = Path(__file__).parent
_PROXY, _PROVIDER, _LOAD = Instance("proxy"), Instance("provider"), Instance("load")


class Deployment(RunningShop):
    def __init__(self, layout: Layout, settings: Settings, folder: Path) -> None:
        ports = {listener.name: settings.ports[listener.program][listener.replica] for listener in _listeners(layout)}
        super().__init__(ports=ports, database_url=settings.database_url, flags_folder=Path(settings.flags_folder))
        self.layout = layout
        self.settings = settings
        self.processes = {member.name: self._prepare(member, folder) for member in (*_listeners(layout), _LOAD)}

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

    def roll_out(self, name: str, version: str, code: Path = _LAB_FOLDER) -> None:
        instance = next(service for service in self.layout.services if service.name == name)
        self.replace(name, self._prepare(instance, self.processes[name].folder, version, code), DRAIN_SIGNAL)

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
