"""What ruff finds in a patch's Python files that was not there before. It only reads them."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from connectors.git.repository import TreeEntry
from connectors.git.scratch import ScratchRepository
from investigator.analysis.source.kinds import is_test

_UNDEFINED, _ASSERT = "F821", "S101"
_USUAL_IN_TESTS = ("S105", "S106", "S107", "S108", "S311")  # Made-up passwords, /tmp and random numbers.


@dataclass(frozen=True)
class LintFinding:
    path: str
    line: int
    code: str
    message: str
    text: str

    @property
    def is_of_security(self) -> bool:
        return self.code.startswith("S")

    def __str__(self) -> str:
        what = f"{self.message}, so it calls or uses what is missing" if self.code == _UNDEFINED else self.message
        return f"{self.path}:{self.line}: {what} ({self.code})"


def new_findings(scratch: ScratchRepository, base: str, tree: str) -> Iterator[LintFinding]:
    for change in scratch.differences(base, tree):
        if change.path.endswith(".py"):
            old, new = (_lint(scratch, change.path, entry) for entry in (change.old, change.new))
            # An old finding may be on a line that has changed, so they are counted by rule and message.
            more = Counter((finding.code, finding.message) for finding in new)
            more.subtract((finding.code, finding.message) for finding in old)
            known = {finding.text for finding in old}
            for finding in sorted(new, key=lambda finding: finding.text in known):
                if more[finding.code, finding.message] > 0:
                    more[finding.code, finding.message] -= 1
                    yield finding


def _lint(scratch: ScratchRepository, path: str, entry: TreeEntry | None) -> list[LintFinding]:
    """Neither the repository's settings nor a `noqa` can switch a rule off."""
    if entry is None:
        return []
    content = scratch.read(entry).decode(errors="replace")
    ignored = (_ASSERT, *(_USUAL_IN_TESTS if is_test(path) else ()))
    rules = ("--isolated", "--ignore-noqa", "--no-cache", f"--select=S,{_UNDEFINED}", f"--ignore={','.join(ignored)}")
    given = ("--target-version=py314", "--exit-zero", "--output-format=json", "--stdin-filename=patched.py", "-")
    command = [sys.executable, "-P", "-m", "ruff", "check", *rules, *given]
    ran = subprocess.run(command, input=content.encode(), capture_output=True, cwd=scratch.root, check=True)
    lines = [*content.split("\n"), ""]
    found = []
    for diagnostic in json.loads(ran.stdout):
        row, code = diagnostic["location"]["row"], diagnostic["code"] or "syntax"
        found.append(LintFinding(path, row, code, diagnostic["message"], lines[min(row, len(lines)) - 1]))
    return found
