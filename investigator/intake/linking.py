"""Which incident each alert belongs to, as far as its labels and earlier looks can tell. `regrouping` corrects it.

An Alertmanager group is not an incident: a group by namespace mixes unrelated alerts, and one fault fires in
several groups.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import sqlalchemy as sa

from investigator.domain.alert import Alert, Delivery
from investigator.store import links, storms

JOIN_WITHIN = timedelta(minutes=15)  # Rules for one fault differ in their range and `for` by about this much.
REOPEN_WITHIN = timedelta(minutes=10)
# Alertmanager's peers deliver out of order, so for a while "firing" after "resolved" is only a late copy.
LATE_COPY_WITHIN = timedelta(minutes=5)


@dataclass
class Linked:
    incidents: list[str] = field(default_factory=list)  # All that the delivery's alerts belong to.
    grown: dict[str, list[Alert]] = field(default_factory=dict)  # Those with new alerts to investigate.
    opened: list[str] = field(default_factory=list)  # Or reopened.
    closed: list[str] = field(default_factory=list)
    merged: list[str] = field(default_factory=list)  # Into others.
    changed: list[str] = field(default_factory=list)  # In any way, those included.
    repeats: int = 0  # Alerts that changed nothing.
    ignored: int = 0


Keyed = list[tuple[Alert, links.Keys]]


def keyed(delivery: Delivery) -> Keyed:
    """The part of linking that needs no database, and so need not hold its lock."""
    in_order = sorted(delivery.alerts, key=lambda alert: alert.starts_at)
    return [(alert, keys_of(alert, delivery.group_key)) for alert in in_order]


def link(connection: sa.Connection, alerts: Keyed, now: datetime, ignore: Collection[str] = ()) -> Linked:
    """`ignore` names alerts. One that was stored before it was ignored can still resolve."""
    linking = _Linking(connection, now)
    for alert, keys in alerts:
        linking.take(alert, keys, alert.name in ignore)
    return Linked(
        incidents=list(linking.news),
        grown={incident_id: alerts for incident_id, alerts in linking.news.items() if alerts},
        opened=[incident_id for incident_id in linking.news if incident_id in linking.opened],
        closed=[each for each in sorted(linking.unsettled) if links.settle(connection, each, now)],
        merged=linking.merged,
        changed=[*sorted(linking.changed), *linking.merged],
        repeats=linking.repeats,
        ignored=linking.ignored,
    )


class _Linking:
    def __init__(self, connection: sa.Connection, now: datetime) -> None:
        self._connection, self._now = connection, now
        self.news: dict[str, list[Alert]] = {}  # For each incident that the delivery touches.
        self.changed: set[str] = set()
        self.unsettled: set[str] = set()  # Of those, the ones that may now be over, or have an earlier start.
        self.opened: set[str] = set()
        self.merged: list[str] = []
        self.repeats = self.ignored = 0

    def take(self, alert: Alert, keys: links.Keys, is_ignored: bool) -> None:
        firings = links.firings(self._connection, alert)
        if alert.status == "firing" and firings.following:
            alert = _ended_by(alert, firings.following.alert)
        if firings.same:
            self._update(alert, firings.same)
        elif is_ignored:
            self.ignored += 1
        else:
            self._add(alert, keys, firings.previous)

    def _update(self, alert: Alert, known: links.Known) -> None:
        news = self.news.setdefault(known.incident_id, [])
        if not _changes_status(alert, known, self._now):
            self.repeats += 1
            return
        self._restate(alert, known.incident_id)
        if alert.status == "firing":
            self._reopen(known.incident_id)
            news.append(alert)

    def _add(self, alert: Alert, keys: links.Keys, previous: links.Known | None) -> None:
        connection = self._connection
        relatives = links.open_relatives(connection, alert, keys, JOIN_WITHIN)
        homes = self._homes(alert, relatives)
        if not homes and previous and _fires_again_soon(alert, previous.alert):
            self._reopen(previous.incident_id)  # At once, so that the rest of the delivery can join it.
            homes = [previous.incident_id]
        if previous and previous.resolved_at is None:
            self._restate(_ended_by(previous.alert, alert), previous.incident_id)
        incident_id, *others = homes or [links.open_incident(connection, alert, self._now)]
        if not homes:
            self.opened.add(incident_id)
        elif incident_id not in relatives.earlier:
            links.backdate(connection, incident_id, alert.starts_at)
        links.link_alert(connection, alert, keys, incident_id, self._now)
        self.news.setdefault(incident_id, []).append(alert)
        self.changed.add(incident_id)
        if others:  # The alert ties them together, and the oldest takes the rest.
            links.merge(connection, others, incident_id, self._now)
            self.news[incident_id] += [each for other in others for each in self.news.pop(other, ())]
            self.changed -= set(others)
            self.unsettled -= set(others)
            self.merged += others
        if others or alert.status == "resolved":
            self.unsettled.add(incident_id)

    def _homes(self, alert: Alert, relatives: links.Relatives) -> list[str]:
        """The open incidents that it belongs to. What a look has measured counts for more than a shared rule."""
        connection, by_subject, by_rule = self._connection, relatives.by_subject, relatives.by_rule
        if by_subject and by_rule <= by_subject:
            return links.oldest_first(connection, by_subject)
        known = storms.footprints_near(
            connection, alert.starts_at - JOIN_WITHIN, alert.starts_at + JOIN_WITHIN, self._now
        )
        if known and not alert.is_monitoring_fault:
            about = alert.about()
            by_rule = {each for each in by_rule if each not in known or not known[each].disowns(about)}
            claiming = [each for each, footprint in known.items() if footprint.claims(about)]
            if claiming and not by_subject:  # A gateway is in the reach of every fault. The widest takes it.
                by_subject = {max(reversed(claiming), key=lambda each: len(known[each].hurt))}
        homes = links.oldest_first(connection, by_subject | by_rule)
        # Two whose faults were told apart stay apart.
        measured = [each for each in homes if each in known and each not in by_subject]
        left_out = measured if by_subject & known.keys() else measured[1:]
        return [each for each in homes if each not in left_out]

    def _restate(self, alert: Alert, incident_id: str) -> None:
        links.update_alert(self._connection, alert, self._now)
        self.changed.add(incident_id)
        self.unsettled.add(incident_id)

    def _reopen(self, incident_id: str) -> None:
        if links.reopen(self._connection, incident_id):
            self.opened.add(incident_id)


def keys_of(alert: Alert, group_key: str) -> links.Keys:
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
    if not alert.may_have_labels_of(later):
        return alert
    return alert.model_copy(update={"status": "resolved", "ends_at": later.starts_at})
