"""What goes on in any cluster must not change the answer to an alert on requests, and a real cause there must."""

from functools import cache

import pytest

from connectors.core.masking import Masker
from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.cluster_objects import (
    Autoscaler,
    BlackboxProbe,
    Condition,
    Node,
    ObjectRef,
    Pod,
    UsageSeries,
    Workload,
)
from investigator.analysis.gather.recording import Recording
from tests.analysis.detect.clusters import FIRED, ORIGIN, POD, ago, crashing, report_on
from tests.support.shop import ALERT, ONSET, Shop, during, top

GATEWAY = {"alertname": "ShopIsUnhealthy", "service": "gateway"}
AT_THE_ONSET = ago(ALERT - ONSET)
FAULTS = {
    "exception": during("billing", error="KeyError"),
    "slow": during("billing", own_seconds=0.8),
    "refused": during("billing", down=True),
}


@pytest.fixture(scope="module")
def telemetry(tmp_path_factory):
    return cache(
        lambda fault: Recording.open(Shop([FAULTS[fault]]).write(tmp_path_factory.mktemp(fault)), Masker()).telemetry
    )


def node_that_is_not_ready(pod, kind="deployment", created=None, reason="Pending"):
    unready = Condition(reason="NotReady", since=AT_THE_ONSET)
    ref, owner = ObjectRef("pod", f"{pod}-x2k4p"), ObjectRef(kind, pod)
    return Cluster(
        nodes=(Node(ref=ObjectRef("node", "n9"), origin=ORIGIN, conditions={"Ready": unready}, created=created),),
        pods=(Pod(ref=ref, origin=ORIGIN, node="n9", unready=Condition(reason=reason, since=AT_THE_ONSET)),),
        owners=((ref, owner),),
    )


NOISE = {
    "a node joins": node_that_is_not_ready("billing", created=AT_THE_ONSET),
    "a node of unknown age joins": node_that_is_not_ready("billing"),
    "an empty node is removed": node_that_is_not_ready("agent", "daemonset", reason="NodeLost"),
    "a scratch store crashes": Cluster(pods=(crashing(ObjectRef("pod", "scratch-redis-0", "dev"), restarts=3),)),
    "a stranger's probe fails": Cluster(
        probes=(
            BlackboxProbe(
                ref=ObjectRef("probe", "https://blog.example"),
                origin=ORIGIN,
                failure=Condition(reason="TimedOut", since=AT_THE_ONSET),
            ),
        )
    ),
    "an unused rollout is stuck": Cluster(
        workloads=(
            Workload(
                ref=ObjectRef("deployment", "orders"),
                origin=ORIGIN,
                wanted=3,
                ready=3,
                updated=1,
                stalled=Condition(reason="ProgressDeadlineExceeded", since=AT_THE_ONSET),
            ),
        )
    ),
}


@pytest.mark.parametrize("fault", ["exception", "slow"])
@pytest.mark.parametrize("noise", NOISE)
def test_noise_at_the_same_time_leaves_the_cause_as_it_was(telemetry, fault, noise):
    quiet, noisy = (report_on(cluster, GATEWAY, telemetry(fault)) for cluster in (Cluster(), NOISE[noise]))
    assert top(noisy) == top(quiet)
    assert (noisy.causes[0].service, noisy.causes[0].confidence) == ("billing", pytest.approx(0.98, abs=0.02))


def test_a_callee_that_refuses_calls_because_it_is_killed_for_memory_is_told_so(telemetry):
    killed = Cluster(pods=(crashing(ObjectRef("pod", "billing-0"), code=137, restarts=2, reason="OOMKilled"),))
    assert top(report_on(Cluster(), GATEWAY, telemetry("refused"))) == ("root_cause", "billing", "crash")
    assert top(report_on(killed, GATEWAY, telemetry("refused"))) == ("root_cause", "billing", "memory")


def test_a_callee_that_refuses_calls_because_its_node_is_gone_is_not_blamed(telemetry):
    report = report_on(node_that_is_not_ready("billing", reason="NodeLost"), GATEWAY, telemetry("refused"))
    assert top(report) == ("root_cause", "n9", "node")


@pytest.mark.parametrize("name", ["KubeStatefulSetUpdateNotRolledOut", "KubeStatefulSetGenerationMismatch"])
def test_ready_pods_do_not_disprove_an_alert_on_something_else(name):
    owner = ObjectRef("statefulset", "cart", "shop")
    workload = Workload(ref=owner, origin=ORIGIN, wanted=1, ready=1, updated=int("Generation" in name))
    cluster = Cluster(workloads=(workload,), pods=(Pod(ref=POD, origin=ORIGIN),), owners=((POD, owner),))
    assert top(report_on(cluster, {"alertname": name, "namespace": "shop", "statefulset": "cart"})) == ("inconclusive",)


@pytest.mark.parametrize(
    ("up", "says"), [((1, 0), "machine is off"), ((1, 1), "The machine runs"), ((1,), "has stopped reporting.")]
)
def test_only_what_its_exporter_did_since_tells_whether_a_node_lives(up, says):
    ref, times = (
        ObjectRef("node", "n1"),
        [FIRED.timestamp() - seconds for seconds in (600, 540, 480, 420, 360, 300, 60)],
    )
    values = [up[0]] * 6 + list(up[1:])
    cluster = Cluster(
        nodes=(Node(ref=ref, origin=ORIGIN, conditions={"Ready": Condition(reason="Unreachable", since=ago(180))}),),
        usage=(UsageSeries(ref=ref, origin=ORIGIN, measure="up", times=times[: len(values)], values=values),),
    )
    what = report_on(cluster, {"alertname": "KubeNodeNotReady", "node": "n1"}).summary.what
    assert says in what
    assert ("node-exporter" in what) == (len(up) > 1)


def test_a_backlog_does_not_ask_for_thousands_of_replicas():
    ref = ObjectRef("horizontalpodautoscaler", "worker", "shop")
    scaler = Autoscaler(ref=ref, origin=ORIGIN, least=1, most=10, current=10, metric="queue", value=90_000, target=30)
    labels = {"alertname": "KubeHpaMaxedOut", "namespace": "shop", "horizontalpodautoscaler": "worker"}
    assert '"maxReplicas":20}' in report_on(Cluster(autoscalers=(scaler,)), labels).actions[0].command
