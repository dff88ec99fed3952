"""The figures of `investigator evaluate`, for a terminal."""

from collections.abc import Callable, Mapping, Sequence

from rich.box import SIMPLE_HEAD
from rich.cells import cell_len
from rich.table import Column, Table

from investigator.analysis.evaluate.evaluation import Evaluation, Fit
from investigator.analysis.evaluate.scores import Band, Scores
from investigator.analysis.evaluate.threshold import CONFIDENCE_LEVEL, ClaimThreshold
from investigator.cli.output import console
from investigator.domain import wording
from investigator.domain.visibility import VISIBILITIES, Visibility
from investigator.render.terminal import plain

_Columns = Mapping[str, Callable[[Scores], str]]
_LONGEST_NAME = 30  # A longer one is folded.
_VISIBLE: dict[Visibility, str] = {"traces": "with traces", "graph": "with a graph", "metrics": "metrics alone"}

_RANKING: _Columns = {
    "Top 1": lambda scores: _share(scores.top1, scores.faults),
    "Latency rule": lambda scores: _share(scores.latency_rule, scores.faults),
    "Top 3": lambda scores: _share(scores.top3, scores.faults),
    "Kind": lambda scores: _share(scores.kind_right, scores.kind_labelled),
}
_CLAIMS: _Columns = {
    "Claimed": lambda scores: _share(scores.claimed, scores.faults),
    "Wrong claims": lambda scores: _share(scores.claimed_wrong, scores.claimed),
    "False alarms": lambda scores: _share(scores.false_alarms, scores.healthy),
    "Brier": lambda scores: f"{scores.brier:.3f}",
}
_OTHERS: _Columns = {
    "All-clears": lambda scores: _share(scores.all_clears, scores.faults),
    "Wrong\nrollbacks": lambda scores: _share(scores.wrong_rollbacks, scores.faults + scores.healthy),
    "Right\nrollbacks": lambda scores: _share(scores.right_rollbacks, scores.rollbacks_needed),
    "Cause\nseen": lambda scores: _share(scores.seen, scores.faults),
    "Others\nseen": lambda scores: _mean(scores.others_seen),
    "Seen if\nhealthy": lambda scores: _mean(scores.healthy_seen),
    "Median\ntime": lambda scores: f"{scores.median_seconds:.2f} s",
}


def print_evaluation(evaluation: Evaluation) -> None:
    screen, rows = console(), _rows(evaluation.sets, evaluation.by_visibility, evaluation.total)
    screen.print(_scores_table(rows, {**_RANKING, **_CLAIMS}), _scores_table(rows, _OTHERS))
    screen.print(_reliability_table(evaluation.reliability))
    if further := evaluation.total.further_claims:
        screen.print(f"Also claimed: {wording.counted(further, 'second fault')}, which no label can confirm.")
    screen.print(f"Took {evaluation.seconds} s in all.")
    if not (fit := evaluation.fit):
        return
    assert fit.threshold is not None, "only an older baseline has none"
    screen.print("\nThe fits, with each source left out in turn:", _folds_table(fit))
    screen.print("Each recording, under the fit that left its source out:")
    screen.print(_scores_table(_rows(fit.sets, fit.by_visibility, fit.held_out), _CLAIMS))
    screen.print(_reliability_table(fit.reliability))
    if fit.held_out.brier >= evaluation.total.brier:
        screen.print("On these cases, the fit is no better than the calibration that they were scored with.")
    screen.print(_about(fit.threshold))
    screen.print("To use the fit on all the cases, put this in your settings:\n")
    numbers = fit.calibration
    offsets = ", ".join(f"{visibility}: {offset}" for visibility, offset in numbers.by_visibility)
    print(f"investigation:\n  confidence_threshold: {fit.threshold.value}")
    print(f"  calibration: {{scale: {numbers.scale}, offset: {numbers.offset}, by_visibility: {{{offsets}}}}}")


def _about(threshold: ClaimThreshold) -> str:
    limit = f"{threshold.limit * 100:g}%"
    measured = (
        f"At {threshold.value}, {threshold.wrong} of {wording.counted(threshold.claims, 'claim')} were wrong, "
        f"so at most {threshold.bound:.1%} are, with {CONFIDENCE_LEVEL:.0%} confidence."
    )
    if threshold.is_within_limit:
        return f"{measured} That is the lowest threshold within the limit of {limit}."
    if threshold.claims < threshold.claims_needed:
        why = f"That takes {threshold.claims_needed} claims with none wrong, and there are too few."
    else:
        why = "Too many claims are wrong for their number."
    return f"No threshold bounds wrong claims at {limit}. {why} {measured} No other threshold has a lower bound."


def _rows(
    sets: Mapping[str, Scores], visible: Mapping[Visibility, Scores], total: Scores
) -> list[Mapping[str, Scores]]:
    """In sections."""
    by_visibility = {_VISIBLE[visibility]: scores for visibility, scores in visible.items()}
    return [sets, by_visibility, {"all": total} if len(sets) > 1 else {}]


def _scores_table(sections: Sequence[Mapping[str, Scores]], columns: _Columns) -> Table:
    table = _table("Set", [name for section in sections for name in section], *columns)
    for section in sections:
        for name, scores in section.items():
            table.add_row(plain(name), *(cell(scores) for cell in columns.values()))
        table.add_section()
    return table


def _folds_table(fit: Fit) -> Table:
    rows = [(fold.left_out, fold.calibration, fold.threshold) for fold in fit.folds]
    rows.append(("none", fit.calibration, fit.threshold))
    figures = ("Scale", "Offset", *map(str.capitalize, VISIBILITIES), "Threshold", "Wrong", "Bound")
    table = _table("Left out", [name for name, *_ in rows], *figures)
    for name, numbers, threshold in rows:
        assert threshold is not None, "only an older baseline has none"
        fitted = (numbers.scale, numbers.offset, *(offset for _, offset in numbers.by_visibility), threshold.value)
        bound = f"{threshold.bound:.1%}" + ("" if threshold.is_within_limit else ", over the limit")
        wrong = _share(threshold.wrong, threshold.claims)
        table.add_row(plain(name), *(f"{number:.2f}" for number in fitted), wrong, bound)
    return table


def _reliability_table(bands: Sequence[Band]) -> Table:
    names = [f"{band.low:.0%} to {band.high:.0%}" for band in bands]
    table = _table("Confidence", names, "Cases", "Mean confidence", "Right")
    for name, band in zip(names, bands, strict=True):
        table.add_row(name, str(band.cases), f"{band.mean_confidence:.0%}", f"{band.share_right:.0%}")
    return table


def _table(first: str, names: Sequence[str], *others: str) -> Table:
    """In a narrow terminal, the headings wrap before the names do."""
    width = min(_LONGEST_NAME, max(map(cell_len, (first, *names))))
    figures = (Column(name, justify="right") for name in others)
    return Table(Column(first, overflow="fold", width=width), *figures, box=SIMPLE_HEAD, pad_edge=False)


def _share(part: int | None, whole: int | None) -> str:
    return f"{part}/{whole}" if whole else "-"


def _mean(mean: float | None) -> str:
    return "-" if mean is None else f"{mean:.1f}"
