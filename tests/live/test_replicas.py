"""Two replicas on real PostgreSQL, as one timeline, since each start costs seconds."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg

from tests.incidents.intake.bodies import firing, group
from tests.servers.network import answers
from tests.support.service import RunningService
from tests.support.slack import FakeSlack
from tests.support.stand_in import HangingSource
from tests.support.waiting import eventually


def test_replicas_share_all_take_over_drain_and_come_back_from_a_backup(tmp_path, postgres):
    url = postgres.create_database()
    with ExitStack() as stack:
        source, slack = stack.enter_context(HangingSource()), stack.enter_context(FakeSlack())
        stack.callback(source.released.set)
        settings = {"JAEGER__URL": source.url, "JAEGER__API": "v3", "JAEGER__TIMEOUT_SECONDS": 600}
        settings |= {"DATABASE_URL": url, "SLACK__WEBHOOK_URL": slack.webhook_url}
        settings |= {"TAKEOVER_SECONDS": 3, "DRAIN_SECONDS": 120, "ALERTS__MAX_WAITING": 1}
        settings = {f"INVESTIGATOR_{name}": value for name, value in settings.items()}
        one, other = (RunningService(tmp_path / name, **settings) for name in ("one", "other"))
        with ThreadPoolExecutor(2) as pool:  # At once, on an empty database.
            list(pool.map(stack.enter_context, (one, other)))
        stack.callback(one.process.kill)

        def keep_busy(service, name):
            (incident,) = service.post(group(firing(name, name)))
            source.wait_until_asked(name)
            return incident

        def told_once(*incidents):
            eventually(
                lambda: all(incident_id in str(slack.messages) for incident_id in incidents), what="the messages"
            )
            return [sum(incident_id in str(message) for message in slack.messages) for incident_id in incidents] == [
                1
            ] * len(incidents)

        # Each has one worker, so each takes one investigation. The third waits, and the fourth is past the limit.
        held = [keep_busy(one, "first"), keep_busy(one, "second")]
        assert other.post(group(firing("first", "first"))) == held[:1]
        held += other.post(group(firing("third", "third")))
        refused = one.client.post("/webhooks/alertmanager", json=group(firing("fourth", "fourth")))
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "30")

        one.process.kill()
        source.released.set()
        assert all(map(other.wait_for_report, held)) and told_once(*held)
        assert other.metric("investigator_takeovers_total") == 1
        assert [len(other.incident(incident_id)["revisions"]) for incident_id in held] == [1, 1, 1]

        # The database is lost, and comes back empty.
        postgres.run("pg_dump", "--format=custom", f"--file={tmp_path / 'backup'}", url)
        recordings = [other.client.get(f"/api/incidents/{incident_id}/recording").content for incident_id in held]
        with psycopg.connect(postgres.url, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")
            assert other.client.post("/webhooks/alertmanager", json=group(firing("Unstored"))).status_code == 503
            connection.execute(f"CREATE DATABASE {url.rpartition('/')[2]}")
        eventually(lambda: answers(f"{other.url}/api/incidents"), what="new tables")

        # A stop waits for the investigation under way, and for its message.
        source.released.clear()
        drained = keep_busy(other, "drained")
        other.process.send_signal(signal.SIGTERM)
        eventually(lambda: not answers(f"{other.url}/healthz"), what="the port to close")
        source.released.set()
        assert other.process.wait(120) == 0
        assert drained in str(slack.messages)

        restored = postgres.create_database()
        postgres.run("pg_restore", "--single-transaction", "--no-owner", f"--dbname={restored}", tmp_path / "backup")
        other.settings["INVESTIGATOR_DATABASE_URL"] = restored
        other.client.close()
        other.start()
        assert [
            other.client.get(f"/api/incidents/{incident_id}/recording").content for incident_id in held
        ] == recordings
        assert other.client.get(f"/incidents/{held[0]}").is_success
        assert told_once(*other.post(group(firing("after", "after"))), *held, drained)
