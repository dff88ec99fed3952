"""A recorded run of a program. Its JSON form is a public interface: fields may be added, and never renamed."""

from typing import Literal
from urllib.parse import quote

from pydantic import BaseModel, computed_field

from investigator.domain.parting import Parting
from investigator.domain.report import Gap

RUN_MANIFEST = "run.json"  # The file by which a recorded run's folder is known.

# How a step bears on the later one that it is there for.
Relation = Literal["failure", "write", "return", "argument", "branch", "call", "raise"]


class StepPlace(BaseModel, frozen=True):
    step: int  # Later steps have higher numbers, with holes between them.
    file: str
    line: int
    function: str

    @computed_field  # type: ignore[prop-decorator]
    @property
    def bookmark(self) -> str:
        """As an incident's, it says where and when. The file tells the bookmarks of most other runs from this one's."""
        return f"{quote(self.file, errors='replace')}@{self.step}"

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class ChainStep(StepPlace, frozen=True):
    end_line: int  # Of its statement.
    relation: Relation
    feeds: int | None = None  # The index in the chain of the step that it bears on.
    source: str
    expression: str
    value: str | None  # None where it is refused.
    before: str | None = None  # What a write replaced.
    refused: str | None = None  # Why.
    is_error: bool = False  # The value is the run's error, and not that of the expression.


class RunResult(BaseModel, frozen=True):
    outcome: Literal["passed", "failed"]
    error: str | None = None
    steps: int
    chain: list[ChainStep] = []  # From the failure back to its origin.
    parting: Parting | None = None  # From the run on a good commit.
    gaps: list[Gap] = []
