"""From an order to its outcome: tell what kind of failure it is, find the commit, and then patch."""

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from connectors.core.masking import Masker
from connectors.git.scratch import Scratch
from connectors.sandbox.bubblewrap import NoSandbox, Sandbox
from investigator.agents.conversation import Conversation
from investigator.detect.stack_traces import frames_of
from investigator.domain import wording
from investigator.domain.additions import ModelWork
from investigator.domain.code import Place
from investigator.domain.fix import Attempt, Fix, FixSettings, Lead, Outcome
from investigator.repair.author import Author
from investigator.repair.bisection import Bisection, Found
from investigator.repair.briefing import Briefing
from investigator.repair.failures import Reading
from investigator.repair.order import Order
from investigator.repair.patching import Patching
from investigator.repair.policy import Policy
from investigator.repair.reverts import Revert
from investigator.repair.runners import whole_suite
from investigator.repair.triage import declaring, rerun
from investigator.repair.validation import Failing, Validation
from investigator.repair.workshop import OutOfTime, Workshop
from investigator.source.frames import Snapshot, function_around
from investigator.source.kinds import is_test

OnStep = Callable[[str], None]

_MOST_SUSPECTS = 6


class _Ended(Exception):
    def __init__(self, outcome: Outcome, reason: str) -> None:
        super().__init__(reason)
        self.outcome = outcome


def fix(order: Order, settings: FixSettings, masker: Masker, conversation: Conversation | None, on_step: OnStep) -> Fix:
    """Raises GitError."""
    sandbox, lack = None, None
    try:
        sandbox = Sandbox(settings.sandbox)
    except NoSandbox as error:
        lack = str(error)
    with tempfile.TemporaryDirectory(prefix="investigator-fix-", ignore_cleanup_errors=True) as name:
        folder, deadline = Path(name).resolve(), time.monotonic() + settings.seconds
        scratch = Scratch.beside(order.repository, folder / "git")
        workshop = Workshop(order.repository, scratch, sandbox, folder, order.base, order.start, deadline)
        suite = order.commands.test or (order.failing and whole_suite(order.failing)) or order.failing
        commands = order.commands.model_copy(update={"test": suite})
        named = [each for each in (order.failing, *commands.model_dump().values()) if each]
        validation = Validation(workshop, Policy(scratch, order.protected, named, order.start), commands, masker)
        return _Fixer(order, settings, Patching(validation, conversation, settings.attempts), on_step, lack).run()


@dataclass
class _Fixer:
    order: Order
    settings: FixSettings
    patching: Patching
    on_step: OnStep
    lack: str | None  # Why there is no sandbox.
    log: list[str] = field(default_factory=list)
    failing: list[Failing] = field(default_factory=list)
    failing_tests: list[str] = field(default_factory=list)
    culprit: str | None = None

    def __post_init__(self) -> None:
        self.validation = self.patching.validation
        self.workshop = self.validation.workshop
        self.snapshot = Snapshot(self.workshop.scratch, self.order.base, self.order.start)

    def run(self) -> Fix:
        try:
            attempt = self._patch(self._diagnose())
        except _Ended as ended:
            return self._result(ended.outcome, str(ended))
        except OutOfTime:
            return self._result("escalated", f"It stopped at fix.seconds, which is {self.settings.seconds:g}.")
        if attempt is None:
            tried = len(self.patching.attempts)
            why = f"{wording.counted(tried, 'attempt')} failed" if tried else self._why_none_was_tried()
            return self._result("escalated", f"There is no patch: {why}.")
        what = "The model's patch" if attempt.by == "model" else "Reverting part of that commit"
        if attempt.is_tested:
            return self._result("fixed", f"{what} cures the failure, and passes the checks.", attempt)
        why = self.lack or "no command reproduces the failure"
        return self._result("escalated", f"{what} may cure it. The patch is unvalidated: {why}.", attempt)

    def _diagnose(self) -> list[str]:
        """The commits to try, the likeliest first. Raises _Ended for all but a regression."""
        order, code = self.order, self.order.code
        blamed = [each.id for each in (code.suspect, code.blame) if each] if code else []
        blamed = [each for each in dict.fromkeys(blamed) if self.workshop.scratch.is_ancestor(each, order.base)]
        self.culprit = code.suspect.id if code and code.suspect and code.suspect.id in blamed else None
        if self.lack and not code:
            raise _Ended("escalated", f"Nothing was run, since {self.lack}.")
        if not self.lack:
            self._prepare()
        if not self.lack and order.failing and (failure := self._reproduce(order.failing)):
            return self._bisect(order.failing, failure, blamed)
        return list(filter(None, [self.culprit]))

    def _prepare(self) -> None:
        self.on_step("setting up")
        if (ran := self.workshop.prepare(self.order.commands.setup)) and not ran.passed:
            self.log.append(self.validation.output_of(ran))
            raise _Ended("environmental", f"The set-up command failed: {Reading.of(ran).headline}")

    def _reproduce(self, command: str) -> Reading | None:
        """None where an incident's fault is one that the tests do not show."""
        self.on_step("running the test")
        reruns = rerun(self.workshop, command, self.settings)
        runs, failed = len(reruns.runs), reruns.failed
        if not failed and self.order.code and command != self.order.commands.reproduce:
            self.log.append(f"`{command}` passes, so it does not show this fault.")
            return None
        if not failed:
            raise _Ended("passing", f"`{command}` passed in all of {runs} runs.")
        failure = Reading.of(failed[0])
        self.failing_tests = sorted(failure.failing)
        self.log.append(f"`{command}` failed in {len(failed)} of {runs} runs: {failure.headline}")
        if reruns.is_flaky:
            how = f"failed in {len(failed)} of {runs} runs" if len(failed) < runs else "fails in other tests each time"
            raise _Ended("flaky", f"It is flaky: with the same code, it {how}.")
        if declared := declaring(self.workshop, failure):
            raise _Ended("environmental", f"{failure.missing_module} is in {declared}, and is not installed.")
        self.failing.append(Failing(command, failed[0]))
        return failure

    def _bisect(self, command: str, failure: Reading, blamed: list[str]) -> list[str]:
        self.on_step("looking for the commit")
        scratch, base, good = self.workshop.scratch, self.order.base, self.order.good
        own = [each for each in self._places() if not is_test(each.file)][:1]
        hunches = [*blamed, *(scratch.blame(base, each.file, each.line) for each in own if not self.order.code)]
        bisection = Bisection(self.workshop, command, failure, hunches)
        found = bisection.find(good)
        self._rule_out_the_machine(found, failure, len(bisection.tried))
        self.culprit = found.suspects[0] if len(found.suspects) == 1 else None if found.good else self.culprit
        if found.good:
            which = wording.listed([each[:10] for each in found.suspects])
            tried = wording.counted(len(bisection.tried), "commit")
            self.log.append(f"Of {tried} tried, {found.good[:10]} is the last without the failure. Then came {which}.")
        else:
            self.log.append("No earlier commit was found without the failure.")
        # Where bisection could not go, blame may still know. Only a revert that cures makes one of these the culprit.
        return list(dict.fromkeys([*found.suspects[:_MOST_SUSPECTS], *hunches]))

    def _rule_out_the_machine(self, found: Found, failure: Reading, tried: int) -> None:
        """Raises _Ended. A release that did no harm may still have held an incident's fault."""
        good, sign = self.order.good, failure.of_the_machine
        if found.is_everywhere and not self.order.code:
            where = (
                f"the good commit {good[:10]}"
                if good
                else f"{wording.counted(tried, 'earlier commit')}, back to the oldest"
            )
            raise _Ended("environmental", f"It fails on {where} too, so no change broke it: {sign or failure.headline}")
        if sign and found.good is None:
            raise _Ended("environmental", f"It passes on no commit that was tried, and says: {sign}")

    def _patch(self, suspects: list[str]) -> Attempt | None:
        patching, places = self.patching, self._places()
        reverts = [
            Revert(self.workshop.scratch, each, self.order.base, self.validation.policy.is_source) for each in suspects
        ]
        for each in reverts[:1] if self.culprit else ():
            self._lead(each)
        if patching.conversation and not self.lack and (attempt := self._ask(patching.conversation, reverts[:1])):
            return attempt
        self.on_step("trying reverts")
        for revert in reverts:
            if self.failing:
                sets = patching.cures(revert, self.failing[0], places)
            else:
                function = (
                    function_around(self.snapshot.lines(each.file), each.line, each.function) for each in places
                )
                sets = revert.guesses(next(iter(places), None), next(function, range(0)))
            if attempt := patching.by_revert(revert, sets, self._lead(revert), self.failing):
                self.culprit = revert.commit
                return attempt
        return None

    def _ask(self, conversation: Conversation, reverts: list[Revert]) -> Attempt | None:
        self.on_step("asking the model")
        scratch, code, validation = self.workshop.scratch, self.order.code, self.validation
        changed = (
            Place(file=each.path, line=each.edit.start + 1) for one in reverts for each in one.parts if each.edit
        )
        diff = "".join(scratch.patch(f"{each.commit}^", each.commit) for each in reverts if each.parts)
        told = [f"{code.error or 'It fails'}, at {wording.listed(code.stack)}"] if code else []
        failure = "\n".join([*told, *(validation.output_of(each.before) for each in self.failing)])
        author = Author(
            conversation,
            validation,
            Briefing(self.snapshot, validation.masker, failure, [*self._places(), *changed], diff),
        )
        suite = validation.commands.test
        test = author.write_test(suite, code.error if code else None, self.log) if suite else None
        # With nothing that fails, a model's patch would be a guess. A revert at least goes back to code that ran.
        failing = [*self.failing, *filter(None, [test])]
        return self.patching.by_model(author, failing) if failing else None

    def _places(self) -> list[Place]:
        """In today's files, where the failure was raised."""
        code, found = self.order.code, []
        for place in code.stack if code else ():
            with suppress(KeyError, IndexError, ValueError):  # Its line may have moved since the deploy, or gone.
                text = Snapshot(self.workshop.scratch, code.commit if code else "").lines(place.file)[place.line - 1]
                same = (number for number, each in enumerate(self.snapshot.lines(place.file), 1) if each == text)
                found.append(place.model_copy(update={"line": min(same, key=lambda each: abs(each - place.line))}))
        for each in self.failing:
            found += self.snapshot.places([*frames_of(each.before.output), *Reading.of(each.before).frames])
        return found

    def _lead(self, revert: Revert) -> Lead:
        commit = self.workshop.scratch.commit(revert.commit)
        return self.patching.lead(f'Commit {commit.short} ("{commit.subject}") brought the failure')

    def _why_none_was_tried(self) -> str:
        if self.culprit:
            return "no part of that commit that can still be reverted cures the failure"
        return "no commit was found at fault"

    def _result(self, outcome: Outcome, reason: str, attempt: Attempt | None = None) -> Fix:
        masker, conversation = self.validation.masker, self.patching.conversation
        culprit = self.culprit if outcome in ("fixed", "escalated") else None
        work = None
        if conversation and (conversation.turns or conversation.stopped):
            work = ModelWork(name=conversation.terms.model, usage=conversation.usage, stopped=conversation.stopped)
        return Fix(
            outcome=outcome,
            commit=culprit,
            patch=attempt.patch if attempt else None,
            validated=outcome == "fixed",
            reason=wording.one_line(masker.text(reason), 700),
            base=self.order.base,
            branch=self.order.branch,
            subject=culprit and wording.one_line(masker.text(self.workshop.scratch.commit(culprit).subject)),
            failing_tests=[wording.one_line(masker.text(each), 200) for each in self.failing_tests[:50]],
            log=[masker.text(each) for each in self.log],
            hypotheses=self.patching.leads,
            attempts=self.patching.attempts,
            model=work,
            elsewhere=self.order.as_a_command if self.lack else None,
        )
