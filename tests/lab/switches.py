"""Things to do to a running shop. Each is undone when its block ends."""

import itertools
import os
import resource
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psycopg

from tests.lab.database import CREATE_HISTORY_INDEX, DROP_HISTORY_INDEX, execute
from tests.lab.deployment import Deployment
from tests.lab.processes import RunningShop
from tests.lab.shop.config import DEFAULTS, Config
from tests.lab.shop.flags import Flag, Flags

Switch = Callable[[Any], AbstractContextManager[None]]
"""Those that take a RunningShop work in either lab."""

# Both together stay under the scrape timeout, so a starved process is still up.
_STOPPED_SECONDS, _RUNNING_SECONDS = 0.6, 0.1
# Far less than a connection waits in a pool for its turn, so none is alive when it is used.
_CUT_EVERY_SECONDS = 0.1


def flag(which: Flag, replica: int | None = None, *, value: str = "") -> Switch:
    @contextmanager
    def switch(shop: RunningShop) -> Iterator[None]:
        flags = Flags(str(shop.flags_folder), replica)
        flags.turn_on(which, value)
        try:
            yield
        finally:
            flags.turn_off(which)

    return switch


def together(*switches: Switch) -> Switch:
    @contextmanager
    def switch(shop: RunningShop) -> Iterator[None]:
        with ExitStack() as stack:
            for switche in switches:
                stack.enter_context(switche(shop))
            yield

    return switch


def killed(name: str) -> Switch:
    @contextmanager
    def switch(shop: RunningShop) -> Iterator[None]:
        shop.kill(name)
        try:
            yield
        finally:
            shop.start_again(name)

    return switch


def frozen(name: str) -> Switch:
    return lambda shop: _stopped([shop.processes[name].pid])


def starved(node: str, *, in_turn: bool) -> Switch:
    """Tenants of a node that is short of CPU run in turn. Those of a machine that is paused all stop together."""

    @contextmanager
    def switch(shop: Deployment) -> Iterator[None]:
        pids = [shop.processes[service.name].pid for service in shop.layout.services if service.node == node]
        turns = [[other for other in pids if other != pid] for pid in pids] if in_turn else [[]]

        def throttle(over: threading.Event) -> None:
            for waiting in itertools.cycle(turns):
                with _stopped(waiting):
                    if over.wait(_RUNNING_SECONDS):
                        return
                with _stopped(pids):
                    over.wait((_STOPPED_SECONDS + _RUNNING_SECONDS) / len(turns) - _RUNNING_SECONDS)

        with meanwhile(throttle):
            yield

    return switch


def memory_limit(name: str, spare_bytes: int) -> Switch:
    """The kernel refuses the process more than `spare_bytes` beyond what it has now."""

    @contextmanager
    def switch(shop: Deployment) -> Iterator[None]:
        pid = shop.processes[name].pid
        used_kib = int(Path(f"/proc/{pid}/status").read_text().partition("VmData:")[2].split()[0])
        limit = used_kib * 1024 + spare_bytes
        resource.prlimit(pid, resource.RLIMIT_DATA, (limit, limit))
        try:
            yield
        finally:
            shop.restart(name)

    return switch


def database_connections_cut(program: str) -> Switch:
    """Again and again, since the pool replaces each connection that it finds dead."""

    @contextmanager
    def switch(shop: Deployment) -> Iterator[None]:
        def cut(over: threading.Event) -> None:
            with psycopg.connect(shop.database_url, autocommit=True) as connection:
                while not over.wait(_CUT_EVERY_SECONDS):
                    connection.execute(
                        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                        " WHERE datname = current_database() AND application_name = %s",
                        [program],
                    )

        try:
            with meanwhile(cut):
                yield
        finally:
            shop.restart(f"{program}-0")

    return switch


def reconciling(payment_type: str) -> Switch:
    @contextmanager
    def switch(shop: Deployment) -> Iterator[None]:
        # The batch's number sets how long it takes, and every run should start with short ones.
        execute(shop.database_url, "ALTER SEQUENCE ledger_batches RESTART")
        with flag(Flag.RECONCILIATION, value=payment_type)(shop):
            yield

    return switch


def restarted_afterwards(name: str) -> Switch:
    """For harm that stays in a process once its cause is gone."""

    @contextmanager
    def switch(shop: RunningShop) -> Iterator[None]:
        try:
            yield
        finally:
            shop.restart(name)

    return switch


@contextmanager
def history_index_dropped(shop: RunningShop) -> Iterator[None]:
    execute(shop.database_url, DROP_HISTORY_INDEX)
    try:
        yield
    finally:
        execute(shop.database_url, CREATE_HISTORY_INDEX)


def setting(name: str, value: str) -> Switch:
    @contextmanager
    def switch(shop: Deployment) -> Iterator[None]:
        config = Config(shop.settings.config_file)
        config.write(DEFAULTS | {name: value})
        try:
            yield
        finally:
            config.write(DEFAULTS)

    return switch


def rolled_out(name: str, version: str, *, back_to: str) -> Switch:
    @contextmanager
    def switch(shop: Deployment) -> Iterator[None]:
        shop.roll_out(name, version)
        try:
            yield
        finally:
            shop.roll_out(name, back_to)

    return switch


@contextmanager
def meanwhile(work: Callable[[threading.Event], None]) -> Iterator[None]:
    """Run the work in a thread, and tell it when the block is over."""
    over = threading.Event()
    thread = threading.Thread(target=work, args=(over,))
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


@contextmanager
def _stopped(pids: Sequence[int]) -> Iterator[None]:
    with ExitStack() as stack:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
            stack.callback(os.kill, pid, signal.SIGCONT)
        yield
