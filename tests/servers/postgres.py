"""A real PostgreSQL, which trusts every connection from this machine."""

import signal
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg
from psycopg import sql

from tests.servers.folders import hand_over_to_unprivileged_user, run_folder
from tests.servers.network import HOST, free_port
from tests.servers.process import Process
from tests.servers.programs import apt_program


@dataclass(frozen=True)
class Postgres:
    port: int
    log: Path

    @property
    def url(self) -> str:
        return self._url_of("postgres")

    def create_database(self, prefix: str = "test", template: str = "template1") -> str:
        """Copy the template, by default an empty one, to a name of its own, and return its URL."""
        name = f"{prefix}_{uuid.uuid4().hex[:8]}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(sql.SQL("CREATE DATABASE {} TEMPLATE {}").format(*map(sql.Identifier, (name, template))))
        return self._url_of(name)

    def run(self, program: str, *arguments: object) -> None:
        """One of its client programs."""
        subprocess.run([_program_folder() / program, *map(str, arguments)], check=True, timeout=120)

    def _url_of(self, database: str) -> str:
        return f"postgresql://postgres@{HOST}:{self.port}/{database}"


@contextmanager
def run_postgres(*flags: str) -> Iterator[Postgres]:
    programs = _program_folder()
    with run_folder("postgres") as folder:
        server = Postgres(free_port(), folder / "postgres.log")
        user = hand_over_to_unprivileged_user(folder)
        initdb = [programs / "initdb", "--pgdata=data", "--username=postgres", "--auth=trust", "--no-sync"]
        Process("initdb", [*initdb, "--encoding=UTF8", "--locale=C"], folder, user=user).run_to_end()
        command = [
            programs / "postgres",
            "-Ddata",
            f"--listen_addresses={HOST}",
            f"--port={server.port}",
            "--unix_socket_directories=",
            # The data is thrown away, and a slow disk would show up as latency in the lab.
            "--fsync=off",
            "--full_page_writes=off",
            *flags,
        ]
        # On SIGTERM it would wait for its clients to leave.
        with Process("postgres", command, folder, user=user, stop_signal=signal.SIGINT) as process:
            process.wait_until_ready(lambda: _accepts_connections(server.url))
            yield server


def _program_folder() -> Path:
    """Debian keeps the server's programs off PATH, in one folder for each major version."""
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    newest = max(installed, key=lambda initdb: float(initdb.parents[1].name), default=None)
    return apt_program("initdb", "postgresql", newest and newest.parent).parent


def _accepts_connections(url: str) -> bool:
    try:
        psycopg.connect(url, connect_timeout=2).close()
    except psycopg.OperationalError:
        return False
    return True
