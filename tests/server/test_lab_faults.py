"""The real service, on recordings of the lab's faults that the tests do not run live. `scripts/bench lab` does."""

import json
from contextlib import contextmanager
from datetime import datetime, timedelta

import pytest

from tests.lab import FAULTS
from tests.support.harness import LAB
from tests.support.lab_faults import LIVE_FAULT, assert_is_stored_and_told


@pytest.mark.parametrize("name", [name for name in FAULTS if name != LIVE_FAULT])
def test_a_fault_is_named_in_the_stored_report_and_in_slack(name, tmp_path):
    body = json.loads((LAB / name / "alert.json").read_text())
    (alert,) = body["alerts"]
    ended = datetime.fromisoformat(alert["startsAt"]) + timedelta(seconds=10)

    @contextmanager
    def firing(service):
        service.post(body)
        yield
        service.post(body | {"alerts": [alert | {"status": "resolved", "endsAt": ended.isoformat()}]})

    assert_is_stored_and_told(name, firing, tmp_path, LAB / name)
