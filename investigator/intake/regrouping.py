"""After a look: incidents with one origin merge, and alerts with another origin leave for an incident of their own."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import sqlalchemy as sa

from connectors.core.identity import Identity
from investigator.domain.alert import Alert
from investigator.domain.footprint import Footprint
from investigator.domain.incident import Urgency
from investigator.domain.terrain import Terrain
from investigator.intake.linking import JOIN_WITHIN, Linked
from investigator.intake.origins import Origins
from investigator.store import agenda, links, storms

# Past this, labels that tie alerts together are more likely right than a graph that sets them all apart.
_MOST_PARTS = 3


@dataclass(frozen=True)
class Part:
    alerts: list[Alert]
    footprint: Footprint
    joins: str | None  # An open incident that has this origin already.


@dataclass(frozen=True)
class Plan:
    footprint: Footprint
    leaving: list[Part] = field(default_factory=list)
    kin: list[str] = field(default_factory=list)  # Other incidents of the same fault.


def plan_for(connection: sa.Connection, incident_id: str, seen: Sequence[Alert], terrain: Terrain) -> Plan | None:
    """It only reads. None where the look measured nothing that the alerts can be traced to."""
    if not terrain.troubled:
        return None
    others = storms.neighbours(connection, incident_id, terrain.fired_at - JOIN_WITHIN, terrain.fired_at + JOIN_WITHIN)
    own = [(alert, alert.about()) for alert in seen if not alert.is_monitoring_fault]
    theirs = {each.id: [alert.about() for alert in each.alerts] for each in others}
    origins = Origins(terrain, [*(about for _, about in own), *(about for each in theirs.values() for about in each)])
    by_service: dict[Identity, list[Alert]] = defaultdict(list)
    for alert, about in own:
        if service := origins.place(about):
            by_service[service].append(alert)
    origin = _main_origin(origins, by_service, storms.footprint_of(connection, incident_id))
    if origin is None:
        return None

    def origins_of(other: storms.Neighbour) -> set[Identity | None]:
        if other.footprint:
            return {*origins.known_as(other.footprint)}
        if any(alert.is_monitoring_fault for alert in other.alerts):
            return set()
        homes = Counter((service := origins.place(about)) and origins.home(service) for about in theirs[other.id])
        # One that is mostly ours may have the thread already. Its next look splits off the rest.
        return {origin} if 2 * homes[origin] > homes.total() else set(homes)

    found = {each.id: origins_of(each) for each in others}
    moved = storms.split_before(connection, incident_id)
    leaving = [
        Part(alerts, origins.footprint(other), next((each for each in found if found[each] == {other}), None))
        for other, alerts in _strays(origins, by_service, origin, moved, terrain).items()
    ]
    footprint = origins.footprint(origin)
    same = [each.id for each in others if each.footprint and each.footprint.shares_origin_with(footprint)]
    return Plan(footprint, leaving, sorted({*same, *(each for each in found if found[each] == {origin})}))


def _main_origin(
    origins: Origins, by_service: dict[Identity, list[Alert]], earlier: Footprint | None
) -> Identity | None:
    """An incident keeps the origin that people were told of, while any of its alerts still comes down to that."""
    votes: Counter[Identity] = Counter()
    for service, alerts in sorted(by_service.items()):
        if (home := origins.home(service)) and origins.is_measured(home):
            votes[home] += len(alerts)
    told = sorted(filter(origins.is_measured, origins.known_as(earlier))) if earlier else []
    kept = [origin for origin in told if any(origins.belongs_to(each, origin) for each in by_service)]
    return next(iter([*kept, *(each for each, _ in votes.most_common())]), None)


def _strays(
    origins: Origins, by_service: dict[Identity, list[Alert]], origin: Identity, moved: set[str], terrain: Terrain
) -> dict[Identity, list[Alert]]:
    """Only a call graph can show that two services have nothing to do with each other."""
    strays: dict[Identity, list[Alert]] = defaultdict(list)
    for service, alerts in sorted(by_service.items()):
        home, stays = origins.home(service), any(links.Keys.of(each, "").subject in moved for each in alerts)
        if stays or origins.belongs_to(service, origin) or not origins.has_known_calls(service):
            continue
        # Shared infrastructure may have users that the look did not see, so from there only a sure cause leaves.
        if home and (origins.is_measured(home) if origins.has_known_calls(origin) else home in terrain.causes):
            strays[home] += alerts
    if len(strays) < _MOST_PARTS:
        return strays
    return dict([each for each in strays.items() if each[0] in terrain.first_hand][:_MOST_PARTS])


def regroup(
    connection: sa.Connection, incident_id: str, plan: Plan, urgency: Callable[[Alert], Urgency], now: datetime
) -> Linked:
    """`opened` has the incidents that were split off. The plan may be a moment old, so each step checks again."""
    done = Linked()
    if not storms.by_seniority(connection, [incident_id]):
        return done
    storms.save_footprint(connection, incident_id, plan.footprint, now)
    held = storms.subject_keys(connection, incident_id)
    for part in plan.leaving:
        keys = held.intersection(links.Keys.of(each, "").subject for each in part.alerts)
        if not keys or not (held := held - keys):
            continue
        first = min(part.alerts, key=lambda alert: alert.starts_at)
        target = next(iter(storms.by_seniority(connection, [part.joins] if part.joins else [])), None)
        if target is None:
            done.opened.append(target := links.open_incident(connection, first, now))
            storms.save_footprint(connection, target, part.footprint, now)
        storms.split(connection, incident_id, keys, target, now)
        agenda.wish(connection, target, now, min(map(urgency, part.alerts)))
        done.grown[target] = part.alerts
    survivor, *done.merged = storms.by_seniority(connection, [incident_id, *plan.kin])
    if done.merged:
        links.merge(connection, done.merged, survivor, now)
        storms.save_footprint(connection, survivor, plan.footprint, now)
        agenda.wish(connection, survivor, now)
    if plan.leaving or done.merged:
        done.closed = [each for each in (survivor, *done.grown) if links.settle(connection, each, now)]
        done.changed = [survivor, *done.grown, *done.merged]
    return done
