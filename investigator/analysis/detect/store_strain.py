"""A store whose own metrics moved as several of its users began to suffer.

Neither says much alone: reports and backups keep a store busy, and users have other callees. With one user that
suffers, the cause is as likely that user's own statement or table, so the store is not named.
"""

from collections.abc import Iterator, Sequence

from connectors.core.telemetry.identity import Identity
from investigator.analysis.detect.ends import until_all_end
from investigator.analysis.detect.onsets import began_together
from investigator.analysis.detect.stores import StoreNames
from investigator.analysis.detect.view import TelemetryView
from investigator.domain import wording
from investigator.domain.finding import CLEAR, Finding, FindingType
from investigator.domain.shared import can_bring

# Only a store's exporter gives these.
_OF_A_STORE = ("connection_utilization", "lock_waits", "longest_transaction_seconds", "rejected_connections_rate")


def detect_store_strain(view: TelemetryView, findings: Sequence[Finding]) -> Iterator[Finding]:
    stores = {series.service for series in view.series if series.signal in _OF_A_STORE}
    stores -= {found.subject for found in findings if found.check == FindingType.SHARED_STORE and not found.normal}
    clear = [finding for finding in findings if finding.strength >= CLEAR]
    for store in sorted(stores):
        if not (strain := _strain([finding for finding in clear if finding.subject == store])):
            continue
        users = {found.subject for found in _of_users(view, store, findings) if began_together(found, strain)}
        if len(users) < 2:
            continue
        effects = [found for found in clear if found.subject in users and can_bring(FindingType.SHARED_STORE, found)]
        summary = f"{strain.summary}. Its users {wording.listed(sorted(users))} began to suffer with it"
        shared = strain.as_shared(FindingType.SHARED_STORE, store, strain.strength, summary, users, {"role": "store"})
        yield until_all_end(shared, (strain, *effects))


def _strain(own: Sequence[Finding]) -> Finding | None:
    if any(finding.check == FindingType.TRAFFIC for finding in own):
        own = [finding for finding in own if not finding.traits.is_resource]  # It only does what it is asked to.
    signs = (found for found in own if found.signal in _OF_A_STORE or found.traits.view in ("cpu", "disk"))
    return max(signs, key=lambda finding: finding.strength, default=None)


def _of_users(view: TelemetryView, store: Identity, findings: Sequence[Finding]) -> Iterator[Finding]:
    """Their calls to it where spans show those, and otherwise symptoms that no other callee of theirs has."""
    names, graph = StoreNames(view, dict(view.telemetry.cluster.roles)), view.graph
    calls = (found for found in findings if found.traits.call_to == "database" and not found.normal)
    yield from (found for found in calls if names.called_by(found) == store)
    symptoms = [one for one in findings if one.traits.is_symptom and one.strength >= CLEAR and one.subject != store]
    traced = {caller for caller, _ in view.traced_edges} | {call.service for call in view.database_calls}
    for found in symptoms:
        is_passed_up = any(
            graph.reaches(found.subject, one.subject) for one in symptoms if one.subject != found.subject
        )
        if found.subject in graph.callers(store) and found.subject not in traced and not is_passed_up:
            yield found
