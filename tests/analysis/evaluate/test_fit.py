import random
from dataclasses import replace

import pytest

from connectors.core.telemetry.identity import Identity
from investigator.analysis.evaluate.calibration import fit, rescore
from investigator.analysis.evaluate.cross_validation import fit_leaving_sources_out
from investigator.analysis.evaluate.details import RunDetails, SuspectScore
from investigator.analysis.evaluate.labels import Label
from investigator.analysis.evaluate.scores import ScoredReport
from investigator.analysis.evaluate.sources import possible_sources, source_names, weights_of
from investigator.analysis.evaluate.threshold import choose_threshold, wilson_upper_bound
from investigator.domain.odds import Calibration, VisibilityOffsets
from investigator.domain.policy import Policy
from investigator.domain.report import Cause

AS_RUN = Policy(calibration=Calibration(scale=1, offset=0))


def case(service, scores, confidences=None, visibility="graph", set_name="set", services=""):
    """The suspects are a, b and so on, and the report lists the first two."""
    confidences = confidences or AS_RUN.calibration.confidences(scores)
    suspects = [
        SuspectScore(Identity(name), 1, *rest) for name, *rest in zip("abcd", scores, confidences, strict=False)
    ]
    fixed = {"kind": "cpu", "kind_confidence": 1, "group": 1, "summary": "", "evidence": []}
    causes = [Cause(service=one.identity.name, confidence=one.confidence, score=one.score, **fixed) for one in suspects]
    details = RunDetails(suspects=tuple(suspects), services=frozenset(services), visibility=visibility, policy=AS_RUN)
    return ScoredReport(Label(set_name, None, service, ""), causes[:2], 0.7, details=details)


def drawn(true, count, seed=1, **more):
    draw = random.Random(seed)
    scores = [draw.uniform(-4, 8) for _ in range(count)]
    return [case("a" if draw.random() < true.confidences([score])[0] else "z", [score], **more) for score in scores]


def confidences(scored):
    return [cause.confidence for cause in scored.causes]


def test_the_fit_recovers_the_numbers_that_made_the_data():
    found = fit(drawn(Calibration(scale=0.6, offset=-1), 300), [1] * 300).given("graph")
    assert found.scale == pytest.approx(0.6, abs=0.15)
    assert found.offset == pytest.approx(-1, abs=0.4)


def test_a_visibility_has_its_own_offset_as_far_as_its_cases_show_one():
    sure, unsure = Calibration(scale=1, offset=1), Calibration(scale=1, offset=-2)
    traced = drawn(sure, 400, visibility="traces")
    many, few = (fit(traced + drawn(unsure, count, 2), [1] * (400 + count)) for count in (400, 5))
    assert [many.given(name).offset for name in ("traces", "graph")] == pytest.approx([1, -2], abs=0.5)
    assert many.by_visibility.metrics == 0
    assert few.given("graph").offset > -0.5


def test_reports_with_no_cause_leave_the_scores_as_they_are():
    cases = [ScoredReport(Label("set", None, "", ""), [])]
    assert fit(cases, [1]) == AS_RUN.calibration
    assert rescore(cases, Calibration()) == cases


def test_rescoring_counts_the_suspects_that_the_report_leaves_out():
    scores, other = [3, 1, 0.5, 0.5], Calibration(scale=0.7, offset=1, by_visibility=VisibilityOffsets(graph=-2))
    (rescored,) = rescore([case("a", scores)], other)
    assert confidences(rescored) == pytest.approx(other.given("graph").confidences(scores)[:2], abs=0.001)


def test_rescoring_keeps_what_a_doubt_took_and_who_got_it():
    first, second = AS_RUN.calibration.confidences([4, -6])
    doubted = case("a", [4, -6], [first / 2, second + first / 4])
    assert confidences(rescore([doubted], AS_RUN.calibration)[0]) == pytest.approx(confidences(doubted), abs=0.001)
    flatter = Calibration(scale=0.5, offset=0)
    first, second = flatter.confidences([4, -6])
    assert confidences(rescore([doubted], flatter)[0]) == pytest.approx([first / 2, second + first / 4], abs=0.001)


@pytest.mark.parametrize(("hits", "trials"), [(0, 52), (3, 140), (10, 20)])
def test_the_bound_is_where_the_score_test_just_rejects(hits, trials):
    bound = wilson_upper_bound(hits, trials)
    assert (bound - hits / trials) / (bound * (1 - bound) / trials) ** 0.5 == pytest.approx(1.645, abs=0.001)


@pytest.mark.parametrize(
    ("right", "wrong", "expected"),
    [
        (52, [], (0.7, True)),
        (51, [], (0.7, False)),
        (60, [("z", 0.6)], (0.7, True)),
        (60, [("z", 0.8)], (0.81, True)),
        (60, [("", 0.8)], (0.81, True)),
        (200, [("z", 0.8)], (0.7, True)),
        (60, [("z", 0.75), ("z", 0.95)], (0.76, False)),
        (0, [], (0.7, False)),
    ],
)
def test_the_threshold_is_the_lowest_that_bounds_wrong_claims(right, wrong, expected):
    cases = [case(service, [0], [confidence]) for service, confidence in [("a", 0.9)] * right + wrong]
    threshold = choose_threshold(cases, [1] * len(cases), 0.05)
    assert (threshold.value, threshold.is_within_limit) == expected


def test_a_sources_labels_change_nothing_that_it_is_scored_with():
    sets = ("one", "two", "three")
    cases = [one for seed, name in enumerate(sets) for one in drawn(AS_RUN.calibration, 60, seed, set_name=name)]
    spoilt = [replace(one, label=replace(one.label, service="z")) for one in cases[:120]] + cases[120:]
    source_of = source_names(sets, [["one", "two"]])
    (before, _), (after, held_out) = (fit_leaving_sources_out(own, source_of, 0.1) for own in (cases, spoilt))
    assert [fold.left_out for fold in after.folds] == ["one+two", "three"]
    assert (after.folds[0].calibration, after.folds[0].threshold) == (
        before.folds[0].calibration,
        before.folds[0].threshold,
    )
    assert after.folds[1].calibration.given("graph").offset < before.folds[1].calibration.given("graph").offset - 2
    assert {one.threshold for one in held_out[:120]} == {after.folds[0].threshold.value}


def test_a_false_alarm_is_left_out_with_every_source_that_it_may_be_from():
    cases = [
        case("a", [1], set_name="shop", services="abcd"),
        case("z", [1], set_name="fork", services="abce"),
        case("a", [1], set_name="bank", services="axyz"),
        *(case("", [1], set_name="calm", services=names) for names in ("abc", "xyz", "apq")),
    ]
    source_of = source_names(["shop", "fork", "bank", "calm"], [])
    assert possible_sources(cases, source_of)[3:] == [["shop", "fork"], ["bank"], ["calm"]]
    result, held_out = fit_leaving_sources_out(cases, source_of, 0.05)
    kinder, harsher = (rescore(cases[3:4], fold.calibration)[0].confidence for fold in result.folds[:2])
    assert held_out[3].confidence == harsher > kinder
    assert sum(fold.scores.healthy for fold in result.folds) == result.held_out.healthy == 3


def test_a_large_source_counts_as_one_of_the_mean_size():
    assert weights_of(["large"] * 6 + ["small"] * 2) == pytest.approx([4 / 6] * 6 + [1] * 2)
