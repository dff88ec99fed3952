"""Fitting the two numbers that turn scores into probabilities."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from pydantic import BaseModel

from investigator.analysis.evaluate.scores import Band, ScoredReport, Scores, reliability
from investigator.domain.odds import Calibration

_PARTS = 5
MIN_CASES = 2 * _PARTS  # For a lone set.
_SCALES = [round(0.3 + 0.05 * step, 2) for step in range(35)]
_OFFSETS = [round(-4 + 0.1 * step, 1) for step in range(81)]
# A few dozen incidents cannot pin the numbers down, so they are pulled towards leaving the scores as they are.
_SCALE_SPREAD, _OFFSET_SPREAD = 0.25, 0.5


class Fold(BaseModel, frozen=True):
    left_out: str
    calibration: Calibration
    scores: Scores


class Fit(BaseModel, frozen=True):
    calibration: Calibration  # The mean of the folds.
    folds: list[Fold]
    held_out: Scores  # Each case under the numbers that were fitted without its set.
    reliability: list[Band]


def fit_leaving_sets_out(cases: Sequence[ScoredReport], threshold: float) -> Fit:
    """A lone set is cut into parts, and each part is left out in turn."""
    names = [case.label.set_name for case in cases]
    if len(set(names)) == 1:  # In runs, since neighbours in time are often one fault that came back.
        names = [f"part {1 + index * _PARTS // len(cases)}" for index in range(len(cases))]
    folds, held_out, parts = [], [], list(zip(names, cases, strict=True))
    for name in dict.fromkeys(names):
        calibration = fit([case for part, case in parts if part != name])
        rescored = [rescore(case, calibration, threshold) for part, case in parts if part == name]
        folds.append(Fold(left_out=name, calibration=calibration, scores=Scores.of(rescored)))
        held_out += rescored
    mean = Calibration(
        scale=round(statistics.fmean(fold.calibration.scale for fold in folds), 2),
        offset=round(statistics.fmean(fold.calibration.offset for fold in folds), 2),
    )
    return Fit(calibration=mean, folds=folds, held_out=Scores.of(held_out), reliability=reliability(held_out))


def fit(cases: Sequence[ScoredReport]) -> Calibration:
    """The likeliest numbers, given which cause was right in each case, or that none was."""
    outcomes = [_outcome(case) for case in cases]

    def loss(calibration: Calibration) -> float:
        total = ((calibration.scale - 1) / _SCALE_SPREAD) ** 2 / 2 + (calibration.offset / _OFFSET_SPREAD) ** 2 / 2
        for scores, right in outcomes:
            chances = calibration.confidences(scores)
            total -= math.log(1 - sum(chances) if right is None else chances[right] + 1e-9)
        return total

    return min((Calibration(scale=scale, offset=offset) for scale, offset in product(_SCALES, _OFFSETS)), key=loss)


def rescore(case: ScoredReport, calibration: Calibration, threshold: float) -> ScoredReport:
    chances = {
        group: iter(calibration.confidences([cause.score for cause in case.causes if cause.group == group]))
        for group in {cause.group for cause in case.causes}
    }
    causes = [cause.model_copy(update={"confidence": next(chances[cause.group])}) for cause in case.causes]
    return replace(case, causes=causes, claims=sum(cause.confidence >= threshold for cause in causes))


def _outcome(case: ScoredReport) -> tuple[list[float], int | None]:
    """The scores of the group that holds the right cause, or else of the first, and where the right one is in it."""
    if not case.causes:
        return [], None
    right = case.causes[case.rank - 1] if case.rank else None
    rivals = [cause for cause in case.causes if cause.group == (right or case.causes[0]).group]
    return [cause.score for cause in rivals], rivals.index(right) if right else None
