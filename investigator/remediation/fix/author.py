"""A model as the author of a regression test and of patches, and apart from that, as their reviewer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

from connectors.core.masking import is_masked
from connectors.git.repository import FILE, GitError, TreeEntry
from investigator.analysis.source.kinds import is_test
from investigator.domain import wording
from investigator.domain.fix import Attempt, CodeHypothesis, Step, ValidationCheck
from investigator.engine.agents import instructions
from investigator.engine.agents.conversation import Conversation
from investigator.engine.agents.guard import SentenceGuard, has_an_address
from investigator.engine.agents.prompt import Prompt, PromptLine
from investigator.engine.agents.replies import NewTest, PatchProposal, Replacement, SecurityReview
from investigator.remediation.fix.failures import FailingCommand, TestOutput
from investigator.remediation.fix.policy import outside
from investigator.remediation.fix.prompt import FixPrompt, history
from investigator.remediation.fix.runners import one_file
from investigator.remediation.fix.validation import Validation

_TEST_TRIES = 2
_UNEXPLAINED = "The model's explanation was dropped, since the code and the failure do not bear it out"


class UnusableReply(Exception):
    """The model's reply cannot be turned into a permitted diff."""

    def __init__(self, step: Step, reason: str) -> None:
        super().__init__(reason)
        self.check = ValidationCheck(step=step, result="failed", detail=wording.one_line(reason, 400))


@dataclass
class PatchAuthor:
    conversation: Conversation
    validation: Validation
    fix_prompt: FixPrompt
    test: dict[str, TreeEntry] = field(default_factory=dict)  # The regression test, which joins each patch.

    def write_test(self, command: str, error: str, log: list[str]) -> FailingCommand | None:
        """It counts only if it fails first, and for an incident, with that incident's exception."""
        told = [PromptLine(f"The tests are run with: {command}")]
        for _ in range(_TEST_TRIES):
            prompt = Prompt(instructions.WRITE_TEST, [*self.fix_prompt.lines(tests_rank=0.8), *told])
            if (reply := self.conversation.ask("write test", prompt, NewTest)) is None:
                break
            try:
                failing = self._fails_first(reply, command, error)
                log.append(f"The model's regression test, {next(iter(self.test))}, fails before any patch.")
                return failing
            except UnusableReply as unusable:
                log.append(f"A regression test of the model's was rejected: {unusable.check.detail}.")
                told.append(PromptLine(f"Your last test was rejected: {unusable}"))
        return None

    def propose(
        self, attempts: Sequence[Attempt], hypotheses: Sequence[CodeHypothesis]
    ) -> tuple[str, list[Replacement]] | None:
        """The cause, and the edits."""
        lines = [*self.fix_prompt.lines(tests_rank=1.2), *history(attempts, hypotheses)]
        if (reply := self.conversation.ask("mend", Prompt(instructions.MEND, lines), PatchProposal)) is None:
            return None
        grounds = "\n".join([*(line.text for line in lines), *(edit.replace for edit in reply.edits)])
        cause = wording.one_line(reply.cause, 500)
        is_sound = cause and not has_an_address(cause) and SentenceGuard((), ()).is_borne_out(cause, grounds)
        return cause if is_sound else _UNEXPLAINED, reply.edits

    def tree_of(self, edits: Sequence[Replacement]) -> str:
        """Raises UnusableReply."""
        files, changes = self.fix_prompt.snapshot.files, dict[str, TreeEntry]()
        for edit in edits:
            path = _inside(edit.path)
            changes[path] = self._edited(path, (files | self.test | changes).get(path), edit)
        if touched := next((path for path in changes if path in self.test), None):
            raise UnusableReply(
                "permitted", f"it weakens a test, or may: it changes its own regression test, {touched}"
            )
        if all(files.get(path) == entry for path, entry in changes.items()):
            raise UnusableReply("applies", "it changes nothing")
        return self._tree_with(self.test | changes)

    def _tree_with(self, changes: Mapping[str, TreeEntry]) -> str:
        workspace = self.validation.workspace
        for path, file in product(changes, self.fix_prompt.snapshot.files):
            if path.startswith(f"{file}/") or file.startswith(f"{path}/"):
                reason = f"{path} goes through or replaces {file}, and may lead outside the repository"
                raise UnusableReply("permitted", reason)
        try:
            return workspace.scratch.tree_with(workspace.base, changes)
        except GitError:
            raise UnusableReply("applies", "Git does not take one of its paths") from None

    def _edited(self, path: str, entry: TreeEntry | None, edit: Replacement) -> TreeEntry:
        scratch = self.validation.workspace.scratch
        if entry and not entry.is_plain:
            raise UnusableReply("permitted", f"it touches {path}, which is a link, and may lead outside the repository")
        old = scratch.read(entry) if entry else b""
        find, new = (text.encode(errors="replace") for text in (edit.find, edit.replace))
        if b"\r\n" in old:
            find, new = (text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (find, new))
        if is_masked(edit.replace):
            raise UnusableReply("applies", f"it writes a secret, or the mask of one, into {path}")
        if find and not entry:
            raise UnusableReply("applies", f"{path}: there is no such file")
        if find and (count := old.count(find)) != 1:
            raise UnusableReply("applies", f"{path}: the text to replace occurs {count} times in it")
        if old and not find:
            raise UnusableReply("applies", f"{path}: it exists, and no text to replace is given")
        return scratch.store(old.replace(find, new), entry.mode if entry else FILE)

    def _fails_first(self, reply: NewTest, command: str, error: str) -> FailingCommand:
        validation, path, files = self.validation, _inside(reply.path), self.fix_prompt.snapshot.files
        workspace = validation.workspace
        if path in files or not is_test(path):
            raise UnusableReply("permitted", f"{path} must be a new file, named as a test")
        test = {path: self._edited(path, None, Replacement(path=path, replace=reply.content))}
        tree = self._tree_with(test)
        if objection := validation.policy.objection(workspace.base, tree, is_revert=False):
            raise UnusableReply("permitted", objection)
        alone = one_file(command, path.removeprefix(f"{workspace.start}/"))
        if alone is None and not workspace.run(workspace.base, command).passed:
            raise UnusableReply("failing_test", "its failure cannot be told from that of the other tests")
        parsed = TestOutput.of(ran := workspace.run(tree, alone or command))
        if ran.passed:
            raise UnusableReply("failing_test", "it passes before any patch")
        if not parsed.has_loaded or parsed.missing_module or error not in parsed.output:
            raise UnusableReply(
                "failing_test", f"it fails for another reason: {validation.masker.text(parsed.headline)}"
            )
        self.test = test
        return FailingCommand(ran.command, tree, ran)


def review(conversation: Conversation, patch: str, is_needed: bool) -> ValidationCheck:
    """It sees the patch alone, and can only reject. A model that is down must not block a revert."""
    lines = [PromptLine(line, 1, True) for line in conversation.masker.text(patch).splitlines()]
    prompt = Prompt(instructions.REVIEW, lines)
    shown = prompt.within(conversation.terms.prompt_tokens, conversation.masker)
    fits = shown == "\n".join(conversation.masker.text(line.text) for line in lines)
    if not fits or (reply := conversation.ask("review", prompt, SecurityReview)) is None:
        why = (conversation.stopped or "no call was left") if fits else "the patch does not fit model.prompt_tokens"
        return ValidationCheck(
            step="review", result="failed" if is_needed else "skipped", detail=f"there was no review: {why}"
        )
    said = "" if has_an_address(reply.reason) else f": “{wording.one_line(reply.reason, 300)}”"
    detail = "the model finds no risk" if reply.safe else f"the model finds it unsafe{said}"
    return ValidationCheck(step="review", result="passed" if reply.safe else "failed", detail=detail)


def _inside(path: str) -> str:
    if outside(path := path.removeprefix("./")):
        raise UnusableReply("permitted", f"it touches {path!r}, which is outside the repository")
    return path
