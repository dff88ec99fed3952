"""How far back the calm lies, for an alert whose condition already held when the usual window begins."""

import math
from datetime import timedelta
from functools import partial

from connectors.core.telemetry.queries import Window
from connectors.prometheus.client import Prometheus
from connectors.prometheus.rules import AlertingRule
from investigator.analysis.gather.background import briefly
from investigator.analysis.gather.define import LONGEST_LOOKBACK
from investigator.domain.alert import Alert

_POINTS = 48
_FURTHER = 4  # Each try reaches so many times as far, and the step grows with the window.


def calm_lookback(alert: Alert, rule: AlertingRule, usual: Window, prometheus: Prometheus) -> float:
    """The seconds before the alert of which half or more are calm. 0 if the usual window will do, or if none would."""
    at_first = Window(start=usual.start, end=usual.start)
    if not briefly(partial(prometheus.holds, rule, alert.labels, at_first, 1)):
        return 0
    seconds = usual_seconds = (alert.starts_at - usual.start).total_seconds()
    while seconds <= LONGEST_LOOKBACK:
        step = math.ceil(seconds / _POINTS)
        window = Window(start=alert.starts_at - timedelta(seconds=step * _POINTS), end=alert.starts_at)
        times = briefly(partial(prometheus.held_at, rule, alert.labels, window, step))
        if times is None:
            return 0
        if 2 * len(times) <= _POINTS:
            return seconds if seconds > usual_seconds else 0
        seconds *= _FURTHER
    return 0
