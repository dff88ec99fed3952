"""`investigator evaluate`."""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel
from rich.box import SIMPLE_HEAD
from rich.table import Column, Table

from connectors.core.config.documents import parse_json, validate
from connectors.core.errors import InputError
from connectors.core.text import decode_text
from investigator.analysis.evaluate.calibration import MIN_CASES, Fit, fit_leaving_sets_out
from investigator.analysis.evaluate.labels import Label, read_labels
from investigator.analysis.evaluate.scores import Band, ScoredReport, Scores, reliability
from investigator.cli.batch import investigate_each
from investigator.cli.output import console, counting, print_error
from investigator.domain import wording
from investigator.domain.settings import Settings
from investigator.render.terminal import plain


class Evaluation(BaseModel, frozen=True):
    sets: dict[str, Scores]
    total: Scores
    reliability: list[Band]
    seconds: float
    fit: Fit | None = None


def evaluate_sets(
    folders: Sequence[Path],
    settings: Settings,
    *,
    as_json: bool,
    misses: bool,
    fit: bool,
    without: Sequence[str],
    baseline: Path | None,
) -> int:
    """Returns the exit status: 1 for a drop from the baseline, and 2 if a recording could not be read."""
    sets = [read_labels(folder) for folder in folders]
    names = [labels[0].set_name for labels in sets]
    if len(set(names)) < len(names):
        raise InputError("two sets have the same folder name, so their figures could not be told apart")
    if fit and len(sets) == 1 and len(sets[0]) < MIN_CASES:
        raise InputError(f"--fit tests on cases that it left out, so it needs two sets or more, or {MIN_CASES} labels")
    before = _read_baseline(baseline, names) if baseline else None

    started = time.perf_counter()
    cases = _run([label for labels in sets for label in labels], settings, without)
    seconds = round(time.perf_counter() - started, 1)
    evaluation = Evaluation(
        sets={name: Scores.of([case for case in cases if case.label.set_name == name]) for name in names},
        total=Scores.of(cases),
        reliability=reliability(cases),
        seconds=seconds,
        fit=fit_leaving_sets_out(cases, settings.investigation.confidence_threshold) if fit else None,
    )
    if as_json:
        print(evaluation.model_dump_json(indent=2, exclude_none=True))
    else:
        _print(evaluation)
    if misses:
        for case in cases:
            if case.is_miss:
                print(_miss(case), file=sys.stderr)
    drops = [
        f"{name}: {drop}" for name in names if before for drop in evaluation.sets[name].drops_from(before.sets[name])
    ]
    for drop in drops:
        print_error(drop)
    return 2 if evaluation.total.unreadable else 1 if drops else 0


def _run(labels: Sequence[Label], settings: Settings, without: Sequence[str]) -> list[ScoredReport]:
    cases = []
    results = investigate_each([str(label.recording) for label in labels], settings, without=without)
    for number, label in enumerate(labels, 1):
        with counting(number, len(labels)):
            result, seconds, abnormal = next(results)
        if isinstance(result, InputError):
            print_error(result)
            cases.append(ScoredReport(label, [], 0, seconds, str(result)))
        else:
            claims = sum(cause.confidence >= settings.investigation.confidence_threshold for cause in result.causes)
            cases.append(ScoredReport(label, result.causes, claims, seconds, abnormal=abnormal))
    return cases


def _read_baseline(file: Path, names: Sequence[str]) -> Evaluation:
    try:
        text = decode_text(file.read_bytes(), file)
    except OSError as error:
        raise InputError.at(file, None, f"{error.strerror}; write one with `investigator evaluate --json`") from None
    baseline = validate(Evaluation, parse_json(text, file), text, file)
    if missing := [name for name in names if name not in baseline.sets]:
        raise InputError.at(file, None, f"it has no figures for the set {missing[0]}")
    return baseline


def _miss(case: ScoredReport) -> str:
    label = case.label
    found = ", ".join(f"{cause.service} ({cause.kind}, {cause.confidence:.2f})" for cause in case.causes[:3])
    expected = " ".join(filter(None, (label.service or "healthy", label.kind and f"({label.kind})")))
    unseen = f"; {label.service} has no abnormal finding" if label.service and not (case.seen or case.error) else ""
    return wording.printable(f"{label.recording}: expected {expected}, found {found or 'nothing'}{unseen}")


def _print(evaluation: Evaluation) -> None:
    screen = console(140)
    rows = list(evaluation.sets.items())
    screen.print(_scores_table([*rows, ("all", evaluation.total)] if len(rows) > 1 else rows))
    screen.print(_reliability_table(evaluation.reliability))
    if further := evaluation.total.further_claims:
        screen.print(f"Also claimed: {wording.counted(further, 'second fault')}, which no label can confirm.")
    screen.print(f"Took {evaluation.seconds} s in all.")
    if fit := evaluation.fit:
        screen.print("\nWith each of these left out of the fit in turn:")
        folds = [(f"{f.left_out} ({f.calibration.scale}, {f.calibration.offset})", f.scores) for f in fit.folds]
        screen.print(_scores_table([*folds, ("all", fit.held_out)]), _reliability_table(fit.reliability))
        if fit.held_out.brier >= evaluation.total.brier:
            screen.print("On these cases, the fit is no better than the calibration that they were scored with.")
        screen.print("To use the mean of these fits, put this in your settings:\n")
        print(f"investigation:\n  calibration: {{scale: {fit.calibration.scale}, offset: {fit.calibration.offset}}}")


def _scores_table(rows: Sequence[tuple[str, Scores]]) -> Table:
    ranking = ("Top 1", "Top 3", "Kind", "Claimed", "Wrong claims", "False alarms")
    table = _table("Set", *ranking, "Cause seen", "Others seen", "Seen if healthy", "Brier", "Median time")
    for name, scores in rows:
        shares = (
            (scores.top1, scores.faults),
            (scores.top3, scores.faults),
            (scores.kind_right, scores.kind_labelled),
            (scores.claimed, scores.faults),
            (scores.claimed_wrong, scores.claimed),
            (scores.false_alarms, scores.healthy),
            (scores.seen, scores.faults),
        )
        counts = (f"{part}/{whole}" if whole else "-" for part, whole in shares)
        means = ("-" if mean is None else f"{mean:.1f}" for mean in (scores.others_seen, scores.healthy_seen))
        table.add_row(plain(name), *counts, *means, f"{scores.brier:.3f}", f"{scores.median_seconds:.2f} s")
    return table


def _reliability_table(bands: Sequence[Band]) -> Table:
    table = _table("Confidence", "Cases", "Mean confidence", "Right")
    for band in bands:
        table.add_row(
            f"{band.low:.0%} to {band.high:.0%}",
            str(band.cases),
            f"{band.mean_confidence:.0%}",
            f"{band.share_right:.0%}",
        )
    return table


def _table(first: str, *others: str) -> Table:
    figures = (Column(name, justify="right") for name in others)
    return Table(Column(first, overflow="fold"), *figures, box=SIMPLE_HEAD, pad_edge=False)
