"""Trying patches until one passes every check, or the cap is reached."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from investigator.domain.fix import Attempt, CodeHypothesis, ValidationCheck
from investigator.domain.source_context import CodeLocation
from investigator.engine.agents.conversation import Conversation
from investigator.remediation.fix.author import PatchAuthor, UnusableReply, review
from investigator.remediation.fix.failures import FailingCommand
from investigator.remediation.fix.reverts import Parts, Revert
from investigator.remediation.fix.validation import Validation


@dataclass
class Patching:
    validation: Validation
    conversation: Conversation | None
    cap: int
    attempts: list[Attempt] = field(default_factory=list)
    leads: list[CodeHypothesis] = field(default_factory=list)
    _tried: dict[str, int] = field(default_factory=dict)  # Each tree, with the number of its attempt.

    def by_model(self, author: PatchAuthor, failing: list[FailingCommand]) -> Attempt | None:
        for _ in range(self.cap):
            if (proposal := author.propose(self.attempts, self.leads)) is None:
                break
            lead = self.lead(proposal[0], by_model=True)
            try:
                attempt = self._attempt(author.tree_of(proposal[1]), lead, failing)
            except UnusableReply as unusable:
                attempt = Attempt(by="model", hypothesis=lead.id, patch=None, checks=[unusable.check])
            if self._record(attempt):
                return attempt
        return None

    def by_revert(
        self, revert: Revert, sets: Iterator[Parts], lead: CodeHypothesis, failing: list[FailingCommand]
    ) -> Attempt | None:
        trees = (tree for tree in map(revert.tree, sets) if tree not in self._tried)
        left = self.cap - sum(attempt.by == "revert" for attempt in self.attempts)
        for tree in islice(trees, max(0, left)):
            if self._record(attempt := self._attempt(tree, lead, failing)):
                return attempt
        if not self._has_tried(lead):
            self._update(lead.id, None, has_failed=True)
        return None

    def cures(self, revert: Revert, failing: FailingCommand, places: Sequence[CodeLocation]) -> Iterator[Parts]:
        workspace, policy = self.validation.workspace, self.validation.policy

        def is_cured(tree: str) -> bool:
            return failing.is_cured_in(self.validation.run(tree, failing))

        # What may not be done is not run. It is still offered, last, so that the log says why it was refused.
        def is_permitted(tree: str) -> bool:
            return not policy.objection(workspace.base, tree, is_revert=True)

        yield from revert.cures(lambda tree: is_permitted(tree) and is_cured(tree), places)
        if revert.parts and not is_permitted(revert.tree(revert.parts)):
            yield revert.parts

    def lead(self, description: str, by_model: bool = False) -> CodeHypothesis:
        description = self.validation.shown(description)
        if (known := next((lead for lead in self.leads if lead.description == description), None)) is None:
            self.leads.append(
                known := CodeHypothesis(id=f"H{len(self.leads) + 1}", description=description, by_model=by_model)
            )
        return known

    def _attempt(self, tree: str, lead: CodeHypothesis, failing: list[FailingCommand]) -> Attempt:
        validation, number = self.validation, len(self.attempts) + 1
        patch = validation.workspace.scratch.patch(validation.workspace.base, tree)
        if (earlier := self._tried.setdefault(tree, number)) != number:
            checks = [
                ValidationCheck(
                    step="permitted", result="failed", detail=f"it repeats attempt {earlier}, and was not run"
                )
            ]
        else:
            checks = validation.checks(tree, patch, failing, is_revert=not lead.by_model)
        if self.conversation and checks[-1].result != "failed":
            checks.append(review(self.conversation, patch, is_needed=lead.by_model))
        return Attempt(by="model" if lead.by_model else "revert", hypothesis=lead.id, patch=patch, checks=checks)

    def _record(self, attempt: Attempt) -> bool:
        """Whether it passed."""
        self.attempts.append(attempt)
        is_proven = not attempt.failure and attempt.is_tested
        self._update(attempt.hypothesis, "confirmed" if is_proven else None, bool(attempt.failure))
        return not attempt.failure

    def _has_tried(self, lead: CodeHypothesis) -> bool:
        return any(attempt.hypothesis == lead.id for attempt in self.attempts)

    def _update(self, id: str, status: str | None, has_failed: bool = False) -> None:
        self.leads[:] = (
            lead.model_copy(update={"status": status or lead.status, "failures": lead.failures + has_failed})
            if lead.id == id
            else lead
            for lead in self.leads
        )
