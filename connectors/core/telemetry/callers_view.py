"""The signals that tell of a service from outside it. They are no sign that it has telemetry of its own."""

import re

# By the signal that the service itself would give.
AT_CALLERS = {signal: f"{signal}_at_callers" for signal in ("request_rate", "error_ratio", "latency_mean")}
PROBE_FAILURES = "probe_failure_ratio"
FROM_OUTSIDE = (*AT_CALLERS.values(), PROBE_FAILURES)

PRIVATE_DOMAINS = ("local", "internal", "consul", "lan", "localdomain")

_HOST = re.compile(r"[a-z\d_.-]+\.([a-z]+)")


def is_public(name: str) -> bool:
    """Whether a callee's name is that of a host which may be anyone's."""
    host = _HOST.fullmatch(name)
    return host is not None and host[1] not in PRIVATE_DOMAINS
