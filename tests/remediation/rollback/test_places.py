"""The place of a request is checked when it is offered, when it is approved, and before it is carried out."""

import pytest

from connectors.kubernetes.settings import KubernetesSettings
from investigator.domain.rollback import Rollback
from investigator.infra.db import incidents, rollbacks
from investigator.remediation.rollback.conditions import suggested
from tests.incidents.intake.bodies import firing, minute
from tests.remediation.rollback.reports import TARGET, store_report, suggestion
from tests.remediation.rollback.test_requests import World, sqlite_only

pytestmark = sqlite_only


def world_of(database, cluster, /, **labels):
    world = World(database)
    world.incident = world.linker.open(firing("Slow", "gateway", **labels), key="another")
    name_cluster(world, cluster)
    return world


def name_cluster(world, cluster):
    world.settings = world.settings.model_copy(update={"kubernetes": KubernetesSettings(cluster=cluster)})


def in_prod(*alert_places):
    return suggestion(TARGET.model_copy(update={"cluster": "prod", "alert_places": alert_places}))


@pytest.mark.parametrize(
    ("cluster", "labels", "why"),
    [
        ("", {"cluster": "staging"}, "kubernetes.cluster is not set"),
        ("prod", {"cluster": "staging"}, "an alert is from cluster staging"),
        ("", {"namespace": "staging"}, "from namespace staging to namespace shop"),
        ("prod", {"cluster": "prod", "namespace": "shop"}, None),
        ("", {}, None),
    ],
)
@pytest.mark.parametrize("state", ["waiting", "approved"])
def test_a_request_whose_report_checked_no_place_is_judged_by_its_alerts(database, state, cluster, labels, why):
    """As an upgrade finds it."""
    world = world_of(database, cluster, **labels)
    with database.writing() as connection:
        store_report(connection, world.incident, suggestion())
        ((key, action),) = suggested(incidents.get_report(connection, world.incident), world.incident).items()
        times = {"created_at": minute(0), "deadline": minute(10**8)}
        rollbacks.save(connection, Rollback(id=key, incident_id=world.incident, action=action, state=state, **times))
    if state == "waiting":
        assert world.decide().outcome == ("refused" if why else "accepted")
    request = world.turn()
    refused = "withdrawn" if state == "waiting" else "void"
    assert (request.state, len(world.attempts)) == ((refused, 0) if why else ("rolled_back", 1))
    assert not why or why in request.reason


def test_a_doubt_about_the_place_is_the_requests_reason(database):
    world = world_of(database, "")
    world.investigate(suggestion(None, doubt="billing runs in two namespaces"))
    assert (world.request.state, world.request.reason) == ("not_offered", "billing runs in two namespaces")


def test_a_measured_call_from_another_cluster_is_enough(database):
    world = world_of(database, "prod", cluster="edge", namespace="web")
    world.investigate(in_prod(("edge", "web")))
    world.decide()
    assert world.turn().state == "rolled_back"


def test_an_alert_from_another_cluster_that_joins_after_the_report_stops_it(database):
    world = world_of(database, "prod", cluster="prod")
    world.investigate(in_prod(("prod", "")))
    world.decide()
    assert world.linker.open(firing("Slow", "gateway", cluster="staging"), key="another") == world.incident
    assert (world.turn().state, world.attempts) == ("void", [])


def test_a_service_that_was_pointed_at_another_cluster_does_not_act(database):
    world = world_of(database, "prod")
    world.investigate(in_prod(("", "")))
    world.decide()
    name_cluster(world, "staging")
    assert (world.turn().state, world.attempts) == ("void", [])
