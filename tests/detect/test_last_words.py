"""From the end of a container's log to the mechanism, through a saved recording and the shipped playbooks."""

from dataclasses import replace
from datetime import timedelta

import pytest

from connectors.core.cluster import Cluster
from connectors.core.cluster_objects import Condition, Container, Exit, LastWords, Origin, Pod, Ref
from connectors.core.masking import Masker
from connectors.core.tables import Telemetry
from investigator import graph
from investigator.domain.alert import Alert
from investigator.domain.policy import Policy
from investigator.gather.recorded import FilesFeed
from investigator.stages import Bench, State
from tests.support.shop import START

POD = Ref("pod", "cart-7d9f8b6c5d-x2k4p", "shop")
ORIGIN = Origin(source="kubernetes", query="kubectl")

JAVA = """\
2026-03-01T12:00:00.000Z ERROR 1 --- [main] o.s.boot.SpringApplication : Application run failed
org.springframework.beans.factory.BeanCreationException: Error creating bean with name 'pool'
\tat org.springframework.beans.Factory.create(Factory.java:1)
Caused by: {}
\tat com.shop.Pool.open(Pool.java:7)"""

LOGS = [
    ("config", "DB_URL", "Error: environment variable DB_URL is not set"),
    ("config", "MAX_CONNS", 'level=fatal msg="cannot parse MAX_CONNS: invalid syntax"'),
    ("config", "tax.rate", JAVA.format("java.lang.IllegalArgumentException: Could not resolve placeholder 'tax.rate'")),
    ("config", "workers", "flag provided but not defined: -workers"),
    ("config", "prot", 'nginx: [emerg] unknown directive "prot" in /etc/nginx/nginx.conf:3'),
    ("config", "yaml: line 4", "FATAL loading /etc/app.yaml: yaml: line 4: mapping values are not allowed"),
    ("config", "exec format error", "exec /app/server: exec format error"),
    (
        "config",
        "credentials are refused",
        JAVA.format("org.postgresql.util.PSQLException: FATAL: password authentication failed"),
    ),
    ("dependency", "reach db", JAVA.format("org.postgresql.util.PSQLException: Connection to db:5432 refused.")),
    ("dependency", "reach kafka-0.kafka", JAVA.format("java.net.UnknownHostException: kafka-0.kafka")),
    (
        "dependency",
        "reach 10.96.4.2",
        "2026/03/01 12:00:00 main.go:41: dial tcp 10.96.4.2:6379: connect: connection refused",
    ),
    ("dependency", "reach redis", "Error: getaddrinfo ENOTFOUND redis\n    at Object.onlookup (node:dns:107:26)"),
    ("dependency", "reach db", 'psycopg.OperationalError: could not translate host name "db" to address'),
    ("dependency", "reach vault", "WARN cannot connect to https://vault:8200, retrying\nFATAL giving up after 5 tries"),
    ("dependency", "reach db", "FATAL cannot connect to postgres://app:hunter2@db:5432/shop"),
    (
        "memory",
        "Java heap space",
        'Exception in thread "main" java.lang.OutOfMemoryError: Java heap space\n\tat a.B.c(B.java:1)',
    ),
    ("disk", "no space left", "panic: write /data/wal: no space left on device"),
    (
        "code",
        "TypeError",
        "TypeError: Cannot read properties of undefined (reading 'id')\n    at load (/app/a.js:1:2)\nnpm ERR! code 1",
    ),
    (
        "code",
        "NullPointerException",
        "ERROR cache:6379 timed out, using memory\n" + JAVA.format("java.lang.NullPointerException: x"),
    ),
    ("crash", "step 20", "ERROR cache:6379: connection refused\n" + "\n".join(f"INFO step {n}" for n in range(21))),
    ("crash", "caf\ufffd", "\x1b[31mcaf\ufffd\x1b[0m"),
    ("crash", "exits with code 1", ""),
]


def report_on(log, pod=POD):
    ended = Exit(reason="Error", code=1, started=START - timedelta(seconds=65), finished=START - timedelta(seconds=60))
    container = Container(name="app", restarts=6, waiting=Condition(reason="CrashLoopBackOff"), last_exit=ended)
    cluster = Cluster(
        pods=(Pod(ref=pod, origin=ORIGIN, containers=(container,), unready=Condition(reason="ContainersNotReady")),),
        last_words=(LastWords(ref=pod, origin=ORIGIN, container="app", log=log),),
    )
    alert = Alert(labels={"alertname": "KubePodCrashLooping", "namespace": "shop", "pod": pod.name}, starts_at=START)
    feed = FilesFeed(Telemetry(cluster=cluster.masked(Masker())), Policy())
    return graph.run(State(name="test", alerts=[alert]), Bench(feed))


@pytest.mark.parametrize(("kind", "says", "log"), LOGS, ids=[f"{kind}: {says}" for kind, says, _ in LOGS])
def test_the_line_that_ended_it_gives_the_mechanism(kind, says, log):
    report = report_on(log)
    assert (report.verdict, report.causes[0].service, report.causes[0].kind) == ("root_cause", "cart", kind)
    assert says in report.summary.what
    assert report.actions[0].command.startswith("kubectl ")
    assert "hunter2" not in report.model_dump_json()
    assert "unknown " not in report.summary.next_step


def test_a_name_that_a_shell_would_expand_gives_no_command():
    report = report_on("", replace(POD, name="cart-$(reboot)-0"))
    assert report.verdict == "root_cause"
    assert [each.command for each in report.actions if each.command] == []
