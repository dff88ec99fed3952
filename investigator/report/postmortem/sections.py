"""The sections of the draft, each as lines of plain text."""

import re
from collections.abc import Iterator
from datetime import datetime

from investigator.domain import wording
from investigator.domain.exhibits import Toll
from investigator.report import model, outline
from investigator.report.changes import described
from investigator.report.code import claim_of
from investigator.report.postmortem.story import Question, Story

_MOST_RULED_OUT = 10
_OF_THE_SAME_DAY = 86_400


def summary(story: Story) -> Iterator[str]:
    case, cause, review = story.case, story.cause, story.case.review
    began = "was asked about" if case.is_question else "fired"
    subject = case.alerts[0].subject if case.is_question else case.title
    told = [f"{subject} {began} on {case.started_at:%Y-%m-%d} at {case.started_at:%H:%M} UTC."]
    if story.was_healthy:
        told.append("It was a false alarm." if review else "The telemetry shows nothing wrong at that time.")
    elif cause and story.holds_in_full:
        told.append(f"{cause.summary}{outline.cited(cause.evidence[:2])}.")
    else:
        told.append(f"The fault was in {story.service}." if story.service else "The cause is not established.")
    told += [f"The trigger was a {each.type} of {each.service} at {each.time:%H:%M}." for each in story.triggers[:1]]
    told += [f"At the same time: {each.summary}{outline.cited(each.evidence[:1])}." for each in story.further]
    told += [f"{_harm(toll)} (M1)." for toll in case.exhibits.impact.tolls[:1] if not story.was_healthy]
    if case.resolved_at:
        lasted = _between(case.started_at, case.resolved_at)
        told.append(f"It resolved at {_clock(case.resolved_at, story)}, {lasted} after the alert.")
    told += filter(None, [case.inferred_end])
    yield " ".join(told)
    if review and review.cause:
        yield f"The cause, as responders recorded it: {review.cause}"
    if review and review.fix:
        yield f"The fix: {review.fix}"


def impact(story: Story) -> Iterator[str]:
    case, found = story.case, story.case.exhibits.impact
    start = story.onset or case.started_at
    since = (
        f"the first sign at {_clock(start, story)}{outline.cited(story.first_sign.evidence[:1])}"
        if story.onset and story.first_sign
        else f"the alert at {_clock(start, story)}"
    )
    if case.resolved_at:
        end = f"the alert resolved at {_clock(case.resolved_at, story)}"
        yield f"Duration: {_between(start, case.resolved_at)}, from {since} until {end}."
    else:
        yield Question(f"When did it end? This draft runs from {since}, and saw no alert resolve.")
    felt = found.services or [each.service for each in story.report.chain]
    services = list(dict.fromkeys(filter(None, [*felt, story.service, *(each.service for each in story.further)])))
    if services and not story.was_healthy:
        yield f"Services affected: {wording.listed(services, 10)}."
    for number, toll in enumerate(found.tolls, 1):
        yield f"{_toll(toll)} (M{number})."
    if found.measured_until and not all(each.until for each in found.tolls):
        yield f"The metrics end at {_clock(found.measured_until, story)}, before a recovery shows, and rates lag."
    if len({each.service for each in found.tolls}) > 1:
        yield "A request counts once for each service that it passes through, so these figures do not add up."
    if not found.tolls and not story.was_healthy:
        for link in story.report.chain[-1:]:
            yield f"{link.description}{outline.cited(link.evidence)}."
        yield Question("How many requests failed or were slow? The metrics that were gathered give no count.")
    yield Question("What did customers see, and how many were affected? Was any data or money lost?")


def _harm(toll: Toll) -> str:
    count = f"{'about' if toll.until else 'at least'} {_rounded(toll.requests)} requests"
    harms = {"failed": "failed", "rejected": "were rejected", "slowed": "arrived while it was slow"}
    return f"In {toll.service}, {count} {harms[toll.harm]}"


def _toll(toll: Toll) -> str:
    course = f"Its {toll.measure} peaked at {toll.peak}, from {toll.usual}"
    return f"{_harm(toll)}{'' if toll.harm == 'slowed' else f', of {_rounded(toll.of)}'}. {course}"


def root_cause(story: Story) -> Iterator[str]:
    report, cause, review = story.report, story.cause, story.case.review
    if review:
        headline = f" ({outline.headline(report)})" if story.case.is_reviewed else ""
        rated = f"Responders {story.case.marked}{headline}."
        kind = f", of the kind {review.true_kind}" if review.true_kind else ""
        where = f" The fault was in {story.service}{kind}." if review.true_service and not story.holds_in_full else ""
        yield f"{rated}{where}" + (f" They recorded the cause as: {review.cause}" if review.cause else "")
    if cause and story.holds_in_full:
        yield f"{cause.summary}{outline.cited(cause.evidence[:4])}. Confidence: {report.summary.confidence}"
        yield from (f"{each}." for each in cause.details if each[:60] not in cause.summary)
        if report.code and (claim := claim_of(report.code)):
            yield f"{claim}{outline.cited([each.id for each in report.evidence if each.source == 'git'])}."
        if report.chain[1:]:
            steps = (f"{each.description}{outline.cited(each.evidence)}." for each in report.chain[1:])
            yield f"How it spread: {' '.join(steps)}"
        yield from (
            f"A second, separate fault: {each.summary}{outline.cited(each.evidence[:3])}." for each in story.further
        )
    elif report.lead and not story.case.is_reviewed:
        lead = report.lead
        yield f"The best lead, at {outline.chance(lead)}: {lead.summary}{outline.cited(lead.evidence)}."
    if story.holds_in_full or not story.case.is_reviewed:
        yield from _from_the_model(story)
    if story.was_healthy:
        yield Question("Why did the alert fire?")
    elif not (story.holds_in_full or (review and review.cause)):
        yield Question("What was the cause?")


def _from_the_model(story: Story) -> Iterator[str]:
    earlier = story.case.earlier_additions
    added = earlier.additions if earlier else story.report.model
    if added and added.is_news:
        # An earlier look numbered its evidence in its own way.
        notes = (each for each in model.notes_of(added) if each.evidence)
        told = (f"{each.label}: {each.text}{'' if earlier else outline.cited(each.evidence)}" for each in notes)
        where = f", with its evidence in look {earlier.revision}" if earlier else ""
        yield f"{model.title(added)}{where}. {model.CAUTION}"
        yield from told


def trigger(story: Story) -> Iterator[str]:
    for each in story.triggers:
        what = f"a {each.type} of {each.service} at {_clock(each.time, story)} ({each.description.removesuffix('.')})"
        role = "" if each.role == "began" else f" {outline.ROLES[each.role]}."
        yield f"Trigger: {what}.{role} {each.reason[:1].upper()}{each.reason[1:]}."
    if story.triggers:
        yield Question("What was that change for, and what would have caught the fault before production?")
    elif not story.was_healthy:
        near = [
            f"the {each.type} of {each.service} at {_clock(each.time, story)}"
            for each in story.report.changes
            if each.role == "possible"
        ]
        known = (
            f"Changes that may have played a part: {wording.listed(near)}."
            if near
            else "No change that we know of explains it."
        )
        yield Question(f"What set it off? {known}")


def ruled_out(story: Story) -> Iterator[str]:
    """Once a person has overruled the report, neither the true cause nor what rested on the wrong one is listed."""
    lead, overruled = story.report.lead, story.case.review is not None and not story.holds_in_full
    gone = [
        each for each in story.report.hypotheses if each.status == "eliminated" and (each.kind or not each.playbook)
    ]
    if overruled:
        gone = [each for each in gone if each.service != story.service and not each.parent and each.evidence_against]
        gone = [each for each in gone if not (lead and lead.service in (each.reason or ""))]
    for each in gone[:_MOST_RULED_OUT]:
        claim = re.sub(r"^(The|There|It|An?|Its|Requests)\b", lambda word: word[0].lower(), each.description)
        yield f"Not that {claim}: {each.reason}{outline.cited(each.evidence_against[:1])}."
    chain = {each.service for each in story.report.chain}
    for change in [
        each for each in story.report.changes if each.role == "unrelated" and each.service in chain and not overruled
    ][:3]:
        yield f"Not the {change.type} of {change.service} at {_clock(change.time, story)}: {change.reason}."


def detection(story: Story) -> Iterator[str]:
    case = story.case
    if case.is_question:
        yield "No alert fired. A person asked for the investigation."
    elif story.onset and story.first_sign:
        waits = case.exhibits.rule_for_seconds
        rule = f" Its rule waits {wording.duration(waits)} before it fires." if waits else ""
        delay = _between(story.onset, case.started_at)
        sign = f"the first sign{outline.cited(story.first_sign.evidence[:1])}"
        yield f"Detection delay: {delay}, from {sign} to the alert.{rule}"
    elif not story.was_healthy:
        yield Question("When did the trouble begin? The telemetry shows no start before the alert.")
    for first in [each for each in case.revisions if each.verdict][:1]:
        if 0 <= (first.created_at - case.started_at).total_seconds() < _OF_THE_SAME_DAY:
            yield f"The first report came {_between(case.started_at, first.created_at)} after the alert."
    yield Question("When did a person start work on it? Did anyone notice before the alert?")


def resolution(story: Story) -> Iterator[str]:
    case, review = story.case, story.case.review
    if review and review.fix:
        yield f"Responders recorded the fix as: {review.fix}"
    done = [each for each in case.rollbacks if each.rolled_back_at]
    for rollback in (each for each in case.rollbacks if each.state != "not_offered"):
        when = f" at {_clock(rollback.rolled_back_at, story)}" if rollback.rolled_back_at else ""
        # Its reason may be a person's note.
        state = ", ".join(filter(None, (rollback.state, rollback.recovery))).replace("_", " ")
        yield f"Rollback of {rollback.title}{when}: {state}."
    for change in case.exhibits.later_changes[:5]:
        if change.time <= (case.resolved_at or change.time):
            what = f"a {change.type} of {change.service}: {described(change).removesuffix('.')}"
            yield f"After the alert, at {_clock(change.time, story)}, came {what}."
    if case.resolved_at:
        yield f"The alert resolved at {_clock(case.resolved_at, story)}."
    if not (review and review.fix) and not any(each.recovery == "recovered" for each in done):
        yield Question("What ended it, and what was tried that did not work?")


def _clock(time: datetime, story: Story) -> str:
    return f"{time:%H:%M:%S}" if time.date() == story.case.started_at.date() else f"{time:%Y-%m-%d %H:%M:%S}"


def _between(start: datetime, end: datetime) -> str:
    seconds = max(0, round((end - start).total_seconds()))
    return wording.duration(seconds) if seconds else "less than 1 s"


def _rounded(count: int) -> str:
    """To three figures, since it comes from sampled rates."""
    return f"{round(count, 3 - len(str(count))):,}"
