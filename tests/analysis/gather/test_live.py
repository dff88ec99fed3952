"""Whole investigations, on stand-ins for sources that are alone, slow or down."""

import socket
import threading
from contextlib import contextmanager, suppress

import pytest

from tests.analysis.gather.investigating import gaps, investigate
from tests.connectors import stand_ins, world
from tests.support.stand_in import Reply, StandIn


def logs_of_a_fault():
    calm = [
        world.Line(name, s, "INFO", "work done", 10_000 + s) for name in ("web", "pay") for s in range(-2400, 700, 5)
    ]
    errors = [world.Line("pay", s, "ERROR", "no rate for ann@example.com", 20_000 + s) for s in range(540, 700)]
    return stand_ins.elasticsearch(8, [world.ecs_document(line) for line in calm + errors])


@contextmanager
def trickling():
    """A reply that never ends, and never pauses for long enough to time a socket out."""
    done = threading.Event()

    def drip(connection):
        with connection, suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n")
            while not done.wait(0.02):
                connection.sendall(b" ")

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=drip, args=(listener.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            done.set()
            listener.shutdown(socket.SHUT_RDWR)


@contextmanager
def hanging():
    with StandIn(lambda _: server.closing.wait() and Reply()) as server:
        yield server.url


@pytest.mark.parametrize("slow", [hanging, trickling])
@pytest.mark.parametrize(
    ("setting", "source"), [("prometheus", "metrics"), ("jaeger", "traces"), ("elasticsearch", "logs")]
)
def test_a_source_that_never_answers_is_a_gap(slow, setting, source):
    other, answer = (
        ("elasticsearch", stand_ins.elasticsearch(8)) if source == "traces" else ("jaeger", stand_ins.modern_jaeger)
    )
    with slow() as url, StandIn(answer) as healthy:
        report, recording = investigate(
            "pay", **{setting: {"url": url, "timeout_seconds": 0.3}, other: {"url": healthy.url}}
        )
    assert "timed out after 0.3 s" in gaps(report, source)
    assert report.verdict != "no_anomaly"
    assert len(recording.telemetry.traces) + len(recording.telemetry.logs) > 0


def test_a_source_that_refuses_us_is_soon_left_alone():
    with StandIn(lambda _: Reply(401)) as server:
        report, recording = investigate("pay", jaeger={"url": server.url, "api": "v3"})
    assert (report.verdict, gaps(report, "traces")) == ("inconclusive", "refused our credentials (HTTP 401)")
    assert report.summary.what.startswith("Unknown. We could not see enough to tell. Traces: refused our credentials")
    assert len(server.requests) <= 4 < len(recording.manifest.queries)


def test_traces_alone_are_enough():
    with StandIn(stand_ins.modern_jaeger) as server:
        report, recording = investigate("web", jaeger={"url": server.url})
    assert len(recording.telemetry.traces) == 12
    assert gaps(report, "metrics") == gaps(report, "logs") == "no source is set up"


def test_traces_alone_cannot_be_searched_with_no_service():
    with StandIn(stand_ins.modern_jaeger) as server:
        report, _ = investigate(None, jaeger={"url": server.url})
    assert report.verdict == "inconclusive"
    assert "the alert names no service" in gaps(report, "traces")


@pytest.mark.parametrize("service", ["pay", "web", None])
def test_logs_alone_point_at_the_service_with_new_errors(service):
    with StandIn(logs_of_a_fault()) as server:
        report, recording = investigate(service, elasticsearch={"url": server.url})
    assert report.verdict != "no_anomaly"
    assert report.causes[0].service == "pay"
    assert "ann@" not in "".join(recording.telemetry.logs["body"]) + report.model_dump_json()
