"""What was not measured is unknown: it gives no all-clear, rules nothing out, and lowers the confidence."""

import json
from urllib.parse import urlencode

import pytest

from investigator import investigate
from investigator.analysis.gather.recording import unpack
from investigator.domain.alert import Alert
from investigator.domain.settings import Settings
from investigator.engine.api import investigate_alerts
from tests.support.shop import ALERT, CALLS_CSV, END, ONSET, START, Shop, alert_body, at, during, raised, top
from tests.support.stand_in import Reply, StandIn

BROKEN_BILLING = during("billing", 0.6, error="KeyError")


def reasons(report):
    return " | ".join(gap.reason for gap in report.gaps)


def ruled_out(report):
    return {node.service for node in report.hypotheses if node.parent is None and node.status == "eliminated"}


def without(service, signal):
    return lambda name, its_signal, second, value: None if (name, its_signal) == (service, signal) else value


def edit_spans(folder, change):
    """`change` gets each span with its service and second. It edits the span, or returns False to remove it."""
    lines = [json.loads(line) for line in (folder / "traces.jsonl").read_text().splitlines()]
    for group in (line["resourceSpans"][0] for line in lines):
        service, scope = group["resource"]["attributes"][0]["value"]["stringValue"], group["scopeSpans"][0]
        timed = ((span, int(span["startTimeUnixNano"]) / 1e9 - START.timestamp()) for span in scope["spans"])
        scope["spans"] = [span for span, second in timed if change(service, second, span) is not False]
    (folder / "traces.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder


def series(folder, alerting, **services):
    """Metrics alone. Each service has its requests a second, and its error ratio from the onset on."""
    rows = ["time,service,signal,value"]
    for second in range(0, END, 15):
        for name, (rate, failing) in services.items():
            rows.append(f"{at(second).isoformat()},{name},request_rate,{rate}")
            if failing is not None:
                rows.append(f"{at(second).isoformat()},{name},error_ratio,{failing if second > ONSET else 0}")
    (folder / "metrics.csv").write_text("\n".join(rows) + "\n")
    (folder / "alert.json").write_text(json.dumps(alert_body(alerting, name="HighErrorRate")))
    return folder


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        *((name, "no_anomaly") for name in ("HighErrorRate", "gateway_5xx", "Slow API responses", "ErrorBudgetBurn")),
        *((name, "inconclusive") for name in ("No orders placed", "BackupFailed", "DiskLatencyHigh", "High4xxRate")),
    ],
)
def test_calm_requests_disprove_only_an_alert_on_requests(name, verdict, tmp_path):
    report = investigate(Shop(signals=("metrics",)).write(tmp_path, alert_body(name=name)))
    assert report.verdict == verdict
    assert ("its name does not show" in report.summary.what) == (verdict == "inconclusive")
    assert ("gateway" in ruled_out(report)) == (verdict == "no_anomaly")


@pytest.mark.parametrize("narrower", ["expression", "route", "pod", "left out"])
def test_a_calm_service_does_not_disprove_an_alert_on_something_narrower(narrower, tmp_path):
    body = alert_body(name="HighErrorRate")
    if narrower == "expression":
        body["alerts"][0]["generatorURL"] = "/graph?" + urlencode({"g0.expr": "http_error_ratio > 0.0001"})
    elif narrower == "left out":
        body["truncatedAlerts"] = 3
    else:
        body["alerts"][0]["labels"][narrower] = "one"
    assert investigate(Shop(signals=("metrics",)).write(tmp_path, body)).verdict == "inconclusive"


def test_an_all_clear_gives_the_level_that_did_not_change(tmp_path):
    steady = Shop(metrics=raised("gateway", "latency_mean", 9, start=-1), signals=("metrics",))
    report = investigate(steady.write(tmp_path, alert_body(name="HighLatency")))
    assert "9 s around the alert, 9 s before" in report.summary.what


@pytest.mark.parametrize(
    ("name", "missing", "symptom"),
    [
        ("HighLatency", "latency_mean", "latency"),
        ("HighErrorRate", "error_ratio", "errors"),
        ("ServiceDegraded", "error_ratio", "errors"),
    ],
)
def test_one_symptom_says_nothing_of_the_other(name, missing, symptom, tmp_path):
    shop = Shop(metrics=without("gateway", missing), signals=("metrics",))
    report = investigate(shop.write(tmp_path, alert_body(name=name)))
    assert (report.verdict, ruled_out(report)) == ("inconclusive", set())
    assert f"the {symptom} of gateway could not be measured" in report.summary.what
    assert f"whose {symptom} could not be measured" in report.summary.affected


@pytest.mark.parametrize("name", ["HighErrorRate", "HighLatency"])
def test_clean_logs_clear_a_service_of_nothing(name, tmp_path):
    assert investigate(Shop(signals=("logs",)).write(tmp_path, alert_body(name=name))).verdict == "inconclusive"


@pytest.mark.parametrize(("rate", "verdict"), [(0, "inconclusive"), (0.05, "inconclusive"), (5, "no_anomaly")])
def test_an_error_ratio_of_zero_takes_requests_to_mean_anything(rate, verdict, tmp_path):
    report = investigate(series(tmp_path, "gateway", gateway=(rate, 0)))
    assert (report.verdict, "too few requests" in reasons(report)) == (verdict, verdict == "inconclusive")


def test_another_services_statuses_do_not_clear_one_whose_spans_have_none(tmp_path):
    def strip(service, second, span):
        span["attributes"] = [] if service == "gateway" else span["attributes"]

    folder = edit_spans(Shop(signals=("traces",)).write(tmp_path, alert_body(name="HighErrorRate")), strip)
    assert "the errors of gateway could not be measured" in investigate(folder).summary.what


@pytest.mark.parametrize(
    ("reason", "told"),
    [("Error", "its query failed: too many points"), ("NoData", "gave no data"), ("Error, KeepLast", "too many")],
)
def test_a_rule_that_grafana_could_not_evaluate_is_named(reason, told, tmp_path):
    alert = alert_body(name="HighErrorRate", annotations={"grafana_state_reason": reason, "Error": "too many points"})
    report = investigate(Shop(signals=("metrics",)).write(tmp_path, alert))
    assert report.verdict == "inconclusive" and told in report.summary.what


@pytest.mark.parametrize("signals", [("traces",), ("traces", "metrics", "logs")])
def test_a_service_that_vanishes_from_traces_while_it_is_called_is_a_gap(signals, tmp_path):
    folder = edit_spans(
        Shop(signals=signals).write(tmp_path), lambda name, second, _: name != "stock" or second < ONSET
    )
    report = investigate(folder)
    assert report.verdict == "inconclusive" and "stock left no span in" in reasons(report)
    assert "stock" not in ruled_out(report)


def test_a_service_that_slows_as_its_spans_vanish_is_seen_through_the_calls_to_it(tmp_path):
    folder = Shop([during("stock", own_seconds=0.4)], signals=("traces",)).write(tmp_path)
    report = investigate(edit_spans(folder, lambda name, second, _: name != "stock" or second < ONSET))
    assert report.causes[0].service == "stock"


def lose(field, service, since=0, addresses=True):
    def change(name, second, span):
        if name == service and second >= since:
            span.update(traceId="") if field == "traceId" else span.pop(field)
        elif span["kind"] == 3 and not addresses:
            span["attributes"] = [pair for pair in span["attributes"] if not pair["key"].startswith("server.")]

    return change


@pytest.mark.parametrize("addresses", [True, False])
@pytest.mark.parametrize("since", [0, ONSET])
@pytest.mark.parametrize("fault", [BROKEN_BILLING, during("billing", own_seconds=0.4)], ids=["failing", "slow"])
def test_the_caller_is_not_blamed_for_a_service_whose_spans_have_no_start(fault, since, addresses, tmp_path):
    folder = Shop([fault], signals=("traces",)).write(tmp_path)
    report = investigate(edit_spans(folder, lose("startTimeUnixNano", "billing", since, addresses)))
    assert report.causes[0].service == "billing" and report.causes[0].confidence < 0.95
    assert "spans of billing, for lack of a start" in reasons(report)


@pytest.mark.parametrize("field", ["endTimeUnixNano", "traceId"])
def test_nor_for_one_whose_spans_have_no_end_or_no_trace(field, tmp_path):
    folder = Shop([during("billing", own_seconds=0.4)], signals=("traces",)).write(tmp_path)
    report = investigate(edit_spans(folder, lose(field, "billing", addresses=False)))
    assert report.causes[0].service == "billing" and report.causes[0].kind != "network"
    assert "left out 720 of 720 spans of billing" in reasons(report)


def test_a_cause_below_the_dropped_spans_is_still_found(tmp_path):
    folder = Shop([BROKEN_BILLING], signals=("traces",)).write(tmp_path)
    whole, report = investigate(folder), investigate(edit_spans(folder, lose("startTimeUnixNano", "orders")))
    assert top(report) == top(whole) == ("root_cause", "billing", "code")
    assert report.causes[0].confidence < whole.causes[0].confidence


def test_live_spans_that_are_dropped_are_a_gap_that_a_replay_keeps(tmp_path):
    folder = Shop([BROKEN_BILLING], signals=("traces",)).write(tmp_path / "files")
    lines = (edit_spans(folder, lose("startTimeUnixNano", "billing", addresses=False)) / "traces.jsonl").read_text()
    groups = [json.loads(line)["resourceSpans"][0] for line in lines.splitlines()]

    def jaeger(request):
        found = Reply(200, {"result": {"resourceSpans": groups}})
        return found if request.path == "/api/v3/traces" else Reply(404, "404 page not found")

    alert = Alert(labels={"alertname": "Failing", "service": "gateway"}, starts_at=at(ALERT))
    with StandIn(jaeger) as server:
        settings = Settings(jaeger={"url": server.url})
        result = investigate_alerts("live", [alert], settings)
    report = result.report
    assert report.causes[0].service == "billing" and "spans of billing, for lack of a start" in reasons(report)
    unpack(result.recording.pack(), tmp_path / "saved")
    assert investigate(tmp_path / "saved").model_copy(update={"recording": "live"}) == report


def test_calls_that_lead_to_no_span_and_no_address_make_no_claim(tmp_path):
    def change(name, second, span):
        span["attributes"] = [pair for pair in span["attributes"] if not pair["key"].startswith("server.")]
        span["name"] += " search" * (name == "gateway" and span["kind"] == 3 and int(second) % 2 == 0)
        return name != "search"

    folder = Shop([during("search", error="KeyError")], signals=("traces",)).write(tmp_path)
    report = investigate(edit_spans(folder, change))
    assert report.verdict == "inconclusive" and "no span or address shows whom they go to" in reasons(report)


@pytest.mark.parametrize("spelt", ["Billing", "BILLING"])
def test_a_name_matches_in_any_letter_case(spelt, tmp_path):
    Shop([BROKEN_BILLING], signals=("metrics",)).write(tmp_path, alert_body("Gateway"))
    (tmp_path / "calls.csv").write_text(CALLS_CSV.replace("billing", spelt))
    change = {"time": at(ONSET - 10).isoformat(), "service": spelt, "type": "deploy", "version": "2"}
    (tmp_path / "changes.jsonl").write_text(json.dumps(change))
    report = investigate(tmp_path)
    assert top(report)[:2] == ("root_cause", "billing") and report.changes[0].role == "began"
    assert [link.service for link in report.chain] == ["billing", "orders", "gateway"]


def test_names_that_one_signal_keeps_apart_stay_apart(tmp_path):
    series(tmp_path, "web", web=(20, 0.2), pay=(10, 0), Pay=(10, 0.4))
    (tmp_path / "calls.csv").write_text("caller,callee\nweb,pay\nweb,Pay\n")
    assert top(investigate(tmp_path))[:2] == ("root_cause", "Pay")


@pytest.mark.parametrize("spelt", ["billings", "billing-svc", "invoicing"])
def test_a_call_to_a_name_that_matches_nothing_does_not_leave_the_caller_blamed(spelt, tmp_path):
    Shop([BROKEN_BILLING], signals=("metrics",)).write(tmp_path)
    (tmp_path / "calls.csv").write_text(CALLS_CSV.replace("billing", spelt))
    report = investigate(tmp_path)
    assert top(report)[:2] != ("root_cause", "orders")
    assert f"{spelt} is named in a call, and has no telemetry" in reasons(report)


def test_nor_does_a_call_from_a_name_that_matches_nothing(tmp_path):
    Shop([BROKEN_BILLING], signals=("metrics",)).write(tmp_path)
    (tmp_path / "calls.csv").write_text(CALLS_CSV.replace("orders,billing", "ordering,billing"))
    assert top(investigate(tmp_path))[:2] != ("root_cause", "orders")


LOSSES = {
    "no errors": lambda row: None if "error_ratio" in row else row,
    "nothing": lambda row: None,
    "other names": lambda row: row.replace("request_rate", "rps").replace("error_ratio", "failures"),
    "no calm time": lambda row: row if row > at(ONSET + 1).isoformat() else None,
    "another zone": lambda row: row.replace("+00:00", "+05:00"),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_caller_is_only_a_lead_while_its_callees_errors_cannot_be_seen(loss, tmp_path):
    file = series(tmp_path, "web", web=(20, 0.2), pay=(10, 0.4)) / "metrics.csv"
    rows = (LOSSES[loss](row) if ",pay," in row else row for row in file.read_text().splitlines())
    file.write_text("\n".join(filter(None, rows)) + "\n")
    (tmp_path / "calls.csv").write_text("caller,callee\nweb,pay\n")
    report = investigate(tmp_path)
    assert top(report)[:2] == ("inconclusive", "web") and "may only be a victim of pay" in report.summary.confidence


def test_a_store_that_sends_nothing_casts_little_doubt_on_its_user(tmp_path):
    (series(tmp_path, "web", web=(20, 0.2)) / "calls.csv").write_text("caller,callee\nweb,orders-db\n")
    assert top(investigate(tmp_path))[:2] == ("root_cause", "web")


@pytest.mark.parametrize(("own", "first"), [(0, "pay"), (0.1, "mail")])
def test_with_no_known_call_another_namespace_gives_only_a_lead(own, first, tmp_path):
    file = series(tmp_path, "mail", mail=(20, own), pay=(20, 0.4)) / "metrics.csv"
    header, *rows = file.read_text().splitlines()
    file.write_text("\n".join([f"{header},namespace", *(f"{row},{row.split(',')[1]}-team" for row in rows), ""]))
    assert top(investigate(tmp_path))[:2] == ("inconclusive", first)


def test_a_cluster_with_its_own_copy_of_the_alerting_service_is_left_out_in_every_namespace(tmp_path):
    rows = ["time,service,signal,value,namespace,cluster"]
    for cluster, failing in (("prod", {"web": (20, 0.1)}), ("eu", {"web": (20, 0), "pay": (20, 0.4)})):
        own = (series(tmp_path, "web", **failing) / "metrics.csv").read_text().splitlines()[1:]
        rows += [f"{row},{row.split(',')[1]},{cluster}" for row in own]
    (tmp_path / "metrics.csv").write_text("\n".join(rows) + "\n")
    body = alert_body("web", name="HighErrorRate")
    body["alerts"][0]["labels"]["cluster"] = "prod"
    (tmp_path / "alert.json").write_text(json.dumps(body))
    assert [(cause.service, cause.cluster) for cause in investigate(tmp_path).causes] == [("web", "prod")]


def test_times_in_another_unit_cost_only_their_own_spans(tmp_path):
    def in_milliseconds(service, second, span):
        for field in ("startTimeUnixNano", "endTimeUnixNano") if service == "stock" else ():
            span[field] = span[field][:-6]

    report = investigate(edit_spans(Shop([BROKEN_BILLING], signals=("traces",)).write(tmp_path), in_milliseconds))
    assert top(report)[:2] == ("root_cause", "billing") and "spans of stock, for lack of a start" in reasons(report)


def test_an_error_ratio_in_percent_is_a_gap(tmp_path):
    assert "if it is a percentage" in reasons(investigate(series(tmp_path, "web", web=(20, 40))))


@pytest.mark.parametrize(
    ("alerting", "web", "expected"),
    [("web", 0.2, ("root_cause", "pay")), ("pay", 0.2, ("inconclusive", "pay")), ("pay", 0.4, ("inconclusive", "web"))],
    ids=["worse behind the alert", "worse at the alert", "alike"],
)
def test_with_no_graph_a_claim_takes_two_signs_of_the_direction(alerting, web, expected, tmp_path):
    report = investigate(series(tmp_path, alerting, web=(8 / web, web), pay=(20, 0.4), stock=(10, 0)))
    assert top(report)[:2] == expected and ruled_out(report).isdisjoint({"web", "pay"})
    assert ("or the other way round" in report.summary.confidence) == (report.verdict == "inconclusive")
