"""From an order to its outcome: tell what kind of failure it is, find the commit, and then patch."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from connectors.core.masking import Masker
from connectors.git.scratch import ScratchRepository
from connectors.sandbox.bubblewrap import Sandbox, SandboxUnavailable
from investigator.analysis.source.frames import function_around
from investigator.domain import wording
from investigator.domain.enrichment import ModelWork
from investigator.domain.fix import PROOF, Attempt, CodeHypothesis, Fix, FixSettings, Outcome
from investigator.domain.source_context import CodeLocation
from investigator.engine.agents.conversation import Conversation
from investigator.remediation.fix.author import PatchAuthor
from investigator.remediation.fix.diagnosis import FailureDiagnosis, NothingToPatch, OnStep
from investigator.remediation.fix.failures import TestOutput
from investigator.remediation.fix.patching import Patching
from investigator.remediation.fix.policy import PatchPolicy
from investigator.remediation.fix.prompt import FixPrompt
from investigator.remediation.fix.request import FixRequest
from investigator.remediation.fix.reverts import Revert
from investigator.remediation.fix.runners import whole_suite
from investigator.remediation.fix.validation import Validation
from investigator.remediation.fix.workspace import OutOfTime, Workspace

_TESTS_LISTED = 50


def fix(
    order: FixRequest,
    settings: FixSettings,
    masker: Masker,
    conversation: Conversation | None,
    on_step: OnStep,
    data_dir: Path,
) -> Fix:
    """Raises GitError."""
    sandbox, lack = None, None
    try:
        sandbox = Sandbox(settings.sandbox, hidden=data_dir)
    except SandboxUnavailable as error:
        lack = str(error)
    with tempfile.TemporaryDirectory(prefix="investigator-fix-", ignore_cleanup_errors=True) as name:
        folder, deadline = Path(name).resolve(), time.monotonic() + settings.seconds
        scratch = ScratchRepository.beside(order.repository, folder / "git")
        setup = order.commands.setup
        workspace = Workspace(order.repository, scratch, sandbox, folder, order.base, order.start, setup, deadline)
        named = [command for command in (order.failing, *order.commands.model_dump().values()) if command]
        validation = Validation(
            workspace, PatchPolicy(scratch, order.protected, named, order.start), order.commands, masker
        )
        diagnosis = FailureDiagnosis(order, workspace, settings, on_step)
        return _Fixer(order, diagnosis, Patching(validation, conversation, settings.attempts), lack).run()


@dataclass
class _Fixer:
    order: FixRequest
    diagnosis: FailureDiagnosis
    patching: Patching
    lack: str | None  # Why there is no sandbox.

    def __post_init__(self) -> None:
        self.validation = self.patching.validation
        self.workspace = self.validation.workspace

    def run(self) -> Fix:
        if self.lack and not self.order.code:
            return self._result("escalated", f"Nothing was run, since {self.lack}.")
        try:
            self.diagnosis.make()
            self._choose_the_suite()
            attempt = self._patch()
        except NothingToPatch as ended:
            return self._result(ended.outcome, str(ended))
        except OutOfTime:
            return self._result("escalated", "It ran out of time, at fix.seconds.")
        if attempt is None:
            tried = len(self.patching.attempts)
            why = f"{wording.counted(tried, 'attempt')} failed" if tried else self._why_none_was_tried()
            return self._result("escalated", f"There is no patch: {why}.")
        what = "The model's patch" if attempt.by == "model" else "A partial revert"
        if attempt.is_tested:
            return self._result("fixed", f"{what} cures the failure, and passes the checks.", attempt)
        unrun = (check.detail for check in attempt.checks if check.result == "skipped" and check.step in PROOF)
        return self._result("escalated", f"{what} may cure it. It is unvalidated: {self.lack or next(unrun)}.", attempt)

    def _choose_the_suite(self) -> None:
        """One that we worked out counts only if it shows the failure too."""
        order, failing = self.order, self.diagnosis.failing
        whole = None if order.commands.test or failing is None else whole_suite(failing.command)
        if (
            failing
            and whole
            and not failing.reading.failing & TestOutput.of(self.workspace.run(order.base, whole)).named
        ):
            whole = None
        self.validation.commands = order.commands.model_copy(
            update={"test": order.commands.test or whole or order.failing}
        )

    def _patch(self) -> Attempt | None:
        diagnosis, conversation = self.diagnosis, self.patching.conversation
        reverts = [self._revert(suspect) for suspect in diagnosis.suspects]
        for revert in reverts[:1] if [diagnosis.culprit] == diagnosis.suspects[:1] else ():
            self._lead(revert)
        if conversation and not self.lack and (attempt := self._ask(conversation, reverts[:1])):
            return attempt
        diagnosis.on_step("trying reverts")
        if attempt := next(filter(None, map(self._try, reverts)), None):
            return attempt
        first, second = diagnosis.culprit, diagnosis.another_culprit()
        return self._try(self._revert(first, second)) if first and second else None

    def _try(self, revert: Revert) -> Attempt | None:
        diagnosis, places = self.diagnosis, self.diagnosis.places
        if failing := diagnosis.failing:
            sets = self.patching.cures(revert, failing, places)
        else:
            function = (
                function_around(diagnosis.snapshot.lines(place.file), place.line, place.function) for place in places
            )
            sets = revert.guesses(next(iter(places), None), next(function, range(0)))
        if attempt := self.patching.by_revert(revert, sets, self._lead(revert), [failing] if failing else []):
            diagnosis.culprit = revert.commits[0]
        return attempt

    def _ask(self, conversation: Conversation, reverts: list[Revert]) -> Attempt | None:
        diagnosis, code, validation = self.diagnosis, self.order.code, self.validation
        diagnosis.on_step("asking the model")
        failing = [diagnosis.failing] if diagnosis.failing else []
        changed = (
            CodeLocation(file=part.path, line=part.edit.start + 1) for one in reverts for part in one.parts if part.edit
        )
        diff = "".join(
            self.workspace.scratch.patch(f"{revert.commits[0]}^", revert.commits[0]) for revert in reverts if revert.parts
        )
        told = [f"{code.error or 'It fails'}, at {wording.listed(code.stack)}"] if code else []
        failure = "\n".join([*told, *(validation.output_of(command.before) for command in failing)])
        fix_prompt = FixPrompt(diagnosis.snapshot, validation.masker, failure, [*diagnosis.places, *changed], diff)
        author, suite = PatchAuthor(conversation, validation, fix_prompt), validation.commands.test
        if suite and (test := author.write_test(suite, code.error_type if code else "", diagnosis.log)):
            failing.append(test)
        # With nothing that fails, a model's patch would be a guess. A revert at least goes back to code that ran.
        return self.patching.by_model(author, failing) if failing else None

    def _revert(self, *commits: str) -> Revert:
        return Revert(self.workspace.scratch, commits, self.order.base, self.validation.policy.is_source)

    def _lead(self, revert: Revert) -> CodeHypothesis:
        named = [f'{commit.short} ("{commit.subject}")' for commit in map(self.workspace.scratch.commit, revert.commits)]
        return self.patching.lead(f"The failure came with {wording.listed(named)}")

    def _why_none_was_tried(self) -> str:
        if self.diagnosis.culprit:
            return "no revert of that commit's source that was tried cures the failure"
        return "no commit was found at fault"

    def _result(self, outcome: Outcome, reason: str, attempt: Attempt | None = None) -> Fix:
        diagnosis, conversation, shown = self.diagnosis, self.patching.conversation, self.validation.shown
        culprit = diagnosis.culprit if outcome in ("fixed", "escalated") else None
        work = None
        if conversation and (conversation.turns or conversation.stopped):
            work = ModelWork(name=conversation.terms.model, usage=conversation.usage, stopped=conversation.stopped)
        return Fix(
            outcome=outcome,
            commit=culprit,
            patch=attempt.patch if attempt else None,
            validated=outcome == "fixed",
            reason=shown(reason),
            base=self.order.base,
            branch=self.order.branch,
            subject=culprit and shown(self.workspace.scratch.commit(culprit).subject),
            failing_tests=list(map(shown, diagnosis.failing_tests[:_TESTS_LISTED])),
            log=list(map(shown, diagnosis.log)),
            hypotheses=self.patching.leads,
            attempts=self.patching.attempts,
            model=work,
            elsewhere=self.order.as_a_command if self.lack else None,
        )
