"""Which incident each alert belongs to.

An Alertmanager group is not an incident: a group by namespace mixes unrelated alerts, and one fault fires in
several groups.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import sqlalchemy as sa

from investigator.domain.alert import Alert, Delivery
from investigator.store import links

JOIN_WITHIN = timedelta(minutes=15)  # Rules for one fault differ in their range and `for` by about this much.
REOPEN_WITHIN = timedelta(minutes=10)
# Alertmanager's peers deliver out of order, so for a while "firing" after "resolved" is only a late copy.
LATE_COPY_WITHIN = timedelta(minutes=5)


@dataclass
class Linked:
    incidents: list[str] = field(default_factory=list)  # All that the delivery's alerts belong to.
    grown: list[str] = field(default_factory=list)  # Those with something new to investigate.
    opened: list[str] = field(default_factory=list)  # Or reopened.
    closed: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)  # In any way, as by being merged into another.


def link(connection: sa.Connection, delivery: Delivery, now: datetime) -> Linked:
    linking = _Linking(connection, delivery.group_key, now)
    for alert in sorted(delivery.alerts, key=lambda alert: alert.starts_at):
        linking.take(alert)
    changed = sorted(linking.changed)
    return Linked(
        incidents=list(linking.grew),
        grown=[incident_id for incident_id, grew in linking.grew.items() if grew],
        opened=[incident_id for incident_id in linking.grew if incident_id in linking.opened],
        closed=[incident_id for incident_id in changed if links.settle(connection, incident_id, now)],
        changed=[*changed, *linking.merged],
    )


class _Linking:
    def __init__(self, connection: sa.Connection, group_key: str, now: datetime) -> None:
        self._connection, self._group_key, self._now = connection, group_key, now
        self.grew: dict[str, bool] = {}  # For each incident that the delivery touches.
        self.changed: set[str] = set()
        self.opened: set[str] = set()
        self.merged: list[str] = []

    def take(self, alert: Alert) -> None:
        if alert.status == "firing" and (later := links.next_firing(self._connection, alert)):
            alert = _ended_by(alert, later.alert)
        if known := links.find_alert(self._connection, alert):
            self._update(alert, known)
        else:
            self._add(alert)

    def _update(self, alert: Alert, known: links.Known) -> None:
        self.grew.setdefault(known.incident_id, False)
        if _changes_status(alert, known, self._now):
            links.update_alert(self._connection, alert, self._now)
            self.changed.add(known.incident_id)
            if alert.status == "firing":
                self._reopen(known.incident_id)
                self.grew[known.incident_id] = True

    def _add(self, alert: Alert) -> None:
        connection, keys = self._connection, _keys(alert, self._group_key)
        previous = links.previous_firing(connection, alert)
        homes = links.open_relatives(connection, alert, keys, JOIN_WITHIN)
        if not homes and previous and _fires_again_soon(alert, previous.alert):
            self._reopen(previous.incident_id)  # At once, so that the rest of the delivery can join it.
            homes = [previous.incident_id]
        if previous and previous.resolved_at is None:
            links.update_alert(connection, _ended_by(previous.alert, alert), self._now)
            self.changed.add(previous.incident_id)
        incident_id, *others = homes or [links.open_incident(connection, alert)]
        if not homes:
            self.opened.add(incident_id)
        if others:  # The alert ties them together, and the oldest takes the rest.
            links.merge(connection, others, incident_id, self._now)
            self.grew = {each: grew for each, grew in self.grew.items() if each not in others}
            self.changed -= set(others)
            self.merged += others
        links.link_alert(connection, alert, keys, incident_id, self._now)
        self.changed.add(incident_id)
        self.grew[incident_id] = True

    def _reopen(self, incident_id: str) -> None:
        if links.reopen(self._connection, incident_id):
            self.opened.add(incident_id)


def _keys(alert: Alert, group_key: str) -> links.Keys:
    if alert.is_monitoring_fault:  # One outage of a data source fires for rules in every group, and is no service's.
        return replace(links.Keys.of(alert, ""), subject=None)
    return links.Keys.of(alert, group_key)


def _changes_status(alert: Alert, known: links.Known, now: datetime) -> bool:
    if known.resolved_at is None:
        return alert.status == "resolved"
    return alert.status == "firing" and now - known.resolved_at > LATE_COPY_WITHIN


def _fires_again_soon(alert: Alert, earlier: Alert) -> bool:
    return earlier.ends_at is not None and alert.starts_at - earlier.ends_at <= REOPEN_WITHIN


def _ended_by(alert: Alert, later: Alert) -> Alert:
    """An alert that fires again before its group is next sent is never sent as resolved, though it did end."""
    if alert.labels != later.labels:
        return alert
    return alert.model_copy(update={"status": "resolved", "ends_at": later.starts_at})
