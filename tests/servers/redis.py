"""A real Redis, which saves nothing and asks for no password."""

import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tests.servers.folders import run_folder
from tests.servers.network import HOST, free_port
from tests.servers.process import Process
from tests.servers.programs import apt_program


@dataclass(frozen=True)
class Redis:
    port: int

    @property
    def url(self) -> str:
        return f"redis://{HOST}:{self.port}"


@contextmanager
def run_redis() -> Iterator[Redis]:
    program, server = apt_program("redis-server", "redis-server"), Redis(free_port())
    command = [program, "--bind", HOST, "--port", str(server.port), "--save", ""]
    with run_folder("redis") as folder, Process("redis", command, folder, stop_signal=signal.SIGKILL) as process:
        process.wait_until_ready(lambda: _listens(server.port))
        yield server


def _listens(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0
