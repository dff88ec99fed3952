"""Starts the stock shop, and changes its code and settings as a team would."""

import os
import shutil
import signal
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

from tests.lab.database import create_role, create_stock_history, execute
from tests.lab.monitoring import Target
from tests.lab.processes import RunningShop, ShopProcess
from tests.lab.stock import host
from tests.lab.stock.host import Host, run_host
from tests.servers import Postgres
from tests.servers.folders import run_folder
from tests.servers.network import HOST, free_port
from tests.servers.programs import apt_program

_FOLDER = Path(__file__).parent
CONFIG, _APPS = _FOLDER / "config", _FOLDER / "apps"
FEATURES_FILE = "/srv/etc/features"
SERVER_TIMEOUT = "30s"

_CATALOGS = ("catalog-1", "catalog-2")
_EXPORTERS = ("node", "postgres", "redis", "blackbox")
_BACKENDS = ("redis", "provider", *_CATALOGS, "orders", "storefront")
# Started any sooner, these would log that the shop is not there yet.
_NEEDS = {"haproxy": _BACKENDS, "load": ("haproxy",)}
_WARM_UP_SECONDS = 3
# On SIGTERM, OpenTelemetry's hook keeps Node running, and the other two wait for their work.
_STOP_SIGNALS = {"storefront": signal.SIGKILL, "worker": signal.SIGKILL, "orders": signal.SIGINT}
_PYTHON = "/srv/venv/bin/python"
_INSTRUMENTED_PYTHON = (_PYTHON, "/srv/venv/bin/opentelemetry-instrument", _PYTHON, "-m")
_GRANTS = "GRANT ALL ON ALL TABLES IN SCHEMA public TO {0}; GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO {0}"
# Every mount but the shop's disk, since the others are the real machine's. Go's patterns have no lookahead.
_OTHER_MOUNTS = "^/($|[^s]|s[^r]|sr[^v]|srv($|[^/]|/[^d]))"


@dataclass(frozen=True)
class Release:
    version: str
    edits: Sequence[tuple[str, str, str]] = ()
    """Each is a file in apps/, a text in it, and what replaces that."""
    environment: Mapping[str, str] = field(default_factory=dict)


RELEASES = {
    "storefront": Release("5.2.0"),
    "catalog": Release("1.7.3"),
    "orders": Release("2.3.1"),
    "worker": Release("2.3.1"),
}
"""What runs while all is well."""


@dataclass(kw_only=True)
class StockShop(RunningShop):
    host: Host
    folder: Path
    app_database_url: str
    zipkin_url: str

    @property
    def redis_url(self) -> str:
        return f"redis://{self.address('redis')}/0"

    def targets(self) -> list[Target]:
        costly = {"scrape_interval": "2s", "scrape_timeout": "2s"}
        probe = {
            "metrics_path": "/probe",
            "params": {"module": ["http_2xx"]},
            "relabel_configs": [
                {"source_labels": ["__address__"], "target_label": "__param_target"},
                {"source_labels": ["__param_target"], "target_label": "instance"},
                {"target_label": "__address__", "replacement": self.address("blackbox-exporter")},
            ],
        }
        return [
            *(
                Target(_service_of(name), self.address(name))
                for name in ("haproxy", "storefront", *_CATALOGS, "orders")
            ),
            Target("redis", self.address("redis-exporter")),
            Target("postgres", self.address("postgres-exporter"), scrape_config=costly),
            Target("node", self.address("node-exporter"), scrape_config=costly),
            Target("blackbox", f"http://{self.address('www')}/healthz", scrape_config=costly | probe),
        ]

    def roll_out(self, service: str, release: Release) -> None:
        """Of catalog or orders, with no downtime."""
        shutil.copytree(
            _APPS / service,
            self.host.path(f"/srv/app/{service}"),
            # With new dates, or Python would take the last release's bytecode.
            copy_function=shutil.copy,
            ignore=shutil.ignore_patterns("__pycache__"),
            dirs_exist_ok=True,
        )
        for name, old, new in release.edits:
            file = self.host.path(f"/srv/app/{name}")
            if old not in (code := file.read_text()):
                raise ValueError(f"{name} does not hold {old!r}")
            file.write_text(code.replace(old, new))
        if service == "orders":
            self.replace(service, self._app(service, release), signal.SIGTERM)
            return
        for name in _CATALOGS:  # HAProxy retries on the other one.
            self.stop(name)
            self.processes[name] = self._app(name, release)
            self.processes[name].start()
            self.wait_until_listening(name)

    def reload_proxy(self, server_timeout: str) -> None:
        self._write_proxy_config(server_timeout)
        os.kill(self.processes["haproxy"].pid, signal.SIGUSR2)

    def prepare(self, seed: int, log_store: Mapping[str, str], postgres_log: Path) -> None:
        """Callees come first, so that they stop last."""
        self.host.path(f"{host.DISK}/receipts").mkdir()
        self.host.path(FEATURES_FILE).touch()
        self._write_proxy_config(SERVER_TIMEOUT)
        redis = [apt_program("redis-server", "redis-server"), "--bind", HOST, "--port", str(self.ports["redis"])]
        haproxy = [_system_program("haproxy"), "-W", "-db", "-f", "/srv/etc/haproxy.cfg"]
        shop = [
            # As Celery's manual asks of a broker, it evicts nothing.
            self._on_host("redis", [*redis, "--save", "", "--maxmemory", "32mb", "--maxmemory-policy", "noeviction"]),
            self._outside("provider", self.ports["provider"], seed),
            *(self._app(name, RELEASES[_service_of(name)]) for name in (*_CATALOGS, "orders", "worker", "storefront")),
            self._on_host("haproxy", haproxy),
        ]
        logs = [(_service_of(process.name), process.log_path) for process in shop if process.name != "provider"]
        watchers = [*map(self._exporter, _EXPORTERS), self._log_shipper([*logs, ("postgres", postgres_log)], log_store)]
        load = self._outside("load", self.ports["www"], seed)
        self.processes = {process.name: process for process in (*shop, *watchers, load)}

    def _app(self, name: str, release: Release) -> ShopProcess:
        service, port = _service_of(name), str(self.ports.get(name))
        gunicorn = ["gunicorn", "orders.wsgi", "--bind", f"{HOST}:{port}", "--threads", "4", "--access-logfile", "-"]
        command = {
            "storefront": [
                apt_program("node", "nodejs"),
                *("--require", "@opentelemetry/auto-instrumentations-node/register", "storefront/server.js"),
            ],
            "catalog": [*_INSTRUMENTED_PYTHON, "uvicorn", "catalog.main:app", "--host", HOST, "--port", port],
            "orders": [*_INSTRUMENTED_PYTHON, *gunicorn, "--preload", "--reuse-port", "--no-control-socket"],
            "worker": [*_INSTRUMENTED_PYTHON, "celery", "-A", "orders", "worker", "--pool", "solo", "-l", "info"],
        }[service]
        environment = {
            "PORT": port,
            "NODE_ENV": "production",
            "PYTHONUNBUFFERED": "1",
            "PYTHONDONTWRITEBYTECODE": "",
            "NO_PROXY": "*",
            "no_proxy": "*",
            "DJANGO_SETTINGS_MODULE": "orders.settings",
            "DATABASE_URL": self.app_database_url.replace(HOST, host.DATABASE),
            "REDIS_URL": self.redis_url.replace(HOST, host.CACHE),
            "CATALOG_URL": f"http://{host.BALANCER}:{self.ports['internal']}",
            "ORDERS_URL": f"http://{host.ORDERS}:{self.ports['orders']}",
            "PAYMENTS_URL": f"http://{host.PROVIDER}:{self.ports['provider']}",
            "PAYMENTS_KEY": "live-4711",
            "FEATURES_FILE": FEATURES_FILE,
            "RECEIPTS_FOLDER": f"{host.DISK}/receipts",
            "OTEL_SERVICE_NAME": service,
            "OTEL_RESOURCE_ATTRIBUTES": f"service.version={release.version}",
            "OTEL_TRACES_EXPORTER": "zipkin" if service == "storefront" else "zipkin_json",
            "OTEL_EXPORTER_ZIPKIN_ENDPOINT": self.zipkin_url,
            "OTEL_METRICS_EXPORTER": "none",
            "OTEL_LOGS_EXPORTER": "none",
            "OTEL_BSP_SCHEDULE_DELAY": "1000",
            # The others ask the clouds' metadata addresses, or describe the real machine.
            "OTEL_NODE_RESOURCE_DETECTORS": "env",
            # The programs share one environment here, and would each have only their own packages.
            "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": "django,celery,requests" if service == "catalog" else "fastapi",
        }
        return self._on_host(name, command, environment | dict(release.environment))

    def _exporter(self, kind: str) -> ShopProcess:
        name, program = f"{kind}-exporter", f"prometheus-{kind}-exporter"
        shutil.copy(CONFIG / "blackbox.yml", self.host.path("/srv/etc"))
        options = {
            "node": [f"--collector.filesystem.mount-points-exclude={_OTHER_MOUNTS}", "--no-collector.systemd"],
            "postgres": [],
            "redis": [f"--redis.addr=redis://{host.CACHE}:{self.ports['redis']}", "--check-single-keys=celery"],
            "blackbox": ["--config.file=/srv/etc/blackbox.yml"],
        }[kind]
        command = [apt_program(program, program), f"--web.listen-address={self.address(name)}", *options]
        source = f"{self.database_url.replace(HOST, host.DATABASE)}?sslmode=disable"
        return self._on_host(name, command, {"DATA_SOURCE_NAME": source})

    def _log_shipper(self, logs: Sequence[tuple[str, Path]], log_store: Mapping[str, str]) -> ShopProcess:
        # A shared PostgreSQL's log holds what other tests did.
        inputs = "\n".join(
            f'input(type="imfile" file="{file}" tag="{service}" ruleset="ship"'
            f' freshStartTail="{"on" if service == "postgres" else "off"}")'
            for service, file in logs
        )
        config = _filled("rsyslog.conf", host=host.NAME, inputs=inputs, folder=self.folder, **log_store)
        (self.folder / "rsyslog.conf").write_text(config)
        command = [_system_program("rsyslogd", "rsyslog"), "-n", "-iNONE", "-f", self.folder / "rsyslog.conf"]
        return ShopProcess("rsyslog", command, self.folder, {"no_proxy": "*"}, stop_signal=signal.SIGKILL)

    def _on_host(self, name: str, command: Sequence[str | Path], environment: Mapping[str, str] = {}) -> ShopProcess:
        stop_signal = _STOP_SIGNALS.get(_service_of(name), signal.SIGTERM)
        return ShopProcess(name, self.host.command(*command), self.folder, environment, stop_signal=stop_signal)

    def _outside(self, name: str, port: int, seed: int) -> ShopProcess:
        command = [sys.executable, "-m", f"outside.{name}", str(port), self.flags_folder, str(seed)]
        return ShopProcess(name, command, self.folder, {"PYTHONPATH": f"{_FOLDER}:{_FOLDER.parent}"})

    def _write_proxy_config(self, server_timeout: str) -> None:
        ports = {name.replace("-", "_"): port for name, port in self.ports.items()}
        self.host.path("/srv/etc/haproxy.cfg").write_text(
            _filled("haproxy.cfg", server_timeout=server_timeout, **ports)
        )


@contextmanager
def deploy_stock_shop(
    *,
    postgres: Postgres,
    database_url: str,
    scan_seconds: float,
    zipkin_url: str,
    opensearch_url: str,
    log_index: str,
    seed: int,
) -> Iterator[StockShop]:
    """Run the shop, and yield once it is warm and under load."""
    with run_folder("stock") as folder, run_host(folder, _APPS) as machine, ExitStack() as running:
        execute(database_url, (CONFIG / "schema.sql").read_text())
        execute(database_url, "VACUUM ANALYZE")
        create_stock_history(database_url, scan_seconds)
        (folder / "flags").mkdir()
        listeners = (*_BACKENDS, "haproxy", *(f"{kind}-exporter" for kind in _EXPORTERS))
        shop = StockShop(
            ports={name: free_port() for name in (*listeners, "www", "internal")},
            database_url=database_url,
            flags_folder=folder / "flags",
            host=machine,
            folder=folder,
            app_database_url=create_role(database_url, "app", _GRANTS),
            zipkin_url=zipkin_url,
        )
        shop.prepare(seed, {"opensearch": opensearch_url, "index": log_index}, postgres.log)
        for name, process in shop.processes.items():
            for needed in _NEEDS.get(name, ()):
                shop.wait_until_listening(needed)
            process.start()
            # By name, since a rollout may have replaced the process.
            running.callback(shop.stop, name)
        time.sleep(_WARM_UP_SECONDS)
        yield shop


def _service_of(name: str) -> str:
    return name.partition("-")[0]


def _filled(template: str, **values: object) -> str:
    return Template((CONFIG / template).read_text()).substitute(values)


def _system_program(name: str, package: str | None = None) -> Path:
    """Debian keeps these off a user's PATH."""
    return apt_program(name, package or name, Path("/usr/sbin"))
