"""The thresholds that detectors share, each with its reason. One that a single detector uses is atop its file."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from connectors.core.telemetry.callers_view import AT_CALLERS, PROBE_FAILURES
from investigator.domain import wording
from investigator.domain.finding import FindingType

# Changes in a share of requests. Log-likelihood ratios are in nats.
MIN_SAMPLES_BEFORE = 2  # One cannot show what is usual.
MIN_BAD_SAMPLES = 2  # One bad request may be chance.
MIN_LOG_LIKELIHOOD_RATIO = 4.0  # Searching a series for its best split reaches about this by chance.
SPLIT_LOG_LIKELIHOOD_RATIO = 6.0  # A further split of the same series has to earn more.
CERTAIN_LOG_LIKELIHOOD_RATIO = 7.0  # Each further step of this size removes two thirds of the remaining doubt.
GRACE_SECONDS = 60  # Clocks differ and telemetry lags, so a cause may show this long after its alert.
MISTIMED_LOSS = 0.6  # What an anomaly loses for beginning that late, or for ending well before the alert.
STALE_SECONDS, STALE_FACTOR = 3600, 0.2  # An anomaly last seen this long before the alert may be another one.
EPISODE_FACTOR = 0.75  # What is left for each time that it came and went before. It may be routine.
SAMPLES_AFTER = 200  # Enough to measure an anomaly that goes on.
BLIP_SECONDS = 30  # Pauses and bursts that pass by themselves are shorter.
ONGOING_BLIP_SECONDS = 10  # An anomaly that lasts until the data ends may have gone on, so it may be shorter.

# Time in traces.
MIN_ADDED_SECONDS = 0.005  # Less is scheduling noise, whatever its ratio.
MIN_SLOWDOWN = 2.0  # Load alone moves a short latency by less.
MIN_LONG_SLOWDOWN, LONG_SECONDS = 1.3, 0.2  # A smaller ratio counts where it adds enough for a person to notice.
FULL_SLOWDOWN_OF_REQUEST = 2.0  # Added time has its full weight once it is this many times a usual whole request.

# Failures in traces and logs.
MIN_FAILURE_GROWTH = 2.0  # Errors that were there before are not evidence, unless they multiplied.
STANDING_SHARE = 0.25  # No one lives with so many failures. They began before the data did.
MAX_KINDS = 50  # Of errors or templates to examine, commonest first. More only repeat them with other ids.
FULL_FAILURE_SHARE = 0.2  # An outage by any objective.
# A service with fewer lines is measured against the lines of all services, which show when logs were being kept.
QUIET_SERVICE_LINES = 10

# Steps within a span.
MIN_FLOW_CHANGE = 0.5  # A shift in the mix of requests moves a branch's share by less.
NEW_STEP_FACTOR = 0.5  # Code that gets further than before has as often recovered as broken.
REPEAT_COUNTS = 3  # A loop over data runs any number of times, and only its commonest counts are a pattern.

MIN_CALL_GROWTH = 2.0  # Calls for each request. A single retry doubles them.

MIN_STRENGTH = 0.05  # Anything weaker is not worth a person's attention.
ONE_INSTANCE_SHARE = 0.9  # An instance stands out when it has this share of the bad requests, and far less of all.


@dataclass(frozen=True)
class SeriesRule:
    """When a metric counts as changed. Both the difference and the ratio must be of practical size."""

    check: FindingType
    label: str
    show: Callable[[float], str]
    min_difference: float
    min_ratio: float
    full_ratio: float
    trust: float = 1.0
    limit: tuple[float, FindingType] | None = None  # From this level on, the resource has run out.
    is_momentary: bool = False  # A scrape catches one instant of a count that leaps about between scrapes.

    @property
    def is_harm(self) -> bool:
        """Whether more is worse. Otherwise the low stretch may have been the fault."""
        return bool(self.limit) or self.check not in (FindingType.TRAFFIC, FindingType.OTHER_SERIES)

    def ratio(self, usual: float, level: float) -> float:
        """The larger over the smaller, where anything far below the least difference that matters counts as alike."""
        low, high = sorted((abs(usual), abs(level)))
        floor = max(low, self.min_difference / 2, high / 1000)
        return high / floor if floor else 1.0

    def is_large(self, usual: float, level: float) -> bool:
        return abs(level - usual) > self.min_difference and self.ratio(usual, level) >= self.min_ratio

    def is_large_rise(self, usual: float, level: float) -> bool:
        return level > usual and self.is_large(usual, level)


def _latency(label: str, name: str, check: FindingType) -> SeriesRule:
    min_ratio, trust = _QUANTILES[name]
    return SeriesRule(check, f"{name} {label}", wording.duration, MIN_ADDED_SECONDS, min_ratio, 3 * min_ratio, trust)


def _with_unit(unit: str) -> Callable[[float], str]:
    return lambda value: f"{wording.number(value)} {unit}"


def _of_limit(value: float) -> str:
    return f"{wording.percent(value)} of its limit"


# The least ratio, and the trust. The higher the quantile, the fewer requests stand behind it, and the more it jumps.
_QUANTILES = {"mean": (1.2, 1.0), "p50": (1.2, 1.0), "p90": (1.5, 1.0), "p95": (1.5, 0.9), "p99": (2.0, 0.7)}

SERIES_RULES: dict[str, SeriesRule] = {
    **{f"latency_{name}": _latency("latency", name, FindingType.LATENCY) for name in _QUANTILES},
    **{
        f"client_latency_{name}": _latency("latency of outgoing calls", name, FindingType.CLIENT_LATENCY)
        for name in _QUANTILES
    },
    "rejected_ratio": SeriesRule(FindingType.REJECTIONS, "share of 4xx replies", wording.percent, 0.05, 2, 10),
    "error_ratio": SeriesRule(FindingType.ERRORS, "error ratio", wording.percent, 0.005, 2, 6),
    "request_rate": SeriesRule(FindingType.TRAFFIC, "traffic", _with_unit("requests/s"), 1, 1.8, 4),
    "cpu_cores": SeriesRule(FindingType.CPU, "CPU use", _with_unit("cores"), 0.1, 1.8, 5),
    "cpu_utilization": SeriesRule(
        FindingType.CPU, "CPU use", _of_limit, 0.15, 1.2, 5, limit=(0.8, FindingType.CPU_LIMIT)
    ),
    "cpu_throttled_ratio": SeriesRule(
        FindingType.CPU, "CPU throttling", wording.percent, 0.1, 2, 5, limit=(0.25, FindingType.CPU_LIMIT)
    ),
    "cpu_throttled_seconds_rate": SeriesRule(
        FindingType.CPU, "CPU throttling", _with_unit("s/s"), 0.1, 2, 5, limit=(0.25, FindingType.CPU_LIMIT)
    ),
    "memory_bytes": SeriesRule(FindingType.MEMORY, "memory use", wording.size, 32 * 2**20, 1.3, 2.5),
    "memory_utilization": SeriesRule(
        FindingType.MEMORY, "memory use", _of_limit, 0.15, 1.2, 2.5, limit=(0.9, FindingType.MEMORY_LIMIT)
    ),
    "node_cpu_utilization": SeriesRule(FindingType.NODE, "node's CPU use", wording.percent, 0.3, 1.5, 4),
    "node_memory_utilization": SeriesRule(FindingType.NODE, "node's memory use", wording.percent, 0.2, 1.2, 2),
    "connection_utilization": SeriesRule(
        FindingType.OTHER_SERIES, "use of connections", _of_limit, 0.15, 1.2, 2.5, limit=(0.9, FindingType.SATURATED)
    ),
    "rejected_connections_rate": SeriesRule(
        FindingType.SATURATED, "refusal of connections", _with_unit("/s"), 0.1, 3, 10
    ),
    # A check also fails when what the server needs is down, so it does not show a crash.
    "unhealthy_servers": SeriesRule(
        FindingType.OTHER_SERIES, "count of servers that fail the proxy's checks", wording.number, 0.5, 2, 8
    ),
    "rejected_writes_rate": SeriesRule(
        FindingType.MEMORY_LIMIT, "refusal of writes for want of memory", _with_unit("/s"), 0.1, 3, 10
    ),
    # An alarm is on or off, and a store blocks its writers while it is on.
    "disk_alarm": SeriesRule(FindingType.DISK_LIMIT, "alarm for low disk space", wording.number, 0.5, 1.5, 2),
    "memory_alarm": SeriesRule(FindingType.MEMORY_LIMIT, "alarm for low memory", wording.number, 0.5, 1.5, 2),
    # A busy database always has a session or two that wait for a moment.
    "lock_waits": SeriesRule(FindingType.LOCK_CONTENTION, "count of lock waits", wording.number, 2, 3, 10),
    # Under its own name, which playbooks may match.
    "longest_transaction_seconds": SeriesRule(
        FindingType.OTHER_SERIES, "longest_transaction_seconds", wording.number, 1, 2, 10
    ),
    "worker_utilization": SeriesRule(
        FindingType.OTHER_SERIES, "use of workers", _of_limit, 0.15, 1.2, 5, limit=(0.95, FindingType.WORKERS_BUSY)
    ),
    "pool_utilization": SeriesRule(
        FindingType.OTHER_SERIES, "pool use", _of_limit, 0.3, 1.5, 10, limit=(0.95, FindingType.POOL_EXHAUSTED)
    ),
    "pool_waiters": SeriesRule(FindingType.POOL_EXHAUSTED, "queue for a pooled connection", wording.number, 2, 3, 10),
    "heap_utilization": SeriesRule(
        FindingType.MEMORY, "heap after collection", _of_limit, 0.15, 1.2, 2.5, limit=(0.9, FindingType.MEMORY_LIMIT)
    ),
    # A collector that stops its process for a quarter of the time frees next to nothing.
    "gc_time_ratio": SeriesRule(
        FindingType.OTHER_SERIES, "time in GC pauses", wording.percent, 0.05, 2, 10, 1, (0.25, FindingType.MEMORY_LIMIT)
    ),
    "queued_messages": SeriesRule(FindingType.BACKLOG, "queue", _with_unit("messages"), 10, 3, 20),
    "missing_brokers": SeriesRule(FindingType.DOWN, "count of missing brokers", wording.number, 0.5, 2, 4),
    "under_replicated_partitions": SeriesRule(
        FindingType.OTHER_SERIES, "count of under-replicated partitions", wording.number, 0.5, 2, 20
    ),
    "consumer_lag": SeriesRule(FindingType.BACKLOG, "lag", _with_unit("messages"), 100, 3, 20),
    # Bytes follow requests and payloads, so they say little on their own.
    "network_receive_rate": SeriesRule(FindingType.OTHER_SERIES, "network input", _with_unit("/s"), 0, 5, 50, 0.3),
    "network_transmit_rate": SeriesRule(FindingType.OTHER_SERIES, "network output", _with_unit("/s"), 0, 5, 50, 0.3),
}
SERIES_RULES |= {
    signal: replace(SERIES_RULES[signal], is_momentary=True)
    for signal in ("worker_utilization", "pool_utilization", "pool_waiters", "lock_waits", "queued_messages")
}
# These count only against a service's own signals, so by themselves they have no trust.
SERIES_RULES |= {
    seen: replace(rule, check=FindingType.OTHER_SERIES, label=f"{rule.label} at its callers", trust=0)
    for signal, seen in AT_CALLERS.items()
    for rule in [SERIES_RULES[signal]]
}
SERIES_RULES[PROBE_FAILURES] = SeriesRule(
    FindingType.OTHER_SERIES, "share of failed probes", wording.percent, 0.1, 2, 6, trust=0
)
# These mean little alone, and each has a detector that reads it beside other evidence.
READ_ELSEWHERE = ("queued_messages", "queue_consumers", "filesystem_utilization")

_DISK_SIGNAL = re.compile(r"disk|iowait|blkio|(^|_)fs_", re.IGNORECASE)


def rule_for(signal: str) -> SeriesRule:
    """A signal of unknown meaning and unit has only its ratio to go by."""
    if signal in SERIES_RULES:
        return SERIES_RULES[signal]
    if _DISK_SIGNAL.search(signal):  # An idle disk gives any flush a huge ratio.
        return SeriesRule(FindingType.DISK, signal, wording.number, 0, 5, 100)
    return SeriesRule(FindingType.OTHER_SERIES, signal, wording.number, 0, 2, 10)


MIN_POINTS_BEFORE = 2  # A new instance has a short past, and two points already give a level.
SMOOTHING_SECONDS = 10  # A shorter spike is noise.
CERTAIN_DEVIATIONS = 6.0  # Robust standard deviations. Real metrics have long tails, so three is too few.
RESTART_MEMORY_SECONDS = 600  # A crash loop backs off for five minutes, so a restart this long ago still counts.
EXHAUSTED = 0.95  # At this share of its limit a resource is gone, however busy it usually is.
FEW_REQUESTS = 10  # A latency or a ratio over this many requests is only half believed.
FEW_FAILURES = 5  # Fewer can be the usual rare ones, falling together.
MIN_POINTS_OF_PATTERN = 8  # Fewer cannot show that a service reports, or is busy, all the time.
FALLEN_SHARE = 0.4  # A lull takes less of the traffic, and takes longer.
LEAK_BLOCKS = 8  # Memory that rises through this many stretches in a row is no garbage collector's sawtooth.
SILENT_STEPS = 3  # One or two missed points are a glitch of the scraper.
SILENT_SHARE = 0.05  # Health checks keep a service that gets no real traffic just above zero.
