"""Workloads that crash with one error from a data store. They do not share a bug, so they share the store."""

import re
from collections.abc import Iterator, Sequence
from datetime import timedelta

from connectors.core.grouping import group_by
from connectors.core.telemetry.addresses import is_a_name
from connectors.core.telemetry.cluster_objects import ObjectRef, WarningEvent
from connectors.core.telemetry.identity import Identity
from investigator.analysis.detect.cluster.view import RECENT, ClusterView, quote
from investigator.domain import wording
from investigator.domain.error_words import CONNECTION_ERRORS, ErrorClass, is_of_class
from investigator.domain.finding import CLEAR, Finding, FindingType
from investigator.domain.store_engines import engine_in, engine_of

_MANY = 3  # Two workloads often run one image, as a web server and its worker do.
_VARIABLE = re.compile(r"\w*\d\w*|'[^']*'|\"[^\"]*\"")
_NO_ROOM = re.compile(r"too many (connections|clients)|connection slots|max number of clients", re.IGNORECASE)
_TURNED_AWAY = re.compile(r"maxmemory|LOADING|READONLY|starting up|recovery mode")
_CREDENTIALS = re.compile(r"authentication failed|access denied|WRONGPASS|NOAUTH", re.IGNORECASE)
_TELLING_WORDS = 3
_TOGETHER = timedelta(minutes=6)
_NAMED, _INFERRED, _GUESSED = 0.95, 0.6, 0.45  # A guess makes a lead, and no verdict.


def detect_stores(view: ClusterView, states: Sequence[Finding]) -> Iterator[Finding]:
    crashes = [state for state in states if state.check == FindingType.CRASHES and state.strength >= CLEAR]
    stopped = {state.subject for state in states if state.traits.stops_pods and state.strength >= CLEAR}
    of_stores = [crash for crash in crashes if _is_of_a_store(crash)]
    for alike in group_by(of_stores, _kind).values():
        users = sorted({crash.subject for crash in alike})
        if len(users) < _MANY or alike[0].peer in stopped:  # Then its own state says more, and explains theirs.
            continue
        first = min(alike, key=lambda crash: (crash.onset is None, crash.onset, crash.subject))
        store, strength, how = _store(view, first, set(users))
        if _may_be_theirs(view, alike):
            strength = min(strength, _GUESSED)
        summary = f"{wording.listed(users)} crash with the same error: {quote(_message(first))}. {how}"
        # The last log is read for only some of the pods.
        unread = [crash.subject for crash in crashes if "error" not in crash.facts and _together(crash, first)]
        facts = {"role": "store", "error": first.error, "reason": "connections" if _NO_ROOM.search(first.error) else ""}
        facts = {name: value for name, value in facts.items() if value}
        yield first.as_shared(FindingType.SHARED_STORE, store, strength, summary, {*users, *unread} - {store}, facts)


def _may_be_theirs(view: ClusterView, alike: Sequence[Finding]) -> bool:
    """They may share a Secret. If they run one image they share its bugs too, though no bug fills a server."""
    users, error = {crash.subject for crash in alike}, alike[0].error
    pods = (pod for ref, own in view.pods.items() if view.service(ref) in users for pod in own)
    images = {container.image for pod in pods for container in pod.containers if container.has_failed}
    is_out = _NO_ROOM.search(error) or _TURNED_AWAY.search(error) or is_of_class(error, *CONNECTION_ERRORS)
    return bool(_CREDENTIALS.search(error) or (len(images) == 1 and all(images) and not is_out))


def _is_of_a_store(crash: Finding) -> bool:
    """A setting that is missing may mention a database too, and a name that does not resolve never reached one."""
    error = crash.error
    if is_of_class(error, ErrorClass.CONFIG, ErrorClass.DNS):
        return False
    mentions = is_of_class(error, ErrorClass.DATA_STORE) or _engine(crash)
    fails = is_of_class(error, ErrorClass.DATABASE, *CONNECTION_ERRORS) or _NO_ROOM.search(error)
    return bool(mentions and (fails or _TURNED_AWAY.search(error) or _CREDENTIALS.search(error)))


def _engine(crash: Finding) -> str | None:
    return engine_in(crash.error) or engine_in(crash.detail or "")


def _message(crash: Finding) -> str:
    """Without the exceptions that each service wraps it in."""
    return crash.error.strip('"').rpartition(", caused by ")[2]


def _words(crash: Finding) -> str:
    """The store's own part of the message, without the numbers and names that differ from client to client."""
    if found := _NO_ROOM.search(crash.error):
        return found[0].lower()
    return " ".join(_VARIABLE.sub("", _message(crash).rpartition(": ")[2]).lower().split())


def _kind(crash: Finding) -> tuple[object, ...]:
    return crash.peer or crash.facts.get("host") or crash.subject.place, _engine(crash), _words(crash)


def _together(one: Finding, other: Finding) -> bool:
    near = one.onset and other.onset and abs(one.onset - other.onset) <= _TOGETHER
    return bool(near) and one.subject.place == other.subject.place


def _store(view: ClusterView, crash: Finding, users: set[Identity]) -> tuple[Identity, float, str]:
    """With how sure that is, and a sentence on why."""
    host = crash.facts.get("host", "")
    if named := crash.peer or (is_a_name(host) and Identity(host)):
        return named, _NAMED, f"It names {named}"
    engine, namespace = _engine(crash), crash.facts.get("namespace", "")
    beside = {
        ref: pods for ref, pods in view.pods.items() if ref.namespace == namespace and view.service(ref) not in users
    }
    stores = [ref for ref, pods in beside.items() if (own := engine_of(pods[0])) and engine in (None, own)]
    words = _words(crash)
    for ref in stores if len(words.split()) >= _TELLING_WORDS else ():
        if event := next((event for event in _failed_probes(view, ref) if words in event.message.lower()), None):
            return view.service(ref), _NAMED, f"The probe of {event.ref.name} gets it too: {quote(event.message)}"
    if len(stores) == 1:
        # An address that is no Service's may be that of a server outside the cluster.
        strength = _INFERRED if engine and not host else _GUESSED
        return view.service(stores[0]), strength, f"{stores[0]} is the only {engine or 'data store'} beside them"
    troubled = [ref for ref in stores if _failed_probes(view, ref) or _is_new(view, ref, crash)]
    if len(troubled) == 1:
        why = f"Of the stores beside them, only {troubled[0]} has lately started or failed a probe"
        return view.service(troubled[0]), _GUESSED, why
    unknown = Identity(engine or "database", namespace, crash.subject.cluster)
    return unknown, _INFERRED, "It does not say which server it is from"


def _failed_probes(view: ClusterView, workload: ObjectRef) -> list[WarningEvent]:
    return [event for pod in view.pods[workload] for event in view.events(pod.ref, "Unhealthy")]


def _is_new(view: ClusterView, workload: ObjectRef, crash: Finding) -> bool:
    onset = crash.onset or view.fired_at
    return any(pod.created and onset - RECENT <= pod.created <= onset for pod in view.pods[workload])
