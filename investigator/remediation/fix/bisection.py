"""Finding the commit that brought a failure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from connectors.sandbox.bubblewrap import CommandResult
from investigator.analysis.source.kinds import is_test
from investigator.remediation.fix.failures import Likeness, TestOutput
from investigator.remediation.fix.workspace import Workspace

_DEEPEST = 2048
_MOST_RUNS = 40


@dataclass(frozen=True)
class BisectionResult:
    good: str | None  # The newest commit without the failure.
    suspects: list[str]  # Several, where commits that could not be tested lie between.
    is_everywhere: bool = False  # The oldest commit that was tried has the failure too.
    brought_by: str | None = None  # The commit with the test, where that test fails on all that came before.


@dataclass
class Bisection:
    workspace: Workspace
    command: str
    failure: TestOutput
    hunches: Sequence[str] = ()  # From blame. They are tried first.
    tried: set[str] = field(default_factory=set)
    bad_runs: list[CommandResult] = field(default_factory=list)

    @property
    def always_failing(self) -> set[str]:
        return self.failure.failing.intersection(*(TestOutput.of(run).named for run in self.bad_runs))

    def find(self, good: str | None) -> BisectionResult:
        """By each commit's own tests. If the failing test is younger than the fault, by today's."""
        found = self._search(good, self._as_it_was)
        if found.is_everywhere:
            return found
        if found.good is None:
            again = self._search(good, self._with_todays_tests)
            return again if again.good else found
        if len(found.suspects) == 1 and not self._changes_tests(found.suspects[0]):
            return found
        if self._with_todays_tests(found.good) != "bad":
            return found
        older = self._search(None, self._with_todays_tests)
        return older if older.good else BisectionResult(None, [], older.is_everywhere, found.suspects[0])

    def find_with_setups(self, good: str | None) -> BisectionResult:
        """Slow, since each commit is set up afresh. The fault may be in what the set-up installs."""
        return self._search(
            good, lambda commit: self._judged(commit, self.workspace.run_with_own_setup(commit, self.command))
        )

    def unsteady_at(self, found: BisectionResult) -> set[str]:
        """The tests that give another result when the two commits at the edge are run again."""
        pairs = (
            [TestOutput.of(self.workspace.run(commit, self.command, again)).named for again in (False, True)]
            for commit in filter(None, (found.good, *found.suspects[-1:]))
        )
        return {name for first, second in pairs for name in first ^ second}

    def _judged(self, commit: str, ran: CommandResult) -> Likeness:
        self.tried.add(commit)
        if (likeness := self.failure.likeness(ran)) == "bad":
            self.bad_runs.append(ran)
        return likeness

    def _search(self, good: str | None, judge: Callable[[str], Likeness]) -> BisectionResult:
        base = self.workspace.base
        if good and (likeness := judge(good)) != "good":
            return BisectionResult(None, [], likeness == "bad")
        found = self._narrowed([*self._line(base, good), *filter(None, [good])], judge, good is not None)
        # The fault may have come in with one commit of a merged branch.
        while len(found.suspects) == 1 and found.good and len(parents := self._parents(found.suspects[0])) > 1:
            branch = next((parent for parent in parents[1:] if judge(parent) == "bad"), None)
            if branch is None or not (line := self._line(branch, parents[0])):
                break
            found = self._narrowed([*line, parents[0]], judge, True)
        return found

    def _narrowed(self, line: list[str], judge: Callable[[str], Likeness], ends_well: bool) -> BisectionResult:
        """`line` begins with a bad commit, and goes back in time."""
        known: dict[int, Likeness] = {0: "bad", len(line) - 1: "good"} if ends_well else {0: "bad"}
        first = [
            index + step for hunch in self.hunches if hunch in line for index in [line.index(hunch)] for step in (1, 0)
        ]
        leaps = [min(2**power, len(line) - 1) for power in range(len(line).bit_length() + 1)]
        for _ in range(_MOST_RUNS):
            bad, good = _ends(known, len(line))
            untried = [index for index in range(bad + 1, good) if index not in known]
            wanted = [index for index in (*first, *(leaps if good == len(line) else ())) if index in untried]
            if good == len(line):  # Before some commit, the test cannot run at all.
                untried = [index for index in untried if index < min((at for at in known if at > bad), default=good)]
            if not (wanted or untried):
                break
            chosen = wanted[0] if wanted else untried[len(untried) // 2]
            known[chosen] = judge(line[chosen])
        bad, good = _ends(known, len(line))
        if good < len(line):
            return BisectionResult(line[good], line[bad:good])
        return BisectionResult(None, [], bad == len(line) - 1 > 0)

    def _as_it_was(self, commit: str) -> Likeness:
        return self._judged(commit, self.workspace.run(commit, self.command))

    def _with_todays_tests(self, commit: str) -> Likeness:
        scratch = self.workspace.scratch
        changed = scratch.differences(commit, self.workspace.base, renames=False)
        tree = scratch.tree_with(commit, {change.path: change.new for change in changed if self._is_a_test(change.path)})
        return self._judged(commit, self.workspace.run(tree, self.command))

    def _is_a_test(self, path: str) -> bool:
        return is_test(path) or path.endswith("conftest.py") or path in self.command.replace("./", "").split()

    def _changes_tests(self, commit: str) -> bool:
        changed = (
            difference for parent in self._parents(commit)[:1] for difference in self.workspace.scratch.differences(parent, commit)
        )
        return any(self._is_a_test(change.path) for change in changed)

    def _line(self, newest: str, since: str | None) -> list[str]:
        asked = (f"--max-count={_DEEPEST}", "--first-parent", newest, *([f"^{since}"] if since else []))
        return self.workspace.scratch.text("rev-list", *asked).split()

    def _parents(self, commit: str) -> list[str]:
        return self.workspace.scratch.text("rev-parse", f"{commit}^@").split()


def _ends(known: dict[int, Likeness], length: int) -> tuple[int, int]:
    good = min((index for index, likeness in known.items() if likeness == "good"), default=length)
    return max(index for index, likeness in known.items() if likeness == "bad" and index < good), good
