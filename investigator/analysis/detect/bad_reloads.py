"""A proxy that fails from the moment of its reload. With a timeout that is too short, it blames a healthy upstream."""

from collections.abc import Iterator, Sequence, Set
from datetime import timedelta

from connectors.core.telemetry.identity import Identity
from investigator.analysis.detect import thresholds
from investigator.analysis.detect.ends import until_all_end
from investigator.analysis.detect.proxy_word import on_the_word_of, tells_of_itself
from investigator.analysis.detect.reloads import Reload
from investigator.analysis.detect.view import TelemetryView
from investigator.domain import wording
from investigator.domain.finding import CLEAR, Finding, FindingType
from investigator.domain.shared import with_faults_of_their_own

_AT_ONCE_SECONDS = 120  # A new configuration applies to the next request.
_CLOCK_SLACK_SECONDS = 10
_A_ROLLOUT = timedelta(minutes=5)
_BESIDE_ANOTHER_FAULT = 0.2  # A proxy that finds its upstreams by itself reloads when one died or was replaced.
_BY_TIMING_ALONE = 0.45  # Nothing shows that an upstream with no telemetry is well, so the two are about even.


def detect_bad_reloads(view: TelemetryView, findings: Sequence[Finding]) -> Iterator[Finding]:
    for proxy in view.reloads:
        claims = on_the_word_of(proxy, findings, view)
        own = (found for found in findings if proxy in (found.subject, found.measured))
        seen = (found for found in (*own, *claims) if found.strength >= CLEAR)
        symptoms = [
            found for found in seen if found.onset and (found.traits.view == "failure" or found.traits.is_symptom)
        ]
        first = min(symptoms, key=lambda found: (found.onset, found.key), default=None)
        if first and (found := _bad_reload(view, findings, proxy, first, claims)):
            yield until_all_end(found, symptoms)


def _bad_reload(
    view: TelemetryView, findings: Sequence[Finding], proxy: Identity, symptom: Finding, claims: Sequence[Finding]
) -> Finding | None:
    """The reload that a symptom which the proxy shows began with."""
    if symptom.onset is None:
        return None
    leads = {reload: (symptom.onset - reload.time).total_seconds() for reload in view.reloads.get(proxy, ())}
    longest = _AT_ONCE_SECONDS + symptom.onset_error_seconds
    near = [reload for reload, lead in leads.items() if -_CLOCK_SLACK_SECONDS <= lead <= longest]
    if not near:
        return None
    reload, harmless = near[-1], sum(lead > longest for lead in leads.values())
    strength = thresholds.EPISODE_FACTOR**harmless
    blamed = {found.subject for found in findings if found.measured == proxy and found.strength >= CLEAR} - {proxy}
    blamed |= {found.subject for found in claims if found.strength >= CLEAR}
    # What an upstream had long before, while the proxy was well, is not why the proxy fails now. But its instances
    # may go one by one, and callers fail only with the last.
    since = symptom.onset - timedelta(seconds=longest)
    others = [
        found
        for found in findings
        if found not in claims
        if (found.onset or since) >= since or found.traits.is_state or found.check == FindingType.DOWN
    ]
    if _upstream_is_ill(view, others, proxy, blamed) or _follows_a_change(view, blamed, reload):
        strength *= _BESIDE_ANOTHER_FAULT
    elif not all(tells_of_itself(upstream, view) for upstream in blamed):
        strength *= _BY_TIMING_ALONE
    lag = f"{wording.duration(leads[reload])} later" if leads[reload] >= 1 else "at once"
    routine = f", after {wording.counted(harmless, 'earlier reload')}" if harmless else ""
    return Finding(
        check=FindingType.BAD_RELOAD,
        subject=proxy,
        strength=round(strength, 4),
        summary=f"{proxy} was reloaded at {reload.time:%H:%M:%S} UTC{routine}, and its trouble began {lag}",
        source=reload.source,
        selection=reload.selection,
        onset=reload.time,
        accounts_for=tuple(found.key for found in claims),
    )


def _upstream_is_ill(view: TelemetryView, findings: Sequence[Finding], proxy: Identity, blamed: Set[Identity]) -> bool:
    """By its own telemetry. Failed calls show nothing, since they may have gone through the proxy."""
    graph = view.graph
    behind = [
        found
        for found in findings
        if found.strength >= CLEAR and proxy not in (found.subject, found.measured, found.peer)
        if not graph.callees(proxy) or graph.reaches(proxy, found.subject)
    ]
    # With no graph, one that alerts and that the proxy does not name is likely its caller.
    callers = [subject for subject in view.problem.subjects if subject not in blamed and not graph.callees(proxy)]
    failing = (found.subject for found in behind if found.check == FindingType.ERRORS)
    if any(not graph.reaches(one, proxy) and not any(map(one.may_be, callers)) for one in failing):
        return True
    slow_or_down = (found for found in behind if found.traits.view in ("time", "liveness") and found.traits.spreads)
    return bool(with_faults_of_their_own(behind)) or any(found.traits.call_to != "service" for found in slow_or_down)


def _follows_a_change(view: TelemetryView, upstreams: Set[Identity], reload: Reload) -> bool:
    recent = (change for change in view.telemetry.changes if timedelta() <= reload.time - change.time <= _A_ROLLOUT)
    return any(change.subject.may_be(upstream) for change in recent for upstream in upstreams)
