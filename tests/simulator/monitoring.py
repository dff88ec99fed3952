"""What a company has set up to watch its system."""

from dataclasses import dataclass
from random import Random

# The default buckets of the Prometheus clients, and those that OpenTelemetry advises for HTTP.
_BUCKETS = (
    (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10),
    (0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10),
)
VISIBLE = {"traces": 0.4, "graph+logs": 0.2, "graph": 0.2, "metrics": 0.2}


@dataclass(frozen=True)
class Monitoring:
    visible: str = "traces"  # A key of VISIBLE. There are always metrics, and traces come with logs.
    sampling: float = 1
    step: int = 15
    window: int = 30  # Of each rate and quantile.
    quantiles: tuple[int, ...] = (50, 95)
    buckets: tuple[float, ...] | None = None
    has_mean: bool = True
    by_instance: bool = False  # For request metrics. The container's are always by instance.
    has_client_latency: bool = False
    has_callers_view: bool = False
    has_limits: bool = True
    has_up: bool = True
    posts_deploys: bool = True  # Otherwise they show only as a new service.version.

    @property
    def has_logs(self) -> bool:
        return self.visible in ("traces", "graph+logs")


def draw_monitoring(random: Random, visible: str) -> Monitoring:
    step = random.choice((5, 10, 15, 15, 30, 30, 60))
    return Monitoring(
        visible,
        sampling=random.choice((0.05, 0.1, 0.25, 0.5, 1)) if visible == "traces" else 0,
        step=step,
        window=random.choice((30, 60)) if step < 30 else 60,
        quantiles=random.choice(((50, 90, 99), (50, 95, 99), (50, 95), (90,), (95,), (95, 99))),
        buckets=random.choice(_BUCKETS) if random.random() < 0.5 else None,
        has_mean=random.random() < 0.6,
        by_instance=random.random() < 0.4,
        has_client_latency=random.random() < 0.35,
        has_callers_view=random.random() < 0.25,
        has_limits=random.random() < 0.65,
        has_up=random.random() < 0.7,
        posts_deploys=visible != "traces" or random.random() < 0.75,
    )
