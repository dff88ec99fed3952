"""Fitting the numbers that turn scores into probabilities, and scoring reports again with others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from connectors.core.grouping import group_by
from connectors.core.telemetry.identity import Identity
from investigator.analysis.evaluate.scores import ScoredReport
from investigator.domain.odds import MAX_CONFIDENCE, Calibration, VisibilityOffsets
from investigator.domain.visibility import VISIBILITIES

_Floats = NDArray[np.float64]

# The numbers are the scale, the common offset, and each visibility's offset. A few dozen incidents cannot pin them
# down, so a normal prior pulls them towards leaving the scores as they are, and the visibilities towards each other.
_PRIOR_MEAN = np.array([1.0, 0, *(0 for _ in VISIBILITIES)])
_PRIOR_SPREAD = np.array([0.25, 0.5, *(0.5 for _ in VISIBILITIES)])
_LEAST_SCALE = 0.05
_MAX_STEPS = 50
_TINY = 1e-6


class _Confidences:
    """The confidence of every suspect in many cases, as a function of the calibration's numbers.

    Doubts and caps move confidence after the calibration. So each suspect keeps the share that it kept in its report,
    and what is taken goes to the same heirs. Under the report's own calibration, that gives the report's figures.
    """

    def __init__(self, cases: Sequence[ScoredReport]) -> None:
        self.rows: list[dict[Identity, int]] = []  # For each case.
        features: list[list[float]] = []
        calibrated: list[float] = []
        reported: list[float] = []
        starts = []
        for case in cases:
            details = case.details
            self.rows.append({})
            if not (case.causes and details.visibility):
                continue
            seen = [details.visibility == visibility for visibility in VISIBILITIES]
            calibration = details.policy.calibration.given(details.visibility)
            for rivals in group_by(details.suspects, lambda suspect: suspect.group).values():
                starts.append(len(features))  # A group's first row is "none of these".
                self.rows[-1] |= {rival.identity: row for row, rival in enumerate(rivals, len(features) + 1)}
                features += [[0] * len(_PRIOR_MEAN), *([rival.score, 1, *seen] for rival in rivals)]
                calibrated += _with_the_rest(calibration.confidences([rival.score for rival in rivals]))
                reported += _with_the_rest([rival.confidence for rival in rivals])
        self._features = np.array(features, dtype=np.float64).reshape(-1, len(_PRIOR_MEAN))
        self._starts = np.array(starts, dtype=np.int64)
        self._group = np.repeat(np.arange(len(starts)), np.diff([*starts, len(features)]).astype(np.int64))
        moved = np.subtract(reported, calibrated)
        self._lost = _ratio(np.maximum(-moved, 0), np.array(calibrated))
        self._inherited = _ratio(np.maximum(moved, 0), self._group_sum(np.maximum(moved, 0)))

    def under(self, numbers: _Floats) -> _Floats:
        log_odds = self._features @ numbers
        odds = np.exp(log_odds - np.maximum.reduceat(log_odds, self._starts)[self._group])
        chances: _Floats = MAX_CONFIDENCE * odds / self._group_sum(odds)
        chances[self._starts] += 1 - MAX_CONFIDENCE
        taken = chances * self._lost
        return chances - taken + self._inherited * self._group_sum(taken)

    def _group_sum(self, values: _Floats) -> _Floats:
        return np.asarray(np.add.reduceat(values, self._starts)[self._group])


def fit(cases: Sequence[ScoredReport], weights: Sequence[float]) -> Calibration:
    """The likeliest numbers, given whether each report's first cause was right. It uses Fisher scoring."""
    confidences = _Confidences(cases)
    outcomes = [
        (rows[case.causes[0].identity], case.rank == 1, weight)
        for case, rows, weight in zip(cases, confidences.rows, weights, strict=True)
        if case.causes and case.causes[0].identity in rows
    ]
    if not outcomes:
        return _calibration(_PRIOR_MEAN)
    first, is_right, weight = map(np.array, zip(*outcomes, strict=True))

    def chances(numbers: _Floats) -> _Floats:
        return np.asarray(confidences.under(numbers)[first].clip(_TINY, 1 - _TINY))

    def loss(numbers: _Floats) -> float:
        chance, from_prior = chances(numbers), (numbers - _PRIOR_MEAN) / _PRIOR_SPREAD
        return float(from_prior @ from_prior / 2 - weight @ np.log(np.where(is_right, chance, 1 - chance)))

    numbers = _PRIOR_MEAN
    for _ in range(_MAX_STEPS):
        chance = chances(numbers)
        slopes = np.array([chances(numbers + nudge) - chance for nudge in _TINY * np.eye(len(numbers))]) / _TINY
        weighted = slopes * weight / (chance * (1 - chance))
        gradient = weighted @ (chance - is_right) + (numbers - _PRIOR_MEAN) / _PRIOR_SPREAD**2
        step = np.linalg.solve(weighted @ slopes.T + np.diag(_PRIOR_SPREAD**-2), gradient)
        before = loss(numbers)
        shorter = (numbers - step / 2**halvings for halvings in range(_MAX_STEPS // 2))
        better = next((tried for tried in shorter if tried[0] >= _LEAST_SCALE and loss(tried) < before - _TINY), None)
        if better is None:
            break
        numbers = better
    return _calibration(numbers)


def rescore(cases: Sequence[ScoredReport], calibration: Calibration) -> list[ScoredReport]:
    """With other confidences. The order of the causes stays, and so do the claims."""
    confidences = _Confidences(cases)
    offsets = (getattr(calibration.by_visibility, visibility) for visibility in VISIBILITIES)
    chances = confidences.under(np.array([calibration.scale, calibration.offset, *offsets])).round(3).tolist()
    return [
        replace(
            case,
            causes=[
                cause.model_copy(update={"confidence": chances[rows[cause.identity]]} if cause.identity in rows else {})
                for cause in case.causes
            ],
        )
        for case, rows in zip(cases, confidences.rows, strict=True)
    ]


def _calibration(numbers: _Floats) -> Calibration:
    scale, offset, *offsets = (numbers.round(2) + 0).tolist()  # Adding 0 turns -0.0 into 0.0.
    by_visibility = VisibilityOffsets(**dict(zip(VISIBILITIES, offsets, strict=True)))
    return Calibration(scale=scale, offset=offset, by_visibility=by_visibility)


def _with_the_rest(chances: Sequence[float]) -> list[float]:
    return [max(0, 1 - sum(chances)), *chances]


def _ratio(parts: _Floats, wholes: _Floats) -> _Floats:
    return np.asarray(np.divide(parts, wholes, out=np.zeros(len(parts)), where=wholes > 0))
