"""200 alerts in 20 services and an unrelated fault, through the real service with two workers, on real Prometheus."""

import random
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.incidents.intake.bodies import group
from tests.servers import run_prometheus
from tests.support import storm
from tests.support.dialects import history
from tests.support.eras import Eras
from tests.support.service import RunningService
from tests.support.slack import FakeSlack
from tests.support.waiting import eventually

GROUPINGS = (["service"], ["alertname"], ["service", "alertname"], ["namespace"])


def run() -> bool:
    with run_prometheus() as prometheus:
        era = Eras(prometheus.url).add(history(storm.DIALECT, storm.fleet()))
        results = [_storm(era, by) for by in GROUPINGS]
    return all(results)


def _storm(era, by: list[str]) -> bool:
    with ExitStack() as stack:
        slack, folder = stack.enter_context(FakeSlack()), Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = {"PROMETHEUS__URL": era.url, "WORKERS": 2, "SLACK__DIGEST__ENABLED": False}
        settings |= {
            "SLACK__API_URL": slack.api_url,
            "SLACK__BOT_TOKEN": slack.bot_token,
            "SLACK__CHANNEL": "#incidents",
        }
        service = stack.enter_context(
            RunningService(folder, **{f"INVESTIGATOR_{name}": value for name, value in settings.items()})
        )
        alerts = storm.alerts(era.at(600)) + storm.alerts(era.at(600), ["search"], storm.RULES[:2])
        groups = list(storm.grouped(alerts, by).items())
        random.Random(0).shuffle(groups)
        for key, members in groups:
            service.post(group(*members, key=key))

        def at_rest():
            cases = [service.incident(incident["id"]) for incident in service.incidents()]
            time.sleep(3)  # Longer than the gauge takes to follow.
            is_busy = any(case["looking"] for case in cases) or service.metric("investigator_outbox_waiting")
            return not is_busy and cases

        found = sorted(
            (summary["cause"]["service"], len(summary["alerts"])) for summary in eventually(at_rest, timeout=300)
        )
        requests = {
            outcome: service.metric("investigator_backend_requests_total", outcome=outcome)
            for outcome in ("answered", "shared")
        }
        print(
            f"By {' and '.join(by)}, in {len(groups)} groups: {found}, in {len(slack.posts())} Slack messages, from "
            f"{service.metric('investigator_looks_total'):.0f} investigations. "
            f"Prometheus got {requests['answered']:.0f} "
            f"requests, and {requests['shared']:.0f} more were shared.",
            flush=True,
        )
        return found == [("ledger", 200), ("search", 2)] and len(slack.posts()) == 2
