"""Nothing that got a 202 is lost or told twice, whatever dies."""

import os
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.incidents.intake.bodies import firing, group
from tests.support.service import RunningService, living, workers
from tests.support.shop import Shop
from tests.support.slack import FakeSlack
from tests.support.stand_in import HangingSource, Reply
from tests.support.waiting import eventually

pytestmark = pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="worker processes are found in /proc")


@pytest.fixture
def source():
    with HangingSource() as source:
        yield source
        source.released.set()


@pytest.fixture
def slack():
    with FakeSlack() as slack:
        yield slack


@pytest.fixture
def settings(source, slack):
    return {
        "INVESTIGATOR_JAEGER__URL": source.url,
        "INVESTIGATOR_JAEGER__API": "v3",  # So that the first request names the service.
        "INVESTIGATOR_JAEGER__TIMEOUT_SECONDS": 600,  # Far longer than a stop is given, so a stop cannot wait it out.
        "INVESTIGATOR_SLACK__WEBHOOK_URL": slack.webhook_url,
    }


def assert_told_once(service, slack, *incidents):
    """New messages leave in order, so once a later incident's has arrived, no second copy is on its way."""
    for incident in incidents:
        service.wait_for_report(incident)
        eventually(lambda incident=incident: incident in str(slack.messages), what="its message")  # A retry may wait.
    (later,) = service.post(group(firing("Later", "later")))
    eventually(lambda: later in str(slack.messages), what="the later message")
    for incident in incidents:
        assert [revision["error"] for revision in service.incident(incident)["revisions"]] == [None]
        assert sum(incident in str(message) for message in slack.messages) == 1


def test_investigations_survive_every_way_of_stopping(tmp_path, settings, source, slack):
    with RunningService(tmp_path, cold_workers=True, **settings) as service:
        incidents = service.post(group(firing("Held", "held")))
        for stop, status in ((signal.SIGKILL, -9), (signal.SIGTERM, 0), (signal.SIGINT, 130)):
            source.wait_until_asked("held")
            started = workers(service)
            incidents += service.post(group(firing(stop.name, stop.name)))
            service.process.send_signal(stop)
            assert service.process.wait(60) == status
            assert started
            eventually(lambda started=started: not started & living().keys(), what="the workers to end")
            service.client.close()
            source.requests.clear()
            service.start()
        assert slack.messages == []
        source.released.set()
        assert_told_once(service, slack, *incidents)
    assert {line.split()[2] for line in service.log.read_text().splitlines()} == {"INFO"}


def test_a_killed_worker_costs_no_investigation_and_disturbs_no_other(tmp_path, settings, source, slack):
    with RunningService(tmp_path, cold_workers=True, **settings, INVESTIGATOR_WORKERS=2) as service:
        incidents = service.post(group(firing("One", "one"), firing("Two", "two")))
        source.wait_until_asked("one")
        source.wait_until_asked("two")
        victim, bystander = workers(service)
        os.kill(victim, signal.SIGKILL)
        eventually(lambda: workers(service) - {victim, bystander}, what="a new worker")
        source.released.set()
        assert_told_once(service, slack, *incidents)
        assert bystander in workers(service)
    assert service.log.read_text().count("the worker process ended on signal 9") == 1


def test_an_investigation_that_keeps_failing_is_recorded_and_announced(tmp_path, slack):
    recording = Shop(signals=("metrics",)).write(tmp_path / "shop")
    with RunningService(
        tmp_path, "--recording", recording, INVESTIGATOR_SLACK__WEBHOOK_URL=slack.webhook_url
    ) as service:
        recording.rename(tmp_path / "moved")
        (incident,) = service.post(group(firing("Errors", "gateway")))
        (message,) = eventually(lambda: slack.messages)
        failed = service.incident(incident)
        (tmp_path / "moved").rename(recording)
        assert service.wait_for_report(*service.post(group(firing("Later", "later"))))
    assert "Errors on gateway failed" in message["text"]
    assert failed["report"] is None
    assert ["no such folder" in revision["error"] for revision in failed["revisions"]] == [True]


def test_a_message_outlasts_a_slack_outage_and_a_restart(tmp_path, slack):
    slack.scripted = [Reply(503, f"No route to {slack.webhook_url}")] * 1000
    with RunningService(tmp_path, INVESTIGATOR_SLACK__WEBHOOK_URL=slack.webhook_url) as service:
        (incident,) = service.post(group(firing("Errors", "gateway")))
        eventually(lambda: "Slack answered HTTP 503" in service.log.read_text())
        service.stop()
        slack.scripted = []
        service.start()
        assert_told_once(service, slack, incident)
    assert "B000" not in service.log.read_text()


@contextmanager
def outage(postgres, url):
    name = url.rpartition("/")[2]
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        connection.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name])
        try:
            yield
        finally:
            connection.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


def test_a_database_outage_gets_503_and_costs_no_investigation(tmp_path, settings, source, slack, postgres):
    url = postgres.create_database()
    with RunningService(tmp_path, **settings, INVESTIGATOR_DATABASE_URL=url) as service:
        (incident,) = service.post(group(firing("Held", "held")))
        source.wait_until_asked("held")
        with outage(postgres, url):
            source.released.set()
            assert service.client.post("/webhooks/alertmanager", json=group(firing("Unstored"))).status_code == 503
            assert [service.client.get(path).status_code for path in ("/readyz", "/healthz")] == [503, 200]
            eventually(
                lambda: service.log.read_text().count("investigation 1 failed") >= 3, what="every attempt to be spent"
            )
        assert [summary["id"] for summary in service.incidents()] == [incident]
        assert_told_once(service, slack, incident)


def test_a_full_disk_or_a_lost_file_gets_503_and_the_service_recovers_by_itself(tmp_path, settings, source, slack):
    def allow_writes(allowed):
        """With no file allowed to grow, each write fails as on a full disk."""
        for process in (service.process.pid, *workers(service)):
            resource.prlimit(process, resource.RLIMIT_FSIZE, (-1 if allowed else 0, -1))

    def status(path):
        return service.client.get(path).status_code

    def refusal():
        reply = service.client.post("/webhooks/alertmanager", json=group(firing("Unstored")))
        return reply.status_code, reply.headers.get("Retry-After")

    with RunningService(tmp_path, cold_workers=True, **settings, INVESTIGATOR_TAKEOVER_SECONDS=2) as service:
        incidents = service.post(group(firing("Held", "held"), firing("Waiting", "waiting")))
        source.wait_until_asked("held")
        allow_writes(False)
        source.released.set()
        assert refusal() == (503, "5")
        eventually(lambda: status("/readyz") == 503, what="the service to notice")
        assert [status("/healthz"), status("/api/incidents"), service.metric("investigator_database_up")] == [
            200,
            200,
            0,
        ]
        allow_writes(True)
        eventually(lambda: status("/readyz") == 200, what="the service to recover")
        (tmp_path / "data").rename(tmp_path / "unmounted")
        assert [refusal(), status("/readyz")] == [(503, "5"), 503]
        (tmp_path / "unmounted").rename(tmp_path / "data")
        assert_told_once(service, slack, *incidents)
        assert sorted(incident["title"].split()[0] for incident in service.incidents()) == ["Held", "Later", "Waiting"]
