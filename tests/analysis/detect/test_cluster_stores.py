"""Workloads that crash together with an error from a data store."""

import pytest

from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.cluster_objects import (
    TerminationMessage,
)
from tests.analysis.detect.cluster_shop import app, ref, report, suspects, warning
from tests.analysis.detect.clusters import ORIGIN, crashing
from tests.support.shop import top


def crashes(*logs, image=""):
    parts = []
    for name, log in zip(("cart", "orders", "stock"), logs, strict=True):
        pod = crashing(ref("pod", f"{name}-0"), restarts=3)
        containers = (pod.containers[0].model_copy(update={"image": image}),)
        parts.append(app(name, {"containers": containers, "unready": pod.unready}))
        parts.append(Cluster(last_words=[TerminationMessage(ref=pod.ref, origin=ORIGIN, container="app", log=log)]))
    return parts


FULL = "psycopg2.OperationalError: FATAL: sorry, too many clients already"
STORES = [app("main-db", {}, image="postgres:16"), app("cache", {}, image="redis:7")]
OTHER = [app("reports-db", {}, image="bitnami/postgresql:16")]


@pytest.mark.parametrize(
    ("log", "more", "store"),
    [
        (FULL, [], "main-db"),
        (FULL, [*OTHER, warning("reports-db-0", "Readiness probe failed: too many clients already", 3)], "reports-db"),
        (FULL, OTHER, "postgres"),
        ("FATAL redis: ERR max number of clients reached", [], "cache"),
        ('FATAL could not connect to server at "db.example.com", port 5432: database is down', [], "db.example.com"),
    ],
)
def test_workloads_that_crash_with_one_error_from_a_store_point_at_it(log, more, store):
    assert top(report(*crashes(log, log, log), *STORES, *more)) == ("root_cause", store, "database")


@pytest.mark.parametrize(
    "logs",
    [
        ["FATAL the environment variable DATABASE_URL is not set"] * 3,
        ["TypeError: x is not a function"] * 3,
        [FULL, "TypeError: x is not a function", "psycopg2.OperationalError: deadlock detected"],
    ],
)
def test_other_crashes_do_not(logs):
    assert not {"main-db", "cache", "postgres"} & set(suspects(report(*crashes(*logs), *STORES)))


def test_a_crash_on_a_refused_connection_that_names_no_host_is_not_blamed_on_the_code():
    logs = ["java.net.ConnectException: Connection refused", "", ""]
    assert top(report(*crashes(*logs)[:2])) == ("root_cause", "cart", "dependency")


@pytest.mark.parametrize(
    ("log", "image", "beside"),
    [
        ('psycopg2.OperationalError: FATAL: password authentication failed for user "shop"', "", STORES),
        ("psycopg2.OperationalError: column orders.note does not exist", "shop:7", STORES),
        ('psycopg2.OperationalError: connection to server at "10.20.0.5", port 5432 failed: timed out', "", STORES),
        ("FATAL java.sql.SQLException: Connection refused", "", STORES[1:]),
        ("FATAL kafka: coordinator timed out, will attempt rediscovery", "", STORES),
    ],
    ids=["a shared secret", "one image", "a server elsewhere", "another kind of store", "only a word"],
)
def test_the_store_beside_them_is_not_the_verdict_on_a_guess(log, image, beside):
    verdict, service, _ = top(report(*crashes(log, log, log, image=image), *beside))
    assert verdict != "root_cause" or service not in ("main-db", "cache")
