"""The webhook, with its workers busy and 8 connections, against a bare route that inserts the body into SQLite."""

import itertools
import json
import selectors
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.incidents.intake.bodies import firing, group
from tests.servers.network import HOST, free_port
from tests.support.harness import LAB
from tests.support.service import RunningService
from tests.support.slack import FakeSlack
from tests.support.waiting import eventually

TARGET_RATE, TARGET_P99 = 0.5, 5
CONNECTIONS, REQUESTS, ROUNDS, WORKERS = 8, 1000, 11, 2
TOKEN = "bench-token"
_RECORDING = LAB / "bad-deploy"
_EXPRESSION = "/graph?g0.expr=sum%28rate%28http_requests_total%7Bcode%3D~%225..%22%7D%5B5m%5D%29%29+%3E+1"


def _body(rule, service, pod):
    alert = firing(rule, service, namespace="shop", pod=f"{service}-{pod}", severity="warning")
    alert |= {"annotations": {"summary": f"{service} answers with errors"}, "generatorURL": _EXPRESSION}
    return group(alert | {"fingerprint": f"{hash((rule, service, pod)) % 2**64:016x}"}, key=service)


# With the usual alerts.max_waiting, such traffic gets 503 within seconds. It is measured, and has no target.
_SHED = "a new incident each"
# Each request has one alert, and gets the next number.
TRAFFIC = {
    "new alerts in 20 services": lambda number: _body(f"Errors{number % 7}", f"service{number % 20}", number),
    "repeated alerts": lambda number: _body("Errors", f"steady{number % 20}", number % 200),
    _SHED: lambda number: _body("Errors", f"lone{number}", 0),
}


def run() -> bool:
    met, numbers = True, itertools.count()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        service, bare = _busy_service(stack, folder), _bare_route(stack, folder)
        for name, body in TRAFFIC.items():
            rounds = []
            for _ in range(ROUNDS):  # In turn, so that both meet the same machine.
                requests = [_request(body(next(numbers))) for _ in range(REQUESTS)]
                rounds.append((*_load(bare, requests), *_load(service.port, requests)))
                assert service.metric("investigator_looks_waiting") > WORKERS, "the workers ran out of work"
            bare_rate, bare_p99, rate, p99 = map(statistics.median, zip(*rounds, strict=True))
            targets = "No target." if name == _SHED else f"Targets: {TARGET_RATE}x and {TARGET_P99}x."
            print(
                f"{name}: {rate:.0f} a second against {bare_rate:.0f}, which is {rate / bare_rate:.2f}x. "
                f"p99 {p99 * 1e3:.1f} ms against {bare_p99 * 1e3:.1f}, which is {p99 / bare_p99:.1f}x. {targets}",
                flush=True,
            )
            met &= name == _SHED or (rate >= TARGET_RATE * bare_rate and p99 < TARGET_P99 * bare_p99)
        print(f"Meanwhile the workers finished {service.metric('investigator_looks_total'):.0f} investigations.")
    return met


def _busy_service(stack: ExitStack, folder: Path) -> RunningService:
    slack = stack.enter_context(FakeSlack())
    settings = {"TOKEN": TOKEN, "WORKERS": WORKERS, "ALERTS__MAX_WAITING": 10**6}
    settings |= {"SLACK__API_URL": slack.api_url, "SLACK__BOT_TOKEN": slack.bot_token, "SLACK__CHANNEL": "#incidents"}
    settings = {f"INVESTIGATOR_{name}": value for name, value in settings.items()}
    service = stack.enter_context(RunningService(folder, "--recording", _RECORDING, **settings))
    (alert,) = json.loads((_RECORDING / "alert.json").read_text())["alerts"]
    # Resolved, so that each is an incident of its own with a whole investigation.
    backlog = [alert | {"status": "resolved", "fingerprint": str(number)} for number in range(900)]
    first, *_ = [service.post(group(waiting))[0] for waiting in backlog]
    assert service.wait_for_report(first)["verdict"] == "root_cause"
    return service


def _bare_route(stack: ExitStack, folder: Path) -> int:
    port = free_port()
    process = stack.enter_context(
        subprocess.Popen([sys.executable, "-m", "tests.bench.bare_route", str(port), folder / "bare.db"])
    )
    stack.callback(process.terminate)

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    eventually(is_listening)
    return port


def _request(body: dict) -> bytes:
    content = json.dumps(body).encode()
    head = f"POST /webhooks/alertmanager HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {TOKEN}\r\n"
    return f"{head}Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n".encode() + content


def _load(port: int, requests: list[bytes]) -> tuple[float, float]:
    """Requests a second, and the 99th percentile. An HTTP library would cost more than the server that it measures."""
    waiting, took, sent_at, heard = iter(requests), [], {}, {}
    with ExitStack() as stack, selectors.DefaultSelector() as selector:

        def send(connection):
            if request := next(waiting, None):
                sent_at[connection], heard[connection] = time.perf_counter(), b""
                connection.sendall(request)

        began = time.perf_counter()
        for _ in range(CONNECTIONS):
            connection = stack.enter_context(socket.create_connection((HOST, port)))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            selector.register(connection, selectors.EVENT_READ)
            send(connection)
        while len(took) < len(requests):
            for key, _ in selector.select():
                connection = key.fileobj
                heard[connection] += (chunk := connection.recv(2**16))
                assert chunk, "the server hung up"
                head, ended, content = heard[connection].partition(b"\r\n\r\n")
                if ended and len(content) == int(head.lower().split(b"content-length:")[1].split()[0]):
                    assert head.startswith(b"HTTP/1.1 202"), heard[connection]
                    took.append(time.perf_counter() - sent_at[connection])
                    send(connection)
        return len(took) / (time.perf_counter() - began), statistics.quantiles(took, n=100)[-1]
