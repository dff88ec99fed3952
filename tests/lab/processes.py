"""What a switch can do to the processes of either shop."""

import signal
import socket
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

from tests.lab.monitoring import Target
from tests.servers.network import HOST, http
from tests.servers.process import Process


class ShopProcess(Process):
    @property
    def pid(self) -> int:
        return self._child.pid

    def drain(self, by: signal.Signals) -> None:
        """Let it finish the requests that it has, and end."""
        self._child.send_signal(by)
        self._child.wait(timeout=30)


@dataclass(kw_only=True)
class RunningShop(ABC):
    """Processes go by the name of their instance, such as `payment-0`."""

    ports: dict[str, int]
    database_url: str
    flags_folder: Path
    processes: dict[str, ShopProcess] = field(default_factory=dict)
    may_be_down: set[str] = field(default_factory=set)

    @abstractmethod
    def targets(self) -> list[Target]:
        """What Prometheus scrapes."""

    def address(self, name: str) -> str:
        return f"{HOST}:{self.ports[name]}"

    def kill(self, name: str) -> None:
        self.may_be_down.add(name)
        self.processes[name].kill()

    def start_again(self, name: str) -> None:
        self.processes[name].start()
        self.wait_until_listening(name)
        self.may_be_down.remove(name)

    def restart(self, name: str) -> None:
        self.kill(name)
        self.start_again(name)

    def replace(self, name: str, new: ShopProcess, drain_by: signal.Signals) -> None:
        """The new process shares the old one's port until it is ready, so that no request is refused."""
        old, old_start = self.processes[name], self._start_time(name)
        new.start()
        self.processes[name] = new
        try:
            new.wait_until_ready(lambda: self._start_time(name) != old_start)
        finally:
            old.drain(drain_by)

    def stop(self, name: str) -> None:
        self.processes[name].stop()

    def wait_until_listening(self, name: str) -> None:
        """A process with no port is not waited for."""

        def is_listening() -> bool:
            with socket.socket() as probe:
                return name not in self.ports or probe.connect_ex((HOST, self.ports[name])) == 0

        self.processes[name].wait_until_ready(is_listening)

    def check_running(self) -> None:
        """Raise, with its log, if a process has ended that was not meant to. That includes the load running out."""
        for name, process in self.processes.items():
            if name not in self.may_be_down:
                process.check_running()

    def _start_time(self, name: str) -> str:
        """Of whichever process on the port takes a new connection."""
        metrics = http.get(f"http://{self.address(name)}/metrics", headers={"connection": "close"})
        return next(line for line in metrics.text.splitlines() if line.startswith("process_start_time_seconds"))
