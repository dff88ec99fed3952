"""What the alerts themselves leave out or get wrong."""

from collections.abc import Iterator, Sequence

from investigator.domain import wording
from investigator.domain.alert import Alert
from investigator.domain.report import Gap


def alert_gaps(alerts: Sequence[Alert]) -> Iterator[Gap]:
    if left_out := max((alert.truncated_alerts for alert in alerts), default=0):
        more = wording.counted(left_out, "more alert")
        yield Gap(
            source="alert",
            reason=f"its notification left out {more}, for the sender's limit (max_alerts)",
            dropped=True,
        )
    if leads := [(alert.stated_start - alert.starts_at).total_seconds() for alert in alerts if alert.stated_start]:
        dated = f"an alert was dated {wording.duration(max(leads))} after it arrived"
        yield Gap(source="alert", reason=f"{dated}, so its arrival counts as its start; check the sender's clock")
