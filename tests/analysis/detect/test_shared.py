"""Shared infrastructure in plain recordings, where no convention says what anything is."""

import json

import pytest

from investigator import investigate
from tests.support.infrastructure import NAMES
from tests.support.shop import END, ONSET, START, alert_body, attributes_of, top

STAR = "caller,callee\n" + "".join(f"gateway,{name}\n" for name in NAMES[1:])


def recording(folder, **files):
    for name, text in {"alert_json": json.dumps(alert_body()), **files}.items():
        (folder / name.replace("_", ".")).write_text(text)
    return investigate(folder)


def metrics(failing, nodes=None, until=END):
    """`failing` has the time from which each fails."""
    rows = ["time,service,instance,signal,value,node"]
    for name in dict.fromkeys((*NAMES, *failing)):
        for second in range(0, until + 1, 15):
            values = {"request_rate": 20, "error_ratio": 0.4 if second > failing.get(name, END) else 0.001}
            node = (nodes or {}).get(name, "")
            rows += [
                f"{START.timestamp() + second},{name},{name}-0,{signal},{value},{node}"
                for signal, value in values.items()
            ]
    return "\n".join(rows) + "\n"


def nanoseconds(second):
    return str(round((START.timestamp() + second) * 1e9))


def exported(key, scopes, members, of_services):
    return "".join(
        json.dumps(
            {key: [{"resource": {"attributes": attributes_of({"service.name": name})}, scopes: [{members: rows}]}]}
        )
        + "\n"
        for name, rows in of_services.items()
    )


def logs(errors):
    def line(name, second):
        level, text = ("ERROR", errors[name]) if second > ONSET and name in errors else ("INFO", "request served")
        return {"timeUnixNano": nanoseconds(second), "severityText": level, "body": {"stringValue": text}}

    return exported(
        "resourceLogs", "scopeLogs", "logRecords", {name: [line(name, at) for at in range(0, END, 2)] for name in NAMES}
    )


def database_calls(slow, host):
    def spans(name, second):
        took = 0.9 if second > ONSET and name in slow else 0.004 + second % 7 / 1e4
        trace = f"{NAMES.index(name) + 1:016x}{second:016x}"
        times = {
            "traceId": trace,
            "startTimeUnixNano": nanoseconds(second),
            "endTimeUnixNano": nanoseconds(second + took),
        }
        store = attributes_of({"db.system.name": "postgresql", "server.address": host(name)})
        yield times | {"spanId": "1".zfill(16), "name": "GET /", "kind": 2}
        yield times | {
            "spanId": "2".zfill(16),
            "parentSpanId": "1".zfill(16),
            "name": "SELECT",
            "kind": 3,
            "attributes": store,
        }

    return exported(
        "resourceSpans",
        "scopeSpans",
        "spans",
        {name: [span for at in range(0, END, 2) for span in spans(name, at)] for name in NAMES[:5]},
    )


@pytest.mark.parametrize("calls", [{}, {"calls_csv": STAR}], ids=["no graph", "graph"])
def test_coredns_is_known_by_its_name(tmp_path, calls):
    report = recording(tmp_path, metrics_csv=metrics(dict.fromkeys((*NAMES, "coredns"), ONSET)), **calls)
    assert (top(report), len(report.causes)) == (("root_cause", "coredns", "network"), 1)


def test_dns_that_began_to_fail_long_before_the_one_service_did_is_not_its_cause(tmp_path):
    failing = {"coredns": 100, "gateway": ONSET, "cart": ONSET}
    assert top(recording(tmp_path, metrics_csv=metrics(failing), calls_csv=STAR))[:2] == ("root_cause", "cart")


def test_a_node_under_five_services_is_known_from_the_node_column(tmp_path):
    nodes = {name: "n1" if name in NAMES[1:6] else f"n{number % 2 + 2}" for number, name in enumerate(NAMES)}
    report = recording(tmp_path, metrics_csv=metrics(dict.fromkeys(NAMES[:6], ONSET), nodes), calls_csv=STAR)
    assert (top(report), len(report.causes)) == (("root_cause", "n1", "node"), 1)


def lookup(host):
    return f"dial tcp: lookup {host} on 10.96.0.10:53: server misbehaving"


def test_names_that_several_services_cannot_resolve_point_at_dns_though_nothing_measures_it(tmp_path):
    errors = {"gateway": lookup("cart"), "cart": lookup("db.internal"), "mail": lookup("smtp.example.com")}
    assert top(recording(tmp_path, logs_jsonl=logs(errors))) == ("root_cause", "cluster-dns", "network")


def test_one_name_that_several_services_cannot_resolve_does_not(tmp_path):
    report = recording(tmp_path, logs_jsonl=logs(dict.fromkeys(("gateway", "cart", "mail"), lookup("api.pay.example"))))
    assert report.causes
    assert "cluster-dns" not in [cause.service for cause in report.causes]


def test_an_exception_in_the_middle_of_a_dns_outage_is_not_explained_by_it(tmp_path):
    errors = {
        "gateway": lookup("cart"),
        "cart": lookup("db.internal"),
        "mail": lookup("smtp.example.com"),
        "ads": "KeyError: 'x'",
    }
    assert {cause.service for cause in recording(tmp_path, logs_jsonl=logs(errors)).causes} == {"cluster-dns", "ads"}


def test_calls_to_one_store_that_slow_down_together_point_at_the_store(tmp_path):
    report = recording(tmp_path, traces_jsonl=database_calls(NAMES[:4], lambda _: "orders-db.data.svc"))
    assert (top(report), report.causes[0].namespace) == (("root_cause", "orders-db", "database"), "data")


def test_calls_to_stores_of_their_own_do_not(tmp_path):
    report = recording(tmp_path, traces_jsonl=database_calls(NAMES[:4], lambda name: f"{name}-db"))
    assert {cause.service for cause in report.causes} == set(NAMES[:4])


def test_metrics_that_all_end_together_are_a_gap_in_monitoring(tmp_path):
    report = recording(tmp_path, metrics_csv=metrics({}, until=400))
    assert top(report) == ("inconclusive",)
    assert "the telemetry of all 10 services stopped at once" in report.summary.what


def test_a_fault_that_the_logs_still_show_is_found_beside_that_gap(tmp_path):
    report = recording(tmp_path, metrics_csv=metrics({}, until=400), logs_jsonl=logs({"gateway": "KeyError: 'x'"}))
    assert report.causes[0].service == "gateway"
    assert any("the metrics of all 10 services stopped at once" in gap.reason for gap in report.gaps)
