"""Faults that are easy to pin on the wrong service, or to miss."""

from datetime import timedelta

import pytest

from investigator import investigate
from tests.support.shop import ALERT, CALLS_CSV, END, ONSET, ROUTES, SERVICES, Shop, alert_body, at, during, raised, top

NODES = {"gateway": "node-a", "orders": "node-a", "billing": "node-c", "stock": "node-b", "search": "node-b"}


def together(*changes):
    def change(service, signal, second, value):
        for step in changes:
            value = step(service, signal, second, value)
        return value

    return change


def multiplied(services, signal, factor):
    return lambda service, name, second, value: (
        value * factor if service in services and name == signal and second > ONSET else value
    )


def gone(service):
    return lambda name, signal, second, value: None if name == service and second > ONSET else value


def run(shop, folder, alert=None, calls=False):
    shop.write(folder, alert)
    if calls:
        (folder / "calls.csv").write_text(CALLS_CSV)
    return investigate(folder)


@pytest.mark.parametrize("signals", [("traces",), ("metrics",), ("logs",)])
@pytest.mark.parametrize("delay", [20, 600, 1800])
def test_the_onset_comes_from_the_data_however_late_the_alert(delay, signals, tmp_path):
    shop = Shop(
        [during("billing", 0.8, end=ONSET + delay + 30, error="KeyError")], signals=signals, seconds=ONSET + delay + 30
    )
    cause = run(shop, tmp_path, alert_body(second=ONSET + delay), calls=True).causes[0]
    assert cause.service == "billing"
    assert abs(cause.onset - at(ONSET)) <= timedelta(seconds=15)


@pytest.mark.parametrize("calls", [True, False], ids=["graph", "no graph"])
@pytest.mark.parametrize("step", [1, 60])
@pytest.mark.parametrize(
    ("faults", "metrics", "expected"),
    [
        ([during("stock", own_seconds=0.3)], together(), ("stock", "network")),
        ([during("stock", own_seconds=0.3)], raised("stock", "cpu_utilization", 0.99), ("stock", "cpu")),
        ([during("search", own_seconds=0.1)], raised("search", "memory_bytes", 9e8), ("search", "memory")),
    ],
    ids=["slow", "cpu", "memory"],
)
def test_metrics_alone(faults, metrics, expected, step, calls, tmp_path):
    report = run(Shop(faults, metrics, ("metrics",), step), tmp_path, calls=calls)
    assert top(report)[1:] == expected
    if expected[1] == "network":  # It waits, and metrics cannot tell for what.
        assert report.causes[0].kind_confidence < 1 / 3
        assert "(best guess: network or database or code)" in report.causes[0].summary


def test_metrics_alone_at_five_minutes(tmp_path):
    shop = Shop(
        [during("billing", 0.5, start=5400, end=6000, error="KeyError")], signals=("metrics",), step=300, seconds=6000
    )
    assert top(run(shop, tmp_path, alert_body(second=5800), calls=True)) == ("root_cause", "billing", "code")


def test_metrics_alone_narrow_a_slow_link_down_and_say_what_they_cannot_tell(tmp_path):
    report = run(Shop([during("stock", network_seconds=0.4)], signals=("metrics",)), tmp_path, calls=True)
    assert report.verdict == "inconclusive"
    assert {(cause.service, cause.kind) for cause in report.causes[:2]} == {
        ("stock", "network"),
        ("billing", "network"),
    }


@pytest.mark.parametrize(
    ("fault", "expected"),
    [(during("billing", 0.6, error="KeyError"), ("billing", "code")), (during("stock", down=True), ("stock", "crash"))],
)
def test_logs_alone_follow_the_errors_down(fault, expected, tmp_path):
    assert top(run(Shop([fault], signals=("logs",)), tmp_path)) == ("root_cause", *expected)


@pytest.mark.parametrize("status", [403, 429])
def test_an_outage_made_of_refusals(status, tmp_path):
    routine = during("search", 0.2, start=0, status=404)
    report = run(Shop([routine, during("stock", 0.7, status=status)], signals=("traces",)), tmp_path)
    assert top(report) == ("root_cause", "stock", "config")
    assert f"HTTP {status}" in report.summary.what


def test_a_node_that_two_unrelated_services_share(tmp_path):
    report = run(Shop([during("stock", own_seconds=0.2), during("search", own_seconds=0.2)], nodes=NODES), tmp_path)
    assert top(report) == ("root_cause", "node-b", "node")
    assert all(cause.confidence < 0.1 for cause in report.causes[1:])


def test_two_callees_that_are_slow_to_reach_do_not_frame_the_caller_they_share(tmp_path, monkeypatch):
    monkeypatch.setitem(ROUTES, "/find", ["search", "stock"])
    faults = [during("stock", network_seconds=0.3), during("billing", network_seconds=0.3)]
    report = run(Shop(faults, signals=("traces",)), tmp_path)
    assert {cause.service for cause in report.causes[:2]} == {"stock", "billing"}


def test_one_slow_service_does_not_make_its_node_a_suspect(tmp_path):
    assert top(run(Shop([during("stock", own_seconds=0.2)], nodes=NODES), tmp_path))[:2] == ("root_cause", "stock")


def test_a_service_that_fell_silent(tmp_path):
    report = run(Shop([during("billing", down=True)], gone("billing"), ("metrics",)), tmp_path, calls=True)
    assert top(report) == ("root_cause", "billing", "crash")


def test_a_service_whose_caller_broke_is_not_blamed_for_its_silence(tmp_path):
    assert top(run(Shop([during("orders", error="KeyError")]), tmp_path)) == ("root_cause", "orders", "code")


def test_metrics_that_stop_while_the_service_still_answers_are_no_crash(tmp_path):
    report = run(Shop(metrics=gone("billing")), tmp_path)
    assert report.verdict == "inconclusive" and all(cause.confidence < 0.1 for cause in report.causes)
    assert "the metrics of billing stopped at" in report.gaps[0].reason


def test_a_slow_leak_that_ends_in_a_kill(tmp_path):
    def leak(service, signal, second, value):
        if service == "stock" and signal == "memory_bytes":
            return value + (second * 1e6 if second <= 630 else 0)
        return int(second > 630) if (service, signal) == ("stock", "restarts") else value

    report = run(Shop([during("stock", start=630, end=660, down=True)], leak, ("metrics",)), tmp_path, calls=True)
    assert top(report) == ("root_cause", "stock", "memory")


def test_a_garbage_collectors_sawtooth_is_no_leak(tmp_path):
    def sawtooth(service, signal, second, value):
        return 2e8 + second % 165 * 1e6 if (service, signal) == ("stock", "memory_bytes") else value

    assert run(Shop(metrics=sawtooth), tmp_path).verdict == "no_anomaly"


@pytest.mark.parametrize("signals", [("metrics", "traces", "logs"), ("metrics",)])
def test_a_retry_storm_is_blamed_on_the_failure_that_set_it_off(signals, tmp_path):
    faults = [
        during("billing", 0.9, error="KeyError"),
        *(during(service, start=0, attempts=3) for service in ("orders", "gateway")),
    ]
    assert top(run(Shop(faults, signals=signals), tmp_path, calls=True)) == ("root_cause", "billing", "code")


def test_a_caller_that_multiplies_its_calls_is_blamed_for_the_overload(tmp_path):
    faults = [during("orders", repeats=6), during("stock", own_seconds=0.1)]
    report = run(Shop(faults, raised("stock", "cpu_utilization", 0.99)), tmp_path)
    assert top(report) == ("root_cause", "orders", "traffic")
    assert "orders makes more calls to " in report.summary.what
    assert report.actions[0].description.startswith("Find what has made orders repeat its calls to ")


def test_a_surge_that_saturates_one_service_is_a_surge(tmp_path):
    metrics = together(multiplied(SERVICES, "request_rate", 5), raised("stock", "cpu_utilization", 0.99))
    assert top(run(Shop([during("stock", own_seconds=0.2)], metrics), tmp_path)) == ("root_cause", "gateway", "traffic")


HERRINGS = {
    "more traffic": multiplied(SERVICES, "request_rate", 2.5),
    "a busy job": raised("search", "cpu_utilization", 0.7),
    "a job that takes all the CPU it may": raised("search", "cpu_utilization", 0.99),
    "a cache that filled": raised("search", "memory_bytes", 6e8),
}


@pytest.mark.parametrize("name", HERRINGS)
def test_a_red_herring_alone_is_no_cause(name, tmp_path):
    assert run(Shop(metrics=HERRINGS[name]), tmp_path).verdict != "root_cause"


@pytest.mark.parametrize("name", HERRINGS)
def test_a_red_herring_does_not_draw_the_blame_from_a_real_fault(name, tmp_path):
    report = run(Shop([during("billing", 0.5, error="KeyError")], HERRINGS[name]), tmp_path)
    assert top(report) == ("root_cause", "billing", "code")
    assert all(cause.confidence < 0.2 for cause in report.causes[1:])


def test_a_blip_that_passed_is_no_cause(tmp_path):
    assert (
        run(Shop([during("stock", start=ALERT - 30, end=ALERT - 24, own_seconds=1)]), tmp_path).verdict != "root_cause"
    )


def test_a_new_warning_is_no_cause(tmp_path):
    lines = [("INFO", "request accepted"), ("WARN", "the old endpoint is deprecated"), ("INFO", "work done")]
    assert run(Shop([during("search", end=END, lines=lines)]), tmp_path).verdict != "root_cause"


def test_a_little_jitter_on_the_way_does_not_keep_the_network_from_being_ruled_out(tmp_path):
    def jitter(service, second, instance, draw):
        return {"network_seconds": 0.012} if service == "stock" and second >= ONSET and draw < 0.3 else {}

    report = run(Shop([during("stock", backend_seconds=0.5), jitter]), tmp_path)
    assert top(report) == ("root_cause", "stock", "database")
    (network,) = (
        hypothesis for hypothesis in report.hypotheses if (hypothesis.service, hypothesis.kind) == ("stock", "network")
    )
    assert (network.status, "it accounts for" in network.reason) == ("eliminated", True)
