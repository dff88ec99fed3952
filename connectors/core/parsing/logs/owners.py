"""Which service a log line belongs to, by one rule for every store."""

from collections.abc import Collection, Iterable, Sequence

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.workloads import workload_of

SIDECARS = frozenset(
    (
        *("istio-proxy", "istio-init", "istio-validation", "linkerd-proxy", "linkerd-init", "envoy", "daprd"),
        *("consul-dataplane", "kuma-sidecar", "vault-agent", "vault-agent-init", "cloud-sql-proxy", "cloudsql-proxy"),
        *("otc-container", "queue-proxy", "kube-rbac-proxy", "config-reloader"),
    )
)


def names_of(
    own: str,
    apps: Iterable[str],
    pod: str,
    container: str,
    jobs: Iterable[str] = (),
    sidecars: Collection[str] = SIDECARS,
) -> list[str]:
    """What a line's service may be called, best first. A sidecar's lines are those of its pod's service."""
    if own and not (own == container and own in sidecars):  # A collector may name a service after its container.
        return [own]
    workload = workload_of(pod)
    names = [name for name in (*apps, workload) if name]
    names += (job for job in jobs if job != container and job not in sidecars)
    # Helm calls a workload after its release and its chart, and the main container after the chart.
    if container and container not in sidecars and (not names or workload.endswith(f"-{container}")):
        names.append(container)
    return names


class AskedNames:
    """A service with several names goes by the one that it was asked for by, now or earlier."""

    def __init__(self) -> None:
        self._earlier: set[str] = set()

    def note(self, services: Iterable[Identity]) -> None:
        self._earlier.update(service.name for service in services)

    def choose(self, names: Sequence[str], now: Collection[str] = ()) -> str:
        return next((name for known in (now, self._earlier, names) for name in names if name in known), "")
