"""Memory over 1,000 investigations, all in one worker process, on real Prometheus and with messages to Slack's app."""

import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.bench.fleet import STACKS, services
from tests.servers import run_prometheus
from tests.support import dialects
from tests.support.eras import Eras
from tests.support.service import RunningService
from tests.support.slack import FakeSlack
from tests.support.waiting import eventually

INVESTIGATIONS, STRETCH, TARGET_GROWTH = 1000, 100, 1.05
_AT_ONCE = 10
_SETTLE_SECONDS = 1
_MEASURES = {"The service": "process_resident_memory_bytes", "Its worker": "investigator_workers_memory_bytes"}


def run() -> bool:
    with ExitStack() as stack:
        prometheus, slack = stack.enter_context(run_prometheus()), stack.enter_context(FakeSlack())
        era = Eras(prometheus.url).add(dialects.history(STACKS["with a service graph"], services(10)))
        settings = {"PROMETHEUS__URL": era.url, "SLACK__API_URL": slack.api_url, "SLACK__BOT_TOKEN": slack.bot_token}
        settings = {
            f"INVESTIGATOR_{name}": value for name, value in (settings | {"SLACK__CHANNEL": "#incidents"}).items()
        }
        service = stack.enter_context(
            RunningService(Path(stack.enter_context(tempfile.TemporaryDirectory())), **settings)
        )
        readings = {name: [] for name in _MEASURES}
        for first in range(0, INVESTIGATIONS, _AT_ONCE):
            # Each comes resolved, so it is an incident of its own, and at its own time, so it asks its own queries.
            for number in range(first, first + _AT_ONCE):
                labels = {"alertname": f"Trouble{number}", "service": "gateway"}
                alert = {"status": "resolved", "labels": labels, "startsAt": era.at(540 + number % 60).isoformat()}
                (last,) = service.post({"groupKey": str(number), "alerts": [alert]})
            eventually(lambda last=last: time.sleep(0.3) or service.incident(last)["report"], timeout=300)
            # What a job holds while it runs is not growth, and varies by more than the target.
            eventually(lambda: not service.metric("investigator_workers_busy"))
            time.sleep(_SETTLE_SECONDS)
            for name, metric in _MEASURES.items():
                readings[name].append(service.metric(metric) / 1e6)
        eventually(lambda: service.metric("investigator_looks_total", verdict="root_cause") == INVESTIGATIONS)
    met, size = True, STRETCH // _AT_ONCE
    for name, values in readings.items():
        # The first stretch warms up.
        _, *levels = [statistics.median(values[start : start + size]) for start in range(0, len(values), size)]
        print(
            f"{name}, in MB for each {STRETCH} investigations after the first: "
            f"{' '.join(f'{level:.0f}' for level in levels)}. "
            f"The last is {levels[-1] / levels[0]:.2f}x the first (target {TARGET_GROWTH}x)."
        )
        met &= levels[-1] <= TARGET_GROWTH * levels[0]
    return met
