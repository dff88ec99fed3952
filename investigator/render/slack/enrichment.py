"""A model's additions and answers, as messages."""

from collections.abc import Callable, Sequence

from connectors.slack.message import SlackMessage
from investigator.domain.enrichment import ModelWork
from investigator.domain.report import Answer, Evidence, Report
from investigator.render import enrichment, outline
from investigator.render.slack.markup import context, escaped, fitted, link, section, short_message

Locate = Callable[[Evidence], str | None]

_EVIDENCE_SHOWN = 8


def additions_message(report: Report, locate: Locate) -> SlackMessage:
    assert report.model is not None
    notes = [note for note in enrichment.notes_of(report.model) if note.evidence]
    return _message(report.model, f"on {report.title}", notes, enrichment.cited_in(report, notes), locate)


def answer_message(answer: Answer, locate: Locate) -> SlackMessage:
    return _message(answer, f"asked: {answer.question}", enrichment.notes_in(answer), answer.evidence, locate)


def no_answer(reason: str) -> SlackMessage:
    return short_message(f"That question was not answered: {escaped(reason, 400)}.")


def how_to_ask() -> SlackMessage:
    return short_message("Mention me with a question in an incident's thread, such as: when did the errors begin?")


def _message(
    work: ModelWork,
    about: str,
    notes: Sequence[enrichment.EnrichmentNote],
    evidence: Sequence[Evidence],
    locate: Locate,
) -> SlackMessage:
    def line(note: enrichment.EnrichmentNote) -> str:
        return f"{f'*{note.label}:* ' if note.label else ''}{escaped(note.text, 900)}{outline.cited(note.evidence)}"

    text = f"{escaped(enrichment.title(work), 200)}, {escaped(about, 300)}"
    grounds = (f"{link(piece.id, locate(piece))} {escaped(piece.summary, 400)}" for piece in evidence[:_EVIDENCE_SHOWN])
    spare = [*(section(line(note)) for note in notes), *map(context, grounds)]
    blocks = [section(f"🤖 {text}"), *spare, context(escaped(enrichment.footnote(work, notes), 900))]
    return SlackMessage(text=text, blocks=fitted(blocks, spare))
