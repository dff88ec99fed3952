"""Small made-up states of a cluster, and their investigation."""

from dataclasses import replace
from datetime import timedelta

from connectors.core.masking import Masker
from connectors.core.telemetry.cluster_objects import Condition, Container, Exit, ObjectRef, Pod, Provenance
from connectors.core.telemetry.tables import Telemetry
from investigator.analysis.gather.recorded import FilesProvider
from investigator.domain.alert import Alert
from investigator.domain.policy import Policy
from investigator.engine import graph
from investigator.engine.state import Inputs
from tests.support.shop import ALERT, at

ORIGIN = Provenance(source="kubernetes", query="kubectl")
POD = ObjectRef("pod", "cart-7d9f8b6c5d-x2k4p", "shop")
FIRED = at(ALERT)


def ago(seconds):
    return FIRED - timedelta(seconds=seconds)


def crashing(ref=POD, code=1, restarts=6, reason="Error"):
    ended = Exit(reason=reason, code=code, started=ago(35), finished=ago(30))
    container = Container(name="app", restarts=restarts, waiting=Condition(reason="CrashLoopBackOff"), last_exit=ended)
    return Pod(ref=ref, origin=ORIGIN, containers=(container,), unready=Condition(reason="ContainersNotReady"))


def report_on(cluster, labels, telemetry=None, **alert):
    provider = FilesProvider(replace(telemetry or Telemetry(), cluster=cluster.masked(Masker())), Policy())
    return graph.investigate(Inputs("test", [Alert(labels=labels, starts_at=FIRED, **alert)], provider)).report
