"""Where in a repository a fault is."""

from typing import Literal

from pydantic import BaseModel

from connectors.git.repository import Commit

# What ties the suspect commit to the fault, the closest first.
Tie = Literal["line", "function", "stack", "only"]


class CodeLocation(BaseModel, frozen=True):
    file: str
    line: int
    function: str = ""
    excerpt: str = ""  # Masked, with the lines' numbers.

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class SourceContext(BaseModel, frozen=True):
    service: str
    repository: str  # Its name in the settings.
    commit: str  # The deployed one.
    is_assumed: bool = False  # Nothing told which commit is deployed, so this is the branch's latest.
    good: str | None = None  # The one that was deployed before.
    error: str | None = None
    stack: list[CodeLocation] = []  # The repository's own frames, the innermost first.
    blame: Commit | None = None  # Of the innermost.
    callers: list[CodeLocation] = []
    commits: list[Commit] = []  # After the good one, the newest first.
    commit_count: int = 0
    suspect: Commit | None = None
    tie: Tie | None = None
    web: str | None = None  # The repository's page.

    @property
    def error_type(self) -> str:
        return (self.error or "").partition(":")[0].rpartition(".")[2]

    @property
    def place(self) -> CodeLocation | None:
        return self.stack[0] if self.stack else None


class CodeSearch(BaseModel, frozen=True):
    """A recording keeps it, so that a replay needs no repository."""

    code: SourceContext | None = None
    gap: str | None = None
