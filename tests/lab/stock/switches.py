"""Things to do to the stock shop. Each is undone when its block ends."""

import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import psycopg

from tests.lab.stock import host
from tests.lab.stock.deployment import FEATURES_FILE, RELEASES, SERVER_TIMEOUT, Release, StockShop
from tests.lab.switches import Switch, meanwhile
from tests.servers.programs import apt_program

# Redis and the disk each fill in about eight seconds.
_STEP_SECONDS, _REDIS_STEP_BYTES, _DISK_STEP_BYTES = 0.25, 900_000, 2 << 20


def released(service: str, release: Release) -> Switch:
    @contextmanager
    def switch(shop: StockShop) -> Iterator[None]:
        shop.roll_out(service, release)
        try:
            yield
        finally:
            shop.roll_out(service, RELEASES[service])

    return switch


def catalog_feature(name: str) -> Switch:
    @contextmanager
    def switch(shop: StockShop) -> Iterator[None]:
        shop.host.path(FEATURES_FILE).write_text(name)
        try:
            yield
        finally:
            shop.host.path(FEATURES_FILE).write_text("")
            shop.roll_out("catalog", RELEASES["catalog"])

    return switch


def proxy_timeout(value: str) -> Switch:
    @contextmanager
    def switch(shop: StockShop) -> Iterator[None]:
        shop.reload_proxy(value)
        try:
            yield
        finally:
            shop.reload_proxy(SERVER_TIMEOUT)

    return switch


@contextmanager
def worker_may_give_up(shop: StockShop) -> Iterator[None]:
    """Celery exits on some of a broker's errors, and after others waits ever longer to reconnect."""
    shop.may_be_down.add("worker")
    try:
        yield
    finally:
        shop.restart("worker")


@contextmanager
def redis_stopped(shop: StockShop) -> Iterator[None]:
    shop.may_be_down.add("redis")
    shop.stop("redis")
    try:
        yield
    finally:
        shop.start_again("redis")


@contextmanager
def redis_filled(shop: StockShop) -> Iterator[None]:
    """By a job that writes large keys with no expiry, and keeps trying."""
    keys: list[str] = []

    def redis(*words: str) -> None:
        command = [apt_program("redis-cli", "redis-server"), "-u", shop.redis_url, *words]
        subprocess.run(command, capture_output=True, check=True)

    def fill(over: threading.Event) -> None:
        while not over.wait(_STEP_SECONDS):
            keys.append(f"feed:{len(keys)}")
            # Not SET: a large command counts as used memory, and would be refused with room left for small ones.
            redis("SETRANGE", keys[-1], str(_REDIS_STEP_BYTES), "x")

    try:
        with meanwhile(fill):
            yield
    finally:
        redis("DEL", *keys)


@contextmanager
def migration_left_open(shop: StockShop) -> Iterator[None]:
    with psycopg.connect(shop.database_url, application_name="psql") as connection:
        connection.execute("ALTER TABLE orders ADD COLUMN note text")
        try:
            yield
        finally:
            connection.rollback()


@contextmanager
def connections_taken(shop: StockShop) -> Iterator[None]:
    """Those of the whole server, but for the few that it keeps for superusers."""

    def take(over: threading.Event) -> None:
        with ExitStack() as held:
            while not over.is_set():
                try:
                    connection = psycopg.connect(shop.app_database_url, application_name="reporting", autocommit=True)
                except psycopg.OperationalError:
                    over.wait(_STEP_SECONDS)
                    continue
                held.enter_context(connection).execute("SELECT count(*) FROM orders")
                over.wait(_STEP_SECONDS / 8)

    with meanwhile(take):
        yield


@contextmanager
def disk_filled(shop: StockShop) -> Iterator[None]:
    """By a backup that keeps trying. It never writes more than the small disk holds."""
    backup = shop.host.path(f"{host.DISK}/shop.dump")

    def fill(over: threading.Event) -> None:
        with backup.open("wb", buffering=0) as file:
            while not over.wait(_STEP_SECONDS) and file.tell() < host.DISK_BYTES:
                with suppress(OSError):
                    file.write(bytes(_DISK_STEP_BYTES))

    try:
        with meanwhile(fill):
            yield
    finally:
        backup.unlink()
