"""Testing all that is fitted on the sources that the fit did not see."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from investigator.analysis.evaluate.calibration import fit, rescore
from investigator.analysis.evaluate.evaluation import Fit, Fold
from investigator.analysis.evaluate.scores import ScoredReport, Scores, by_set, by_visibility, reliability
from investigator.analysis.evaluate.sources import possible_sources, weights_of
from investigator.analysis.evaluate.threshold import ClaimThreshold, choose_threshold
from investigator.domain.odds import Calibration


def fit_leaving_sources_out(
    cases: Sequence[ScoredReport], source_of: Mapping[str, str], max_wrong: float
) -> tuple[Fit, list[ScoredReport]]:
    """Also returns each case as it was scored without its source."""
    sources = possible_sources(cases, source_of)

    def fitted_without(left_out: str | None) -> tuple[Calibration, ClaimThreshold]:
        kept = [index for index, own in enumerate(sources) if left_out not in own]
        training, weights = [cases[index] for index in kept], weights_of([sources[index][0] for index in kept])
        calibration = fit(training, weights)
        return calibration, choose_threshold(rescore(training, calibration), weights, max_wrong)

    fits = {name: fitted_without(name) for name in dict.fromkeys(name for own in sources for name in own)}
    scored: list[dict[str, ScoredReport]] = [{} for _ in cases]
    for name, (calibration, threshold) in fits.items():
        tested = [index for index, own in enumerate(sources) if name in own]
        for index, case in zip(tested, rescore([cases[index] for index in tested], calibration), strict=True):
            scored[index][name] = replace(case, threshold=threshold.value)

    # Only a false alarm has several possible sources. One of those fits never saw its own, so the worst one counts.
    worst = [max(by_fit.items(), key=lambda item: (item[1].claims, item[1].confidence)) for by_fit in scored]
    members = defaultdict(list)
    for name, case in worst:
        members[name].append(case)
    held_out = [case for _, case in worst]
    calibration, threshold = fitted_without(None)
    folds = [
        Fold(left_out=name, calibration=numbers, threshold=needed, scores=Scores.of(members[name]))
        for name, (numbers, needed) in fits.items()
    ]
    return Fit(
        calibration=calibration,
        threshold=threshold,
        folds=folds,
        held_out=Scores.of(held_out),
        sets=by_set(held_out),
        by_visibility=by_visibility(held_out),
        reliability=reliability(held_out),
    ), held_out
