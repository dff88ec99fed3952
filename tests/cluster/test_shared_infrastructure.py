"""Faults off the call graph, in a real Prometheus that is given only by its URL."""

from dataclasses import replace

import pytest

from investigator import investigate as replay
from investigator.analysis.gather.recording import unpack
from tests.analysis.gather.investigating import gaps
from tests.support import infrastructure as shared
from tests.support.dialects import STABLE, by_otlp, calls_only, containers, history, http, together
from tests.support.infrastructure import NAMES, fleet, served

GATEWAY = {"alertname": "HighErrorRate", "service": "gateway"}
with_calls = together(served, calls_only)
NODES = {f"node-{zone}{number}": (f"zone-{zone}", f"pool-{number}") for zone in "abc" for number in (1, 2)}


def causes(report):
    return report.verdict, [(cause.service, cause.kind) for cause in report.causes]


def leader(report):
    return report.verdict, report.causes[0].service


@pytest.mark.parametrize(
    ("dialect", "shape"),
    [(served, "star"), (with_calls, "star"), (with_calls, "chain")],
    ids=["no graph", "star", "chain"],
)
def test_coredns_failing_under_ten_services_is_the_one_cause(eras, dialect, shape, tmp_path):
    era = eras.add(
        [*history(dialect, fleet(shape=shape)), *shared.coredns(0.3, upstream_is_gone=True), *shared.postgres()]
    )
    report, recording = era.investigate(GATEWAY)

    assert causes(report) == ("root_cause", [("coredns", "network")])
    assert "None of the resolvers that it forwards to answers" in report.summary.what
    assert "error ratio rose to 30%" in " ".join(item.summary for item in report.evidence)
    assert "kubectl get configmap/coredns --namespace=kube-system" in report.summary.next_step
    unpack(recording.pack(), tmp_path)
    assert replay(tmp_path).model_copy(update={"recording": "test"}) == report


def test_coredns_that_is_killed_for_memory_is_named_with_its_limit_in_a_large_fleet(eras):
    names = (*NAMES, *(f"calm{number}" for number in range(60)))
    services = [replace(member, pods=1) for member in fleet(names=names)]
    report, _ = eras.add([*history(served, services), *shared.coredns(killed=True)]).investigate(GATEWAY)
    assert causes(report) == ("root_cause", [("coredns", "memory")])
    assert "OOMKilled at its limit of 170 MiB" in report.summary.what


def test_shared_things_that_are_well_are_ruled_out_and_no_one_is_blamed(eras):
    report, _ = eras.add([*history(with_calls, fleet()), *shared.coredns(), *shared.postgres()]).investigate(GATEWAY)
    assert report.verdict == "inconclusive"
    assert {"coredns", "orders-db"} <= {
        hypothesis.service for hypothesis in report.hypotheses if hypothesis.status == "eliminated"
    }


def test_a_few_failed_lookups_do_not_excuse_the_one_service_that_broke(eras):
    series = [
        *history(with_calls, fleet(("gateway", "cart"))),
        *shared.coredns(0.02),
        *shared.redis(),
        *shared.ingress(["gateway"], ["gateway"]),
    ]
    assert leader(eras.add(series).investigate(GATEWAY)[0]) == ("root_cause", "cart")


@pytest.mark.parametrize(
    ("killed", "verdict", "first"),
    [
        (("cart",), "root_cause", "cart"),
        (("batch",), "inconclusive", "batch"),
        (("scratch", "dev"), "root_cause", "gateway"),
        (("cart", "shop", -4000), "root_cause", "gateway"),
    ],
    ids=["a service beside it", "one that serves nothing", "another namespace's", "one that always was"],
)
def test_with_no_call_graph_a_crashing_pod_counts_by_how_near_it_is(eras, killed, verdict, first):
    report, _ = eras.add([*history(served, fleet(["gateway"])), *shared.killed_for_memory(*killed)]).investigate(
        GATEWAY
    )
    assert leader(report) == (verdict, first)
    if first != "gateway":
        assert report.causes[0].confidence < 0.9
        assert "Only the time ties it to the alert" in report.summary.confidence


def test_an_alert_that_always_fires_has_no_cause(eras):
    era = eras.add([*history(served, fleet(["gateway"])), *shared.killed_for_memory("cart")])
    assert causes(era.investigate({"alertname": "Watchdog"})[0]) == ("inconclusive", [])


def test_an_ingress_in_front_does_not_pass_for_a_call_graph(eras):
    services = [
        replace(member, failing=0.1, added=0.2) if member.name == "gateway" else member for member in fleet(("cart",))
    ]
    alone, fronted = (
        eras.add([*history(served, services), *more]).investigate(GATEWAY)[0]
        for more in ([], shared.ingress(["gateway"]))
    )
    assert alone.causes[0].service == fronted.causes[0].service == "cart"
    assert alone.causes[0].confidence == fronted.causes[0].confidence


@pytest.mark.parametrize(
    ("trouble", "says"),
    [
        ({"sick": ["node-a1"]}, "suffer together on node node-a1: 5 of its 5 services"),
        ({"sick": ["node-a1"], "trouble": {"added": 1}}, "suffer together on node node-a1"),
        ({"unready": ["node-a1"]}, "node-a1 has stopped reporting"),
    ],
    ids=["failing", "slow", "gone"],
)
def test_a_bad_node_under_five_services_is_the_one_cause(eras, trouble, says):
    series = [*shared.placed(NAMES, NODES, **trouble), *history(calls_only, fleet(())), *shared.coredns()]
    report, _ = eras.add(series).investigate({"service": "gateway"})
    assert causes(report) == ("root_cause", [("node-a1", "node")])
    assert says in report.summary.what


@pytest.mark.parametrize("how", ["sick", "unready"])
@pytest.mark.parametrize(("place", "part"), [("zone-b", 0), ("pool-1", 1)])
def test_several_bad_nodes_give_their_zone_or_their_pool(eras, place, part, how):
    bad = [node for node in NODES if NODES[node][part] == place]
    report, _ = eras.add(list(shared.placed(NAMES, NODES, **{how: bad}))).investigate({"service": "gateway"})
    assert causes(report) == ("root_cause", [(place, "node")])


@pytest.mark.parametrize(
    ("store", "name", "says"),
    [
        (lambda: shared.postgres(connections=100), "orders-db", "no connection to spare"),
        (lambda: shared.redis(up=0), "sessions-redis", "It is down"),
        (lambda: shared.kafka(brokers=2), "kafka", "It is down"),
    ],
    ids=["postgres", "redis", "kafka"],
)
def test_a_store_that_fails_under_its_users_is_named_and_its_exporter_is_not(eras, store, name, says):
    services = fleet(("gateway", "cart", "users", "orders"))
    era = eras.add([*history(with_calls, services), *shared.coredns(), *store()])
    report, _ = era.investigate(GATEWAY)
    assert causes(report) == ("root_cause", [(name, "database")])
    assert says in report.summary.what


def test_an_alert_from_a_stores_exporter_is_about_the_store(eras):
    up, *_ = series = list(shared.postgres(connections=100))
    link = "/graph?g0.expr=pg_stat_database_numbackends%20%3E%2080"
    labels = {"alertname": "PostgresqlTooManyConnections", **up.labels, "datname": "orders"}
    report, _ = eras.add(series).investigate(labels, link)
    assert [(subject.kind, subject.service) for subject in report.subjects] == [("database", "orders-db")]
    assert causes(report) == ("root_cause", [("orders-db", "database")])


@pytest.mark.parametrize("honoured", [False, True])
def test_an_ingress_that_fails_in_front_of_healthy_services_is_the_cause(eras, honoured):
    behind = NAMES[:4]
    series = [*history(served, fleet(())), *shared.ingress(behind, behind, reloads_fail=True, honoured=honoured)]
    report, _ = eras.add(series).investigate(
        {"alertname": "Ingress5xx", "exported_service": "cart", "exported_namespace": "shop"}
    )
    assert causes(report) == ("root_cause", [("ingress-nginx-controller", "network")])
    assert "cannot load its new configuration" in report.summary.what


@pytest.mark.parametrize("honoured", [False, True])
def test_a_service_that_only_the_ingress_measures_is_blamed_and_the_ingress_is_not(eras, honoured):
    era = eras.add(list(shared.ingress(NAMES[:4], ["cart"], honoured=honoured)))
    report, _ = era.investigate({"alertname": "HighErrorRate", "service": "ingress-nginx-controller"})
    assert leader(report) == ("root_cause", "cart")


@pytest.mark.parametrize(
    "series",
    [
        lambda: shared.cut_off(history(with_calls, fleet(())), 0),
        lambda: shared.cut_off(history(served, fleet(())), 300, up=0),
        lambda: [
            *shared.cut_off(history(http(*STABLE, origin=by_otlp), fleet(())), 0),
            *history(containers, fleet(())),
        ],
    ],
    ids=["nothing is stored", "nothing can be scraped", "the collector is gone"],
)
def test_telemetry_that_stops_everywhere_at_once_is_a_gap_in_monitoring(eras, series):
    report, _ = eras.add(series()).investigate({"alertname": "NoTraffic", "service": "gateway"})
    assert causes(report) == ("inconclusive", [])
    assert report.summary.what.startswith("There is a gap in monitoring")
    assert "stopped at once" in gaps(report, "monitoring")


def test_many_services_that_die_together_in_a_fleet_that_goes_on_are_no_gap_in_monitoring(eras):
    names = [f"svc{number}" for number in range(70)]
    services = [replace(member, pods=1) for member in fleet((), names=names)]
    series = [*shared.cut_off(history(served, services[:20]), 300, up=0), *history(served, services[20:])]
    report, recording = eras.add(series).investigate({"service": "svc1"})
    assert set(recording.telemetry.metrics["service"]) <= set(names[:20])
    assert gaps(report, "monitoring") == ""
