"""A model as the author of a regression test and of patches, and apart from that, as their reviewer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from connectors.core.masking import is_masked
from connectors.git.repository import FILE, Entry, GitError
from investigator.agents import instructions
from investigator.agents.conversation import Conversation
from investigator.agents.guard import Guard, has_an_address
from investigator.agents.prompt import Line, Prompt
from investigator.agents.replies import Mend, NewTest, Replacement, SecurityReview
from investigator.domain import wording
from investigator.domain.fix import Attempt, Check, Lead, Step
from investigator.repair.briefing import Briefing, history
from investigator.repair.failures import Failing, Reading
from investigator.repair.policy import outside
from investigator.repair.runners import one_file
from investigator.repair.validation import Validation
from investigator.source.kinds import is_test

_TEST_TRIES = 2
_UNEXPLAINED = "The model's explanation was dropped, since the code and the failure do not bear it out"


class Unusable(Exception):
    """No diff can be made of what the model said."""

    def __init__(self, step: Step, reason: str) -> None:
        super().__init__(reason)
        self.check = Check(step=step, result="failed", detail=wording.one_line(reason, 400))


@dataclass
class Author:
    conversation: Conversation
    validation: Validation
    briefing: Briefing
    test: dict[str, Entry] = field(default_factory=dict)  # The regression test, which joins each patch.

    def write_test(self, command: str, error: str, log: list[str]) -> Failing | None:
        """It counts only if it fails first, and for an incident, with that incident's exception."""
        told = [Line(f"The tests are run with: {command}")]
        for _ in range(_TEST_TRIES):
            prompt = Prompt(instructions.WRITE_TEST, [*self.briefing.lines(tests_rank=0.8), *told])
            if (reply := self.conversation.ask("write test", prompt, NewTest)) is None:
                break
            try:
                failing = self._fails_first(reply, command, error)
                log.append(f"The model's regression test, {next(iter(self.test))}, fails before any patch.")
                return failing
            except Unusable as unusable:
                log.append(f"A regression test of the model's was rejected: {unusable.check.detail}.")
                told.append(Line(f"Your last test was rejected: {unusable}"))
        return None

    def propose(self, attempts: Sequence[Attempt], leads: Sequence[Lead]) -> tuple[str, list[Replacement]] | None:
        """The cause, and the edits."""
        lines = [*self.briefing.lines(tests_rank=1.2), *history(attempts, leads)]
        if (reply := self.conversation.ask("mend", Prompt(instructions.MEND, lines), Mend)) is None:
            return None
        grounds = "\n".join([*(each.text for each in lines), *(each.replace for each in reply.edits)])
        cause = wording.one_line(reply.cause, 500)
        is_sound = cause and not has_an_address(cause) and Guard((), ()).is_borne_out(cause, grounds)
        return cause if is_sound else _UNEXPLAINED, reply.edits

    def tree_of(self, edits: Sequence[Replacement]) -> str:
        """Raises Unusable."""
        workshop, changes = self.validation.workshop, dict[str, Entry]()
        for edit in edits:
            path = _inside(edit.path)
            changes[path] = self._edited(path, (self.briefing.snapshot.files | self.test | changes).get(path), edit)
        if touched := next((each for each in changes if each in self.test), None):
            raise Unusable("permitted", f"it weakens a test, or may: it changes its own regression test, {touched}")
        if all(self.briefing.snapshot.files.get(path) == entry for path, entry in changes.items()):
            raise Unusable("applies", "it changes nothing")
        return _tree(workshop.base, self.test | changes, self.validation, self.briefing.snapshot.files)

    def _edited(self, path: str, entry: Entry | None, edit: Replacement) -> Entry:
        scratch = self.validation.workshop.scratch
        if entry and not entry.is_plain:
            raise Unusable("permitted", f"it touches {path}, which is a link, and may lead outside the repository")
        old = scratch.read(entry) if entry else b""
        find, new = (each.encode(errors="replace") for each in (edit.find, edit.replace))
        if b"\r\n" in old:
            find, new = (each.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for each in (find, new))
        if is_masked(edit.replace):
            raise Unusable("applies", f"it writes a secret, or the mask of one, into {path}")
        if (count := old.count(find) if find else 1 - bool(old)) != 1:
            what = (
                f"the text to replace occurs {count} times in it"
                if find
                else "it exists, and no text to replace is given"
            )
            raise Unusable("applies", f"{path}: {what if entry else 'there is no such file'}")
        return scratch.store(old.replace(find, new), entry.mode if entry else FILE)

    def _fails_first(self, reply: NewTest, command: str, error: str) -> Failing:
        validation, path, files = self.validation, _inside(reply.path), self.briefing.snapshot.files
        workshop = validation.workshop
        if path in files or not is_test(path):
            raise Unusable("permitted", f"{path} must be a new file, named as a test")
        test = {path: self._edited(path, None, Replacement(path=path, replace=reply.content))}
        tree = _tree(workshop.base, test, validation, files)
        if objection := validation.policy.objection(workshop.base, tree, is_revert=False):
            raise Unusable("permitted", objection)
        alone = one_file(command, path.removeprefix(f"{workshop.start}/"))
        if alone is None and not workshop.run(workshop.base, command).passed:
            raise Unusable("failing_test", "its failure cannot be told from that of the other tests")
        reading = Reading.of(ran := workshop.run(tree, alone or command))
        if ran.passed:
            raise Unusable("failing_test", "it passes before any patch")
        if not reading.has_loaded or reading.missing_module or error not in reading.output:
            raise Unusable("failing_test", f"it fails for another reason: {validation.masker.text(reading.headline)}")
        self.test = test
        return Failing(ran.command, tree, ran)


def review(conversation: Conversation, patch: str, is_needed: bool) -> Check:
    """It sees the patch alone, and can only reject. A revert needs no model, so none that is down may hold it up."""
    lines = [Line(each, 1, True) for each in conversation.masker.text(patch).splitlines()]
    prompt = Prompt(instructions.REVIEW, lines)
    shown = prompt.within(conversation.terms.prompt_tokens, conversation.masker)
    fits = shown == "\n".join(conversation.masker.text(each.text) for each in lines)
    if not fits or (reply := conversation.ask("review", prompt, SecurityReview)) is None:
        why = (conversation.stopped or "no call was left") if fits else "the patch does not fit model.prompt_tokens"
        return Check(step="review", result="failed" if is_needed else "skipped", detail=f"there was no review: {why}")
    said = "" if has_an_address(reply.reason) else f": “{wording.one_line(reply.reason, 300)}”"
    detail = "the model finds no risk" if reply.safe else f"the model finds it unsafe{said}"
    return Check(step="review", result="passed" if reply.safe else "failed", detail=detail)


def _inside(path: str) -> str:
    if outside(path := path.removeprefix("./")):
        raise Unusable("permitted", f"it touches {path!r}, which is outside the repository")
    return path


def _tree(base: str, changes: Mapping[str, Entry], validation: Validation, files: Mapping[str, Entry]) -> str:
    for path in changes:
        if way := next((each for each in files if path.startswith(f"{each}/") or each.startswith(f"{path}/")), None):
            raise Unusable("permitted", f"{path} goes through or replaces {way}, and may lead outside the repository")
    try:
        return validation.workshop.scratch.tree_with(base, changes)
    except GitError:
        raise Unusable("applies", "Git does not take one of its paths") from None
