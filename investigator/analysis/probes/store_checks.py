"""A quick look at each store that is in trouble, or that a service in trouble uses.

Playbooks ask only about a mechanism that the telemetry already suggests. But a service whose workers all wait for
its store finishes no span and answers no scrape, so its telemetry suggests a crash.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.inspections import (
    Connections,
    DatabaseInspection,
    Inspection,
    InspectionResult,
    Locks,
    LockWait,
    RedisInspection,
    RedisState,
)
from connectors.core.telemetry.store_address import StoreAddress
from investigator.analysis.probes.database import read_locks, read_server, waits_of
from investigator.analysis.probes.probe import ProbeOutcome
from investigator.analysis.probes.redis import read_clients, read_memory
from investigator.analysis.probes.store_map import StoreMap
from investigator.analysis.reason.assessment import Assessment
from investigator.analysis.reason.suspects import Suspect
from investigator.domain import wording
from investigator.domain.finding import CLEAR, FACTS, Finding, FindingType
from investigator.domain.manifest import ProbeRecord, ProbeRequest
from investigator.domain.shared import with_faults_of_their_own

_OF_TROUBLE = ("time", "failure", "liveness")
_OWN_MAKING = 0.5
_LONG_WAIT_SECONDS = 1  # PostgreSQL itself logs a wait from here on.
# A store may have been full for weeks, and only our own way to it may be barred. So it takes a second sign.
_LEAD, _UNWITNESSED = 0.25, 0.6
_CORROBORATION = 0.05


def store_checks(assessment: Assessment, stores: StoreMap, done: Collection[str]) -> Iterator[ProbeRequest]:
    for store in stores.stores:
        trouble = _Trouble(store, stores, assessment)
        if trouble.own or any(map(trouble.is_unexplained, trouble.users)):
            for name, inspection in _inspections(store).items():
                request = ProbeRequest(name=name, subject=trouble.identity, variant=store.name, inspection=inspection)
                if request.key not in done:
                    yield request


def read_store_check(record: ProbeRecord, assessment: Assessment, stores: StoreMap) -> list[Finding]:
    assert record.inspected is not None
    inspected, system = record.inspected, record.inspected.inspection.source
    store = next(store for store in stores.stores if (store.system, store.name) == (system, record.variant))
    return list(_Reading(store, stores, assessment, inspected, record.key).findings())


def _inspections(store: StoreAddress) -> dict[str, Inspection]:
    if store.system == "redis":
        return {"memory and clients": RedisInspection(server=store.name)}
    return {
        "connections": DatabaseInspection(database=store.name, check="connections"),
        "lock waits": DatabaseInspection(database=store.name, check="locks", is_quick=True),
    }


def _symptoms(suspect: Suspect) -> list[Finding]:
    clear = (finding for finding in suspect.findings if finding.strength >= CLEAR and not finding.is_inspected)
    return [found for found in clear if found.traits.view in _OF_TROUBLE and found.check != FindingType.STANDING]


def _severity(locks: Locks, waits: Sequence[LockWait]) -> float:
    lasting = min(1, waits[0].longest_seconds / _LONG_WAIT_SECONDS)
    return max(_CORROBORATION, lasting * waits[0].samples / locks.samples)


@dataclass
class _Trouble:
    """What the telemetry shows around one store."""

    store: StoreAddress
    stores: StoreMap
    assessment: Assessment

    @property
    def identity(self) -> Identity:
        return self.stores.identity_of(self.store)

    @cached_property
    def own(self) -> list[Finding]:
        """What its exporter, its log or the calls to it show."""
        itself = self.assessment.suspect(self.identity) or Suspect(self.identity)
        return [found for found in itself.findings if found.strength >= CLEAR and not found.is_inspected]

    @cached_property
    def users(self) -> list[Suspect]:
        """Those in trouble, but for any whose own exception accounts for it."""
        troubled = [one for one in self.assessment.suspects if one.identity != self.identity and _symptoms(one)]
        at_fault = with_faults_of_their_own(finding for suspect in troubled for finding in suspect.findings)
        users = (suspect for suspect in troubled if self.stores.may_use(suspect.identity, self.store))
        return [
            user
            for user in users
            if user.identity not in at_fault or any(found.traits.view != "failure" for found in _symptoms(user))
        ]

    def is_unexplained(self, user: Suspect) -> bool:
        """By anything but this store."""
        symptoms = _symptoms(user)
        return any(
            weighted.own >= _OWN_MAKING or weighted.explained_by[0].by.subject == self.identity
            for weighted in user.weighted_findings
            if weighted.finding in symptoms
        )


@dataclass
class _Reading(_Trouble):
    inspected: InspectionResult
    probe: str

    def findings(self) -> Iterator[Finding]:
        name, refusal = str(self.identity), self.inspected.refusal
        match self.inspected.observation:
            case Locks() as locks:
                yield from self._of_locks(locks)
            case Connections() as connections:
                has_room = connections.used < connections.limit - 1  # The probe took one.
                yield from self._of_store({FindingType.SATURATED: read_server(connections, name)}, has_room)
            case RedisState() as state:
                memory, clients = read_memory(state, name), read_clients(state, name)
                has_room = not memory.found and state.clients < (state.max_clients or 0) - 1
                yield from self._of_store({FindingType.MEMORY_LIMIT: memory, FindingType.SATURATED: clients}, has_room)
            case None if self.inspected.inspection.check == "locks":
                return  # The look at its connections meets the same refusal.
            case None if refusal == "full":
                yield from self._of_store({FindingType.SATURATED: read_server(None, name)})
            case None if refusal == "closed" and not self._seems_up():
                yield from self._of_store({FindingType.DOWN: ProbeOutcome(True, f"{name} refuses our connection")})

    def _seems_up(self) -> bool:
        is_down = any(found.traits.view == "liveness" for found in self.own)
        return not is_down and self.stores.has_just_answered(self.store)

    def _of_store(self, outcomes: dict[FindingType, ProbeOutcome], has_room: bool = False) -> Iterator[Finding]:
        """Pools are often sized to nearly fill a server. While it has room for more, that makes nobody slow."""
        if not any(outcome.found for outcome in outcomes.values()):
            yield self._all_well(". ".join(outcome.summary for outcome in outcomes.values()))
            return
        symptoms = [symptom for user in self.users for symptom in _symptoms(user)]
        symptoms = [symptom for symptom in symptoms if not (has_room and symptom.traits.view == "time")]
        witnesses = [symptom for symptom in symptoms if self.stores.is_named_by(symptom, self.store)]
        # Nothing could have named it for a user that has only metrics.
        silent = [found for found in symptoms if not self.stores.is_traced(found.subject)]
        silent = [found for found in silent if self.stores.is_listed(found.subject, self.store)]
        strength = 1 if witnesses or self.own else _UNWITNESSED if silent else _LEAD
        sufferers = witnesses or (symptoms if self.own else silent)
        for check, outcome in outcomes.items():
            if outcome.found:
                found = self._finding(check, self.identity, strength, outcome, [*self.own, *sufferers])
                yield found
                for shared in self._shared(found, {symptom.subject for symptom in sufferers}):
                    yield shared.model_copy(update={"hint": "crash"}) if check == FindingType.DOWN else shared

    def _of_locks(self, locks: Locks) -> Iterator[Finding]:
        """A lock holds up statements and not the server, so it is the trouble of the service that waits."""
        every_wait = waits_of(locks, self.identity.name, set(), listed=True)
        overall = read_locks(locks, every_wait, self.identity.name)
        if not every_wait:
            yield self._all_well(overall.summary)
            return
        of_users = [waiting for user in self.users if (waiting := self._of_waiting(user, locks))]
        yield from (found for found, _ in of_users)
        held_up = {found.subject for found, is_held_up in of_users if is_held_up}
        if len(held_up) > 1 or (not held_up and self.identity in self.assessment.subjects):
            strength = _severity(locks, every_wait)
        elif of_users:
            return
        else:  # They may be the waits of a user that has no spans to name its tables.
            is_open = self.own or not all(self.stores.is_traced(user.identity) for user in self.users)
            strength = _LEAD if is_open else _CORROBORATION
        found = self._finding(FindingType.LOCK_CONTENTION, self.identity, strength, overall, self.own)
        yield found
        yield from self._shared(found, held_up)

    def _of_waiting(self, user: Suspect, locks: Locks) -> tuple[Finding, bool] | None:
        """With whether the wait accounts for its trouble."""
        service, symptoms = user.identity, _symptoms(user)
        listed = self.stores.is_listed(service, self.store)
        waits = waits_of(locks, service.name, self.stores.tables_of(service), listed)
        if not waits:
            return None
        is_held_up = _severity(locks, waits) >= CLEAR and self.is_unexplained(user)
        # Where its spans show the same, they also show when it began.
        is_news = is_held_up and not any(symptom.check == FindingType.DATABASE_TIME for symptom in symptoms)
        strength = _severity(locks, waits) if is_news else _CORROBORATION
        # The detail of such a finding is its slow statement, and one that waits is not slow by its plan.
        outcome = replace(read_locks(locks, waits, service.name), detail=None)
        return self._finding(FindingType.DATABASE_TIME, service, strength, outcome, symptoms), is_held_up

    def _shared(self, found: Finding, users: set[Identity]) -> Iterator[Finding]:
        """No call graph has a store in it, so this is what ties it to its users and to their callers."""
        if users:
            troubled = (suspect.identity for suspect in self.assessment.suspects if _symptoms(suspect))
            callers = {one for one in troubled if any(self.assessment.graph.reaches(one, user) for user in users)}
            summary = f"The trouble reaches {wording.listed(sorted(users))} through {self.identity}"
            if found.traits.view == FindingType.SHARED_STORE.traits.view:  # Only one of the two will be quoted.
                summary = f"{found.summary}. {summary}"
            members, facts = (users | callers) - {self.identity}, {"role": str(self.store.system)}
            shared = found.as_shared(FindingType.SHARED_STORE, self.identity, found.strength, summary, members, facts)
            yield shared.model_copy(update={"probe": self.probe})

    def _all_well(self, summary: str) -> Finding:
        return self._finding(FindingType.PLAYBOOK, self.identity, 0, ProbeOutcome(False, summary), ())

    def _finding(
        self, check: FindingType, subject: Identity, strength: float, outcome: ProbeOutcome, effects: Sequence[Finding]
    ) -> Finding:
        """An inspection shows only the present, so the effects date it."""
        return Finding(
            check=check,
            subject=subject,
            strength=round(strength, 4),
            summary=outcome.summary,
            source=self.store.system,
            selection=self.inspected.text,
            onset=min((effect.onset for effect in effects if effect.onset), default=None),
            detail=outcome.detail,
            probe=self.probe,
            facts={name: value for name, value in outcome.facts.items() if name in FACTS},
        )
