"""5,000 alerts, each delivered twice, with kill -9 at random moments: on SQLite, and on two replicas with PostgreSQL.

BENCH_SEED repeats a run's order and pauses.
"""

import json
import os
import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx
import sqlalchemy as sa

from investigator.infra.db import outbox, schema
from investigator.infra.db.database import Database
from tests.incidents.intake.bodies import firing, group
from tests.servers import run_postgres
from tests.support.harness import LAB
from tests.support.service import RunningService
from tests.support.slack import FakeSlack
from tests.support.waiting import eventually

ALERTS, SERVICES, KILLS, SENDERS = 5000, 100, 10, 8
_RECORDING = LAB / "bad-deploy"
_PAUSE_SECONDS = 0.03  # Between a sender's deliveries, so that they last through all the kills.


def run() -> bool:
    seed = int(os.environ.get("BENCH_SEED") or random.randrange(10**6))
    with run_postgres() as postgres:
        setups = {"SQLite": None, "two replicas on PostgreSQL": postgres.create_database()}
        results = [_soak(f"{name} (seed {seed})", url, random.Random(seed)) for name, url in setups.items()]
    return all(results)


def _deliveries(chance: random.Random) -> list[dict]:
    """Each alert twice, as from two Alertmanagers. Four of the services are in the recording, and share a fault."""
    start = json.loads((_RECORDING / "alert.json").read_text())["alerts"][0]["startsAt"]
    names = ["gateway", "checkout", "payment", "inventory", *(f"service{n}" for n in range(SERVICES - 4))]
    once = [
        group(firing("Errors", name, pod=f"pod{n}") | {"startsAt": start, "fingerprint": str(n)}, key=name)
        for n in range(ALERTS)
        for name in [names[n * SERVICES // ALERTS]]
    ]
    # Roughly in order, so that new incidents keep coming, and the twin is anything from at once to much later.
    timed = [(n + chance.expovariate(1 / 200), body) for n, body in enumerate(once) for _ in range(2)]
    return [body for _, body in sorted(timed, key=lambda row: row[0])]


def _soak(name: str, url: str | None, chance: random.Random) -> bool:
    with ExitStack() as stack:
        folder, slack = Path(stack.enter_context(tempfile.TemporaryDirectory())), stack.enter_context(FakeSlack())
        settings = {"INVESTIGATOR_DATABASE_URL": url or f"sqlite:///{folder}/investigator.db"}
        settings["INVESTIGATOR_SLACK__WEBHOOK_URL"] = slack.webhook_url
        replicas = [
            stack.enter_context(RunningService(folder / str(n), "--recording", _RECORDING, **settings))
            for n in range(2 if url else 1)
        ]
        database = stack.enter_context(closing(Database(settings["INVESTIGATOR_DATABASE_URL"])))
        senders = _Senders(_deliveries(chance), [replica.webhook_url for replica in replicas])
        lost, amid = set(), Counter()
        for kill in range(KILLS):
            time.sleep(chance.uniform(0.5, 5))
            victim = chance.choice(replicas)
            if len(replicas) > 1 and kill == KILLS // 2:  # The one that never comes back must leave work behind.
                eventually(lambda victim=victim: victim.metric("investigator_workers_busy"), what="an investigation")
            amid.update(deliveries=not senders.is_done, investigations=bool(victim.metric("investigator_workers_busy")))
            victim.stop(kill=True)
            # At once, since an alert's twin would hide that it was lost.
            lost |= senders.accepted() - set(_column(database, schema.alerts.c.fingerprint))
            replicas.remove(victim) if len(replicas) > 1 and kill == KILLS // 2 else victim.start()
        senders.finish()
        (survivor,) = replicas
        eventually(lambda: _is_at_rest(database), timeout=1200, what="the work to end")
        listed = survivor.client.get("/api/incidents?limit=500").json()["incidents"]
        cases = [survivor.incident(incident["id"]) for incident in listed]
        stored = Counter(alert["fingerprint"] for case in cases for alert in case["alerts"])
        lost |= senders.accepted() - stored.keys()
        twice = sum(count > 1 for count in stored.values())
        unreported = sum(
            case["report"] is None or any(revision["error"] for revision in case["revisions"]) for case in cases
        )
        messages = _column(database, schema.outbox.c.payload, schema.outbox.c.channel == outbox.SLACK)
        written = Counter(repr(json.loads(message)["blocks"]) for message in messages)
        arrived = Counter(repr(message["blocks"]) for message in slack.messages)
        missing, repeated = (written - arrived).total(), (arrived - written).total()
        taken = sum(log.read_text().count("Took over") for log in folder.glob("*/service.log"))
    print(
        f"{name}: {len(senders.accepted()):,} alerts got a 202. Of {KILLS} kills, {amid['deliveries']} came amid "
        f"deliveries and {amid['investigations']} amid an investigation, with {taken} takeovers. Lost: {len(lost)}. "
        f"Stored twice: {twice}. {len(cases)} incidents, {unreported} with no report. "
        f"Of {len(messages)} Slack messages, {missing} are missing and {repeated} came twice.",
        flush=True,
    )
    return len(stored) == ALERTS and not (lost or twice or unreported or missing) and repeated <= KILLS


class _Senders:
    """As Alertmanager does, each sends a delivery again until it gets a 202, to whichever replica is next."""

    def __init__(self, deliveries: list[dict], urls: list[str]) -> None:
        self._urls, self._accepted, self._lock = urls, set(), threading.Lock()
        self._pool = ThreadPoolExecutor(SENDERS)
        self._sending = [self._pool.submit(self._send, deliveries[n::SENDERS]) for n in range(SENDERS)]

    @property
    def is_done(self) -> bool:
        return all(future.done() for future in self._sending)

    def accepted(self) -> set[str]:
        with self._lock:
            return set(self._accepted)

    def finish(self) -> None:
        with self._pool:
            for future in self._sending:
                future.result()

    def _send(self, deliveries: list[dict]) -> None:
        with httpx.Client(timeout=60, trust_env=False) as client:

            def is_taken(body):
                with suppress(httpx.TransportError):
                    status = client.post(random.choice(self._urls), json=body).status_code
                    assert status in (202, 503), status
                    return status == 202

            for body in deliveries:
                eventually(lambda body=body: is_taken(body), timeout=120, what="a 202")
                with self._lock:
                    self._accepted.add(body["alerts"][0]["fingerprint"])
                time.sleep(_PAUSE_SECONDS)


def _column(database: Database, column, *which) -> list:
    with database.reading() as connection:
        return list(connection.scalars(sa.select(column).where(*which)))


def _is_at_rest(database: Database) -> bool:
    time.sleep(1)
    marks = schema.incidents.c
    at_work = _column(database, marks.id, marks.look_due_at.is_not(None) | marks.looking_since.is_not(None))
    return not at_work and not _column(database, schema.outbox.c.id, schema.outbox.c.due_at.is_not(None))
