"""The signals whose names have a meaning."""

from connectors.core.config.spelling import folded
from connectors.core.telemetry.callers_view import FROM_OUTSIDE

# Only these are known in any letter case. A signal of another name is the user's own, and stays as it is.
SIGNALS = (
    *("request_rate", "error_ratio", "rejected_ratio", "restarts", "up"),
    *(f"{side}latency_{of}" for side in ("", "client_") for of in ("mean", "p50", "p90", "p95", "p99")),
    *("cpu_cores", "cpu_utilization", "cpu_throttled_ratio", "cpu_throttled_seconds_rate", "node_cpu_utilization"),
    *("memory_bytes", "memory_utilization", "node_memory_utilization", "network_receive_rate", "network_transmit_rate"),
    *("connection_utilization", "rejected_connections_rate", "consumer_lag"),
    *("rejected_writes_rate", "lock_waits", "disk_alarm", "exporter_up", "queued_messages", "queue_consumers"),
    *("worker_utilization", "requests_in_flight", "pool_utilization", "pool_waiters"),
    *("heap_utilization", "gc_time_ratio", "filesystem_utilization", "longest_transaction_seconds"),
    *("memory_alarm", "missing_brokers", "under_replicated_partitions", "unhealthy_servers"),
    *FROM_OUTSIDE,
)
_SIGNAL_BY_FOLD = {folded(signal): signal for signal in SIGNALS}


def known_signal(name: str) -> str | None:
    return _SIGNAL_BY_FOLD.get(folded(name))
