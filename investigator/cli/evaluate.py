"""`investigator evaluate`."""

import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from connectors.core.config.documents import parse_json, validate
from connectors.core.errors import InputError
from connectors.core.text import decode_text
from investigator.analysis.evaluate.evaluation import Evaluation
from investigator.analysis.evaluate.labels import Label, read_labels
from investigator.analysis.evaluate.scores import ScoredReport, Scores, by_set, by_visibility, reliability
from investigator.analysis.evaluate.sources import MIN_CASES, source_names
from investigator.cli.batch import investigate_each
from investigator.cli.evaluate_tables import print_evaluation
from investigator.cli.output import counting, print_error
from investigator.domain import wording
from investigator.domain.settings import Settings


class FitOptions(NamedTuple):
    same_source: Sequence[Sequence[str]]  # The names of the sets, for each source that has several.
    max_wrong: float


def evaluate_sets(
    folders: Sequence[Path],
    settings: Settings,
    *,
    as_json: bool,
    misses: bool,
    fit: FitOptions | None,
    without: Sequence[str],
    baseline: Path | None,
) -> int:
    """Returns the exit status: 1 for a failure against the baseline, and 2 if a recording could not be read."""
    sets = [read_labels(folder) for folder in folders]
    names, labels = [own[0].set_name for own in sets], [label for own in sets for label in own]
    if len(set(names)) < len(names):
        raise InputError("two sets have the same folder name, so their figures could not be told apart")
    source_of = source_names(names, fit.same_source if fit else ())
    if fit and len(set(source_of.values())) == 1 and len(labels) < MIN_CASES:
        raise InputError(f"--fit tests on cases that it left out, so it needs two sources, or {MIN_CASES} labels")
    before = _read_baseline(baseline, names) if baseline else None

    started = time.perf_counter()
    cases = _run(labels, settings, without)
    seconds = round(time.perf_counter() - started, 1)
    fitted, held_out = None, list[ScoredReport]()
    if fit:
        # NumPy must not be loaded before the workers' threads are limited.
        from investigator.analysis.evaluate.cross_validation import fit_leaving_sources_out

        fitted, held_out = fit_leaving_sources_out(cases, source_of, fit.max_wrong)
    evaluation = Evaluation(
        sets=by_set(cases),
        by_visibility=by_visibility(cases),
        total=Scores.of(cases),
        reliability=reliability(cases),
        seconds=seconds,
        fit=fitted,
    )
    if as_json:
        print(evaluation.model_dump_json(indent=2, exclude_none=True))
    else:
        print_evaluation(evaluation)
    if misses:
        for case in cases:
            _print_miss(case, list(_flaws(case)))
        for case in held_out:
            _print_miss(case, ["wrong claim with its source left out"] if case.is_wrong_claim else [])
    failures = list(evaluation.failures_against(before)) if before else []
    for failure in failures:
        print_error(failure)
    return 2 if evaluation.total.unreadable else 1 if failures else 0


def _run(labels: Sequence[Label], settings: Settings, without: Sequence[str]) -> list[ScoredReport]:
    cases = []
    results = investigate_each([str(label.recording) for label in labels], settings, without=without, with_details=True)
    for number, label in enumerate(labels, 1):
        with counting(number, len(labels)):
            result, seconds, details = next(results)
        if isinstance(result, InputError):
            print_error(result)
            cases.append(ScoredReport(label, seconds=seconds, error=str(result)))
        else:
            assert details is not None, "they were asked for"
            cases.append(ScoredReport.of(label, result, details, seconds))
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


def _flaws(case: ScoredReport) -> Iterator[str]:
    service = case.label.service
    if case.error:
        yield "unreadable"
        return
    if case.is_wrong_claim:
        yield "wrong claim"
    elif service and case.rank != 1:
        yield "all-clear on a fault" if case.is_all_clear else "not first"
    if service and case.blames_the_rule:
        yield "the alert's rule is blamed for a fault"
    if case.rank != 1 and case.latency_rule_is_right:
        yield "the latency rule is right"
    if case.wrong_rollbacks:
        yield f"wrong rollback of {wording.listed(case.wrong_rollbacks)}"
    if case.label.rollback and not case.has_right_rollback:
        yield f"no rollback of {service}"
    if service and not case.seen:
        yield f"{service} has no abnormal finding"


def _print_miss(case: ScoredReport, flaws: Sequence[str]) -> None:
    if flaws:
        label = case.label
        found = ", ".join(f"{cause.service} ({cause.kind}, {cause.confidence:.2f})" for cause in case.causes[:3])
        expected = " ".join(filter(None, (label.service or "healthy", label.kind and f"({label.kind})")))
        line = f"{label.recording}: expected {expected}, found {found or 'nothing'}; {'; '.join(flaws)}"
        print(wording.printable(line), file=sys.stderr)
