"""Keeps what an investigation gave to `assess`, to try other rules on it in milliseconds. Also a pytest plugin."""

import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import pytest

from connectors.core.telemetry.identity import Identity
from investigator import investigate
from investigator.analysis.conclude.causes import worth_listing
from investigator.analysis.reason.assessment import assess
from investigator.domain.policy import Policy
from investigator.engine import stages


class Conclusion(NamedTuple):
    first: Identity | None
    claimed: frozenset[Identity]
    listed: frozenset[Identity]
    anything_wrong: bool


class ReasoningInputs(NamedTuple):
    arguments: tuple[Any, ...]
    options: dict[str, Any]

    def conclusion(self) -> Conclusion:
        assessment = assess(*self.arguments, **self.options)
        candidates = assessment.candidates
        claimed = frozenset(one.identity for one in candidates if one.confidence >= Policy().confidence_threshold)
        listed = frozenset(one.identity for one in worth_listing(assessment))
        return Conclusion(candidates[0].identity if candidates else None, claimed, listed, assessment.anything_wrong)


@contextmanager
def kept() -> Iterator[dict[int, ReasoningInputs]]:
    """The last inputs of each investigation, which has one list of subjects throughout."""
    inputs: dict[int, ReasoningInputs] = {}

    def keeping(*arguments: Any, **options: Any) -> object:
        inputs[id(options["subjects"])] = ReasoningInputs(arguments, options)
        return assess(*arguments, **options)

    with patch.object(stages, "assess", keeping):
        yield inputs


def of_recording(recording: Path) -> ReasoningInputs:
    with kept() as inputs:
        investigate(recording)
    (only,) = inputs.values()
    return only


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--save-reasoning-inputs", type=Path, metavar="DIR")


@pytest.fixture(scope="session", autouse=True)
def _save(pytestconfig: pytest.Config) -> Iterator[None]:
    with kept() as inputs:
        yield
    (pytestconfig.getoption("save_reasoning_inputs") / str(os.getpid())).write_bytes(pickle.dumps([*inputs.values()]))
