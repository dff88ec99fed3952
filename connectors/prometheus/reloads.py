"""A convention for the programs that tell the time of their last reload under Prometheus's own name for it."""

import re
from collections.abc import Iterable

from connectors.prometheus.conventions import MetricConvention

_NAME = re.compile(r"([a-zA-Z_]\w*)_config_last_reload_success_timestamp_seconds", re.ASCII)
_MOST = 20  # Each is a query, if its service is examined.


def reload_conventions(names: Iterable[str]) -> list[MetricConvention]:
    matches = [match for name in sorted(names) if (match := _NAME.fullmatch(name))][:_MOST]
    signals = {f"{match[1]}_reloaded_at": f"max by ($by) ({match[0]}{{$selector}})" for match in matches}
    return [MetricConvention(name="config-reloads", signals=signals)] if signals else []
