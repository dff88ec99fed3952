"""Which PagerDuty incidents are about our alerts. A note on the wrong one is worse than none.

The dedup key is no help: it is a hash of the route that leads to PagerDuty, which is not the one that leads to us.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from connectors.core.masking import is_masked
from connectors.pagerduty.labels import Labels, Title, alike_but_for_masks, listed_in
from connectors.pagerduty.wire import PagerDutyAlert, PagerDutyIncident

_CLOCK_SKEW = timedelta(minutes=1)
_WORD = re.compile(r"[\w.:/-]+")


@dataclass(frozen=True)
class PagedGroup:
    """A group of alerts, as one page tells of it."""

    incident: PagerDutyIncident
    listed: list[Labels]
    title: Title | None
    is_new: bool

    def lists_a_masked(self, alert: Labels) -> bool:
        """An older page may well be for another value behind the mask, with ours yet to come."""
        return self.is_new and any(alike_but_for_masks(alert, labels) for labels in self.listed)

    def is_titled_for(self, alert: Labels) -> bool:
        """As a group grows, PagerDuty renews the page's title but keeps its first details."""
        if not self.title or (self.listed and all(labels.keys() != alert.keys() for labels in self.listed)):
            return False
        return self.title.matches_labels(alert, of_any_replica=self.title.firing > max(1, len(self.listed)))


def likeliest_first(
    incidents: Iterable[PagerDutyIncident], alerts: Sequence[Labels], since: datetime
) -> list[PagerDutyIncident]:
    """Those with the most of our words in their title, and then the nearest in time."""
    ours = {word for alert in alerts for value in alert.values() for word in _WORD.findall(value)}
    return sorted(
        incidents,
        key=lambda item: (-len(ours.intersection(_WORD.findall(item.title or ""))), abs(item.created_at - since)),
    )


def groups_in(incident: PagerDutyIncident, pages: Iterable[PagerDutyAlert], since: datetime) -> list[PagedGroup]:
    """Without the resolved pages of an earlier firing, which an incident that is still open may hold."""
    start = since.replace(microsecond=0)  # PagerDuty's times are in whole seconds.
    return [
        PagedGroup(
            incident, listed_in(page.firing), Title.read(page.summary or ""), page.created_at >= start - _CLOCK_SKEW
        )
        for page in pages
        if page.status != "resolved" or page.created_at >= start
    ]


def matching(groups: Sequence[PagedGroup], alerts: Sequence[Labels]) -> set[PagerDutyIncident]:
    return {incident for alert in alerts for incident in _incidents_of(alert, groups)}


def _incidents_of(alert: Labels, groups: Sequence[PagedGroup]) -> set[PagerDutyIncident]:
    masked = [is_masked(value) for value in alert.values()]
    if all(masked):
        return set()
    if any(masked):
        likely = {group.incident for group in groups if group.lists_a_masked(alert)}
    elif certain := {group.incident for group in groups if alert in group.listed}:
        return certain
    else:
        likely = {group.incident for group in groups if group.is_titled_for(alert)}
    return likely if len(likely) == 1 else set()
