"""What `evaluate --json` prints. An older output may come back as a baseline, so new fields need defaults."""

from collections.abc import Iterator

from pydantic import BaseModel

from investigator.analysis.evaluate.scores import Band, Scores
from investigator.analysis.evaluate.threshold import ClaimThreshold
from investigator.domain.odds import Calibration
from investigator.domain.visibility import Visibility


class Fold(BaseModel, frozen=True):
    left_out: str
    calibration: Calibration
    threshold: ClaimThreshold | None = None
    scores: Scores


class Fit(BaseModel, frozen=True):
    # These two are fitted on all the cases.
    calibration: Calibration
    threshold: ClaimThreshold | None = None
    folds: list[Fold]
    # These score each case with the numbers that were fitted without its source.
    held_out: Scores
    sets: dict[str, Scores] = {}
    by_visibility: dict[Visibility, Scores] = {}
    reliability: list[Band]


class Evaluation(BaseModel, frozen=True):
    sets: dict[str, Scores]
    by_visibility: dict[Visibility, Scores] = {}
    total: Scores
    reliability: list[Band]
    seconds: float
    fit: Fit | None = None

    def failures_against(self, before: "Evaluation") -> Iterator[str]:
        for name, scores in self.sets.items():
            yield from (f"{name}: {drop}" for drop in scores.drops_from(before.sets[name]))
            if scores.top1 < (rule := scores.latency_rule or 0):
                yield f"{name}: top1 is {scores.top1}, which loses to the latency rule's {rule}"
