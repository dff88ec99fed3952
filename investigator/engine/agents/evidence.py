"""The evidence that the agents may cite, and the one way by which their words get out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from investigator.domain.enrichment import Sentence
from investigator.domain.report import Evidence, Report
from investigator.engine.agents.guard import SentenceGuard, leans_back
from investigator.engine.agents.replies import Statement
from investigator.engine.tools.bookmarks import BookmarkResolver


@dataclass
class CitableEvidence:
    report: Report
    resolver: BookmarkResolver
    evidence: dict[str, Evidence] = field(default_factory=dict)
    dropped: int = 0

    @cached_property
    def guard(self) -> SentenceGuard:
        threshold = self.resolver.recording_index.outcome.manifest.settings.confidence_threshold
        blamed = {each.service for each in self.report.causes if each.confidence >= threshold}
        recording_index, fired = self.resolver.recording_index, f"{self.report.fired_at:%Y-%m-%d %H:%M:%S}"
        known = " ".join([*recording_index.problem.alert_names, fired, self.report.summary.since])
        return SentenceGuard({each.name for each in recording_index.services}, blamed, known)

    def add(self, evidence: Evidence) -> Evidence:
        """It gets the next id, unless it is here already."""
        alike = (each for each in self.evidence.values() if each.summary == evidence.summary)
        known = next((each for each in alike if evidence.bookmark in (None, each.bookmark)), None)
        known = known or evidence.model_copy(update={"id": f"E{len(self.evidence) + 1}"})
        return self.evidence.setdefault(known.id, known)

    @property
    def grounds(self) -> dict[str, str]:
        return {id: f"{each.summary}\n{each.detail or ''}" for id, each in self.evidence.items()}

    def checked(self, statements: Iterable[Statement]) -> list[Sentence]:
        found: list[Sentence | None] = []
        for one in statements:
            for each in self.guard.sentences(one.text, one.evidence, self.grounds):
                found.append(None if each and found[-1:] == [None] and leans_back(each) else each)
        self.dropped += found.count(None)
        return list({each.text: each for each in found if each}.values())

    def cited_by(self, sentences: Sequence[Sentence], *more: str) -> list[Evidence]:
        ids = {*more, *(id for each in sentences for id in each.evidence)}
        return [each for each in self.evidence.values() if each.id in ids]
