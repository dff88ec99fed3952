"""From the end of a container's log to the mechanism, through the shipped playbooks."""

from dataclasses import replace

import pytest

from connectors.core.telemetry.changes import Change, ConfigMapEdit
from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.cluster_objects import TerminationMessage, WarningEvent
from connectors.core.telemetry.tables import Telemetry
from tests.analysis.detect import clusters
from tests.analysis.detect.clusters import ORIGIN, POD, ago, crashing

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
    ("crash", "keeps crashing", "INFO listening on 0.0.0.0:8080 read_timeout=30s"),
    ("crash", "keeps crashing", '10.1.2.3:51234 - "GET /me HTTP/1.1" 401 Unauthorized'),
    ("config", "setting", "FATAL invalid config: timeout must be positive, see https://docs.example.com/config"),
]


def report_on(log, pod=POD, code=1, warnings=(), changes=()):
    when = {"first": ago(900), "last": ago(30), "count": 18}
    cluster = Cluster(
        pods=(crashing(pod, code),),
        last_words=(TerminationMessage(ref=pod, origin=ORIGIN, container="app", log=log),),
        events=tuple(
            WarningEvent(ref=pod, origin=ORIGIN, reason=reason, message=text, **when) for reason, text in warnings
        ),
    )
    return clusters.report_on(
        cluster, {"alertname": "KubePodCrashLooping", "namespace": "shop", "pod": pod.name}, Telemetry(changes=changes)
    )


@pytest.mark.parametrize(("kind", "says", "log"), LOGS, ids=[f"{kind}: {says}" for kind, says, _ in LOGS])
def test_the_line_that_ended_it_gives_the_mechanism(kind, says, log):
    report = report_on(log)
    assert (report.verdict, report.causes[0].service, report.causes[0].kind) == ("root_cause", "cart", kind)
    assert says in report.summary.what
    assert report.actions[0].command.startswith("kubectl ")
    assert "hunter2" not in report.model_dump_json()
    assert "unknown " not in report.summary.next_step


@pytest.mark.parametrize(("key", "role"), [("DB_URL", "began"), ("LOG_LEVEL", "unrelated")])
def test_an_old_edit_of_the_key_that_the_error_names_is_blamed(key, role):
    edit = ConfigMapEdit(name="settings", namespace="shop", keys=(key,))
    change = Change(time=ago(20 * 3600), service="cart", namespace="shop", type="config", config_map=edit)
    report = report_on("FATAL cannot parse DB_URL", changes=(change,))
    assert report.changes[0].role == role


def test_a_name_that_a_shell_would_expand_gives_no_command():
    report = report_on("", replace(POD, name="cart-$(reboot)-0"))
    assert report.verdict == "root_cause"
    assert [action.command for action in report.actions if action.command] == []


def test_a_signal_is_not_explained_by_the_error_that_happened_to_come_last():
    report = report_on("ERROR could not connect to cache:6379", code=139)
    assert report.causes[0].kind == "code"
    assert "SIGSEGV" in report.summary.what


@pytest.mark.parametrize(
    ("log", "is_its_own"),
    [
        ("PHP Fatal error:  Allowed memory size of 134217728 bytes exhausted in /app/a.php on line 3", True),
        ("redis.exceptions.OutOfMemoryError: command not allowed when used memory > 'maxmemory'.", False),
    ],
)
def test_a_crash_is_for_memory_only_if_it_was_the_containers_own(log, is_its_own):
    assert (report_on(log).causes[0].kind == "memory") == is_its_own


STARTING = ("Unhealthy", "Startup probe failed: connect: connection refused")
KILLED = ("Killing", "Container app failed startup probe, will be restarted")


@pytest.mark.parametrize(
    ("code", "log", "warnings", "by_its_probe"),
    [
        (2, "fatal error: concurrent map writes", [STARTING], False),
        (2, "", [STARTING], False),
        (2, "INFO starting", [STARTING, KILLED], True),
        (137, "INFO starting", [STARTING], True),
    ],
)
def test_a_probe_is_blamed_only_where_it_ended_the_container(code, log, warnings, by_its_probe):
    assert ("startup probe" in report_on(log, code=code, warnings=warnings).summary.what) == by_its_probe
