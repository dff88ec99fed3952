"""Small states of a cluster, made by hand, and their investigation."""

from dataclasses import replace
from datetime import timedelta

from connectors.core.cluster_objects import Condition, Container, Exit, Origin, Pod, Ref
from connectors.core.masking import Masker
from connectors.core.tables import Telemetry
from investigator import graph
from investigator.domain.alert import Alert
from investigator.domain.policy import Policy
from investigator.gather.recorded import FilesFeed
from investigator.stages import Bench, State
from tests.support.shop import ALERT, at

ORIGIN = Origin(source="kubernetes", query="kubectl")
POD = Ref("pod", "cart-7d9f8b6c5d-x2k4p", "shop")
FIRED = at(ALERT)


def ago(seconds):
    return FIRED - timedelta(seconds=seconds)


def crashing(ref=POD, code=1, restarts=6, reason="Error"):
    ended = Exit(reason=reason, code=code, started=ago(35), finished=ago(30))
    container = Container(name="app", restarts=restarts, waiting=Condition(reason="CrashLoopBackOff"), last_exit=ended)
    return Pod(ref=ref, origin=ORIGIN, containers=(container,), unready=Condition(reason="ContainersNotReady"))


def report_on(cluster, labels, telemetry=None):
    feed = FilesFeed(replace(telemetry or Telemetry(), cluster=cluster.masked(Masker())), Policy())
    return graph.run(State(name="test", alerts=[Alert(labels=labels, starts_at=FIRED)]), Bench(feed))
