"""/readyz on a real service, while its database is locked, frozen or only busy."""

import signal
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import psutil
import psycopg

from tests.incidents.intake.bodies import firing, group
from tests.support.service import RunningService
from tests.support.waiting import eventually

GIVES_UP_SECONDS = 15  # Half the time for which a write waits for a lock.


def status(service):
    return service.client.get("/readyz", timeout=5).status_code


def assert_unready_during(trouble, service):
    with trouble:
        end = time.monotonic() + GIVES_UP_SECONDS
        while status(service) == 200:
            assert time.monotonic() < end
            time.sleep(0.1)
        assert [status(service), service.metric("investigator_database_up")] == [503, 0]
        assert service.client.get("/healthz").status_code == 200
    eventually(lambda: status(service) == 200, what="the service to recover")
    assert service.post(group(firing("Afterwards")))


@contextmanager
def locked_file(file):
    with closing(sqlite3.connect(file, timeout=30)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def locked_table(url):
    with psycopg.connect(url) as connection:
        connection.execute("LOCK TABLE alerts IN SHARE MODE")  # As CREATE INDEX does.
        yield


@contextmanager
def frozen(url):
    """This test's own server stops, and its kernel still acknowledges every packet."""
    with psycopg.connect(url) as connection:
        server = psutil.Process(connection.info.backend_pid).parent()
    server.suspend()
    sessions = server.children()
    try:
        for session in sessions:
            with suppress(psutil.NoSuchProcess):
                session.send_signal(signal.SIGSTOP)
        yield
    finally:
        for process in (*sessions, server):
            with suppress(psutil.NoSuchProcess):
                process.resume()


def test_a_locked_file_is_unready_and_a_busy_one_is_not(tmp_path):
    def write(number):
        while not enough.is_set():
            service.post(group(firing(f"Busy{number}")))

    with RunningService(tmp_path) as service:
        assert_unready_during(locked_file(tmp_path / "data" / "investigator.db"), service)
        enough, seen = threading.Event(), set()
        with ThreadPoolExecutor(8) as writers:
            writing = [writers.submit(write, number) for number in range(8)]
            try:
                end = time.monotonic() + 6  # Longer than it takes to be unready.
                while time.monotonic() < end:
                    seen.add(status(service))
                    time.sleep(0.1)
            finally:
                enough.set()
        assert [writer.exception() for writer in writing] == [None] * 8
    assert seen == {200}


def test_a_postgresql_that_is_locked_or_frozen_is_unready(tmp_path, postgres):
    url = postgres.create_database()
    with RunningService(tmp_path, INVESTIGATOR_DATABASE_URL=url) as service:
        assert_unready_during(locked_table(url), service)
        assert_unready_during(frozen(url), service)
