"""What the forms of a model's work have in common. Its own words are always in quotes, and what code measured never."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from investigator.domain import wording
from investigator.domain.enrichment import Enrichment, ModelWork, PredictionTest, Sentence
from investigator.domain.report import Answer, Evidence, Report

CAUTION = "Words in quotes are the model's. Their names and figures match the evidence; their meaning is not checked."
NO_ANSWER = "The model gave no answer that the recording supports."


@dataclass(frozen=True)
class EnrichmentNote:
    label: str
    text: str
    evidence: Sequence[str] = ()


def title(work: ModelWork) -> str:
    return f"From the language model {wording.one_line(work.name, 60)}"


def notes_of(additions: Enrichment) -> list[EnrichmentNote]:
    """The most useful first."""
    trials = sorted(additions.trials, key=lambda trial: (trial.result != "held", -(trial.confidence or 0)))
    return [
        *(_quoted("Summary", additions.summary) if additions.summary else _quoted("The problem", additions.problem)),
        *(_of_a_trial(trial) for trial in trials if trial.result == "held"),
        *_quoted("Doubt", additions.doubts),
        *(_of_a_trial(trial) for trial in trials if trial.result != "held"),
    ]


def notes_in(answer: Answer) -> list[EnrichmentNote]:
    ids = [piece.id for piece in answer.evidence]
    looked = [EnrichmentNote("", "It last looked at this.", ids)] if ids else []
    nothing = [EnrichmentNote("", f"There is no answer: {answer.stopped}." if answer.stopped else NO_ANSWER), *looked]
    advice = [EnrichmentNote("", f"The report's own next step: {answer.next_step}")] if answer.next_step else []
    return [*(list(_quoted("", answer.sentences)) or nothing), *advice]


def footnote(work: ModelWork, notes: Sequence[EnrichmentNote]) -> str:
    return f"{CAUTION} {work.usage_summary}" if any(note.text.startswith("“") for note in notes) else work.usage_summary


def cited_in(report: Report, notes: Sequence[EnrichmentNote]) -> list[Evidence]:
    ids = {id for note in notes for id in note.evidence}
    return [piece for piece in report.evidence if piece.id in ids]


def _quoted(label: str, sentences: Sequence[Sentence]) -> Iterator[EnrichmentNote]:
    return (EnrichmentNote(label, _in_quotes(sentence.text), sentence.evidence) for sentence in sentences)


def _in_quotes(text: str) -> str:
    return "“" + text.replace("“", '"').replace("”", '"') + "”"


def _of_a_trial(trial: PredictionTest) -> EnrichmentNote:
    if trial.claim and trial.confidence is not None:
        chance = wording.percent(round(trial.confidence, 2))
        text = f"{_in_quotes(trial.claim)}, {chance}. Its prediction held: {trial.measured}"
        return EnrichmentNote("Hypothesis", text, trial.evidence)
    labels = {"held": "Measured", "failed": "No contrast", "unmeasured": "Not measured"}
    return EnrichmentNote(labels[trial.result], trial.measured, trial.evidence)
