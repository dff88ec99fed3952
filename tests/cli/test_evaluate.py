import json
from dataclasses import replace
from datetime import timedelta

import pytest

from connectors.core.telemetry.identity import Identity
from investigator import InputError, investigate
from investigator.analysis.evaluate.details import RunDetails
from investigator.analysis.evaluate.evaluation import Evaluation
from investigator.analysis.evaluate.labels import Label, read_labels
from investigator.analysis.evaluate.scores import ScoredReport, Scores, reliability
from investigator.domain.report import Cause
from investigator.domain.settings import load_settings
from investigator.engine.api import has_abnormal_finding
from tests.support.service import run_cli
from tests.support.shop import Shop, at, during


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    root = tmp_path_factory.mktemp("sets")
    Shop([during("billing", error="KeyError")]).write(root / "first" / "right")
    Shop([during("orders", network_seconds=0.4)], signals=("traces",)).write(root / "first" / "mislabelled")
    Shop(signals=("metrics",)).write(root / "second" / "calm")
    (root / "first" / "labels.csv").write_text(
        "recording,service,kind,rollback\nright,billing,code,\nmislabelled,stock,cpu,yes\n"
    )
    (root / "second" / "labels.csv").write_text("recording,service\ncalm,\n")
    return root / "first", root / "second"


def test_the_figures_the_misses_and_the_fit(sets):
    result = run_cli("evaluate", "--json", "--misses", "--fit", *sets)
    figures = json.loads(result.stdout)
    counts = {name: value for name, value in figures["total"].items() if name not in ("brier", "median_seconds")}
    assert counts == {
        "faults": 2,
        "top1": 1,
        "top3": 1,
        "kind_labelled": 1,
        "kind_right": 1,
        "claimed": 2,
        "claimed_wrong": 1,
        "further_claims": 0,
        "healthy": 1,
        "false_alarms": 0,
        "unreadable": 0,
        "seen": 1,
        "others_seen": 2,
        "healthy_seen": 0,
        "latency_rule": 0,
        "all_clears": 0,
        "wrong_rollbacks": 0,
        "rollbacks_needed": 1,
        "right_rollbacks": 0,
    }
    assert {name: (own["faults"], own["healthy"]) for name, own in figures["by_visibility"].items()} == {
        "traces": (2, 0),
        "metrics": (0, 1),
    }
    assert [fold["left_out"] for fold in figures["fit"]["folds"]] == ["first", "second"]
    assert "mislabelled: expected stock (cpu), found orders (network" in result.stderr
    assert "; wrong claim; no rollback of stock; stock has no abnormal finding\n" in result.stderr
    assert result.returncode == 0


def test_a_drop_from_the_baseline_fails(sets, tmp_path):
    baseline = tmp_path / "baseline.json"
    baseline.write_text(run_cli("evaluate", "--json", sets[0]).stdout)
    same = run_cli("evaluate", "--baseline", baseline, sets[0])
    assert (same.returncode, same.stdout.split()[:3]) == (0, ["Set", "Top", "1"])
    blind = run_cli(
        "evaluate", "--baseline", baseline, "--without=traces", "--without=logs", "--without=metrics", sets[0]
    )
    assert blind.returncode == 1
    assert "first: top1 fell from 1 to 0" in blind.stderr
    assert "first: seen fell from 1 to 0" in blind.stderr


def test_flagging_everything_is_a_drop_unless_the_baseline_is_too_old_to_say():
    exact = replace(case(True), details=RunDetails(frozenset({Identity("a", "shop")})))
    noisy = Scores.of([replace(exact, details=RunDetails(frozenset(map(Identity, "abcd"))))])
    before = Scores.of([exact])
    assert (before.seen, noisy.seen) == (1, 1)
    assert list(noisy.drops_from(before)) == ["others_seen rose from 0.0 to 3.0"]
    older = Scores(**before.model_dump(exclude={"seen", "others_seen", "healthy_seen"}))
    assert not list(noisy.drops_from(older))


def test_only_a_measurement_is_an_abnormal_finding(tmp_path):
    recording = Shop([during("billing", error="KeyError")], signals=("metrics",)).write(tmp_path / "fault")
    assert has_abnormal_finding(recording, {"ledger", "billing"})
    assert not has_abnormal_finding(recording, {"stock"})

    calm = Shop(signals=("metrics",)).write(tmp_path / "calm")
    report = investigate(calm)
    alerting = report.subjects[0].service
    deploy = {"time": (report.fired_at - timedelta(seconds=30)).isoformat(), "service": alerting, "type": "deploy"}
    (calm / "changes.jsonl").write_text(json.dumps(deploy) + "\n")
    assert not has_abnormal_finding(calm, {alerting})


@pytest.mark.parametrize(
    "text",
    ["recording,service,kind\na,pay,cpu\n", "\ufeffMy labels\r\n\r\nRecording;Service;Kind\r\n a ; pay ;CPU\r\n;;\r\n"],
)
def test_labels_as_spreadsheets_save_them(text, tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "labels.csv").write_text(text)
    assert read_labels(tmp_path) == [Label(tmp_path.name, tmp_path / "a", "pay", "cpu")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,cause\na,pay\n", "line 1: expected a header"),
        ("recording,service\nb,pay\n", "line 2: there is no recording 'b'"),
        ("recording,service\na,pay\na,cart\n", "line 3: recording 'a' is labelled twice"),
        ("recording,service,kind\na,pay,gremlins\n", "line 2: kind 'gremlins' is not one of"),
        ("recording,service,rollback\na,pay,maybe\n", "line 2: rollback 'maybe' is not yes, no or empty"),
        ("recording,service,rollback\na,,yes\n", "line 2: rollback is yes, but there is no service"),
        ("recording,service\n", "it has no labels"),
    ],
)
def test_broken_labels_are_explained(text, message, tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path)


def case(right, confidence=0.5):
    cause = Cause(
        service="a", kind="cpu", confidence=confidence, kind_confidence=1, score=0, group=1, summary="", evidence=[]
    )
    return ScoredReport(Label("set", None, "a" if right else "b", ""), [cause], 0.7)


def test_brier_and_reliability_by_hand():
    cases = [case(True, 0.8), case(False, 0.8), case(True, 0.2)]
    assert Scores.of(cases).brier == round((0.04 + 0.64 + 0.64) / 3, 3)
    assert [(band.low, band.cases, band.share_right) for band in reliability(cases)] == [(0.1, 1, 1), (0.7, 2, 0.5)]


@pytest.mark.parametrize(
    ("service", "needed", "suggested", "wrong", "right"),
    [
        ("a", True, "a", 0, 1),
        ("a", True, "ab", 1, 1),
        ("a", True, "", 0, 0),
        ("a", None, "a", 0, 0),
        ("a", None, "b", 1, 0),
        ("a", False, "a", 1, 0),
        ("", None, "a", 1, 0),
    ],
)
def test_a_rollback_is_judged_by_the_label(service, needed, suggested, wrong, right):
    scores = Scores.of([ScoredReport(Label("set", None, service, "", needed), rollbacks=[*map(Identity, suggested)])])
    assert (scores.wrong_rollbacks, scores.right_rollbacks) == (wrong, right)


def test_all_clears_and_rollbacks_are_read_from_the_reports(tmp_path):
    Shop(signals=("metrics",)).write(tmp_path / "unmarked")
    released = Shop([fault := during("billing", error="KeyError")], signals=("traces",)).write(tmp_path / "released")
    deploy = {"time": at(fault.start - 5).isoformat(), "service": "billing", "type": "deploy", "version": "2"}
    (released / "changes.jsonl").write_text(json.dumps(deploy | {"previous_version": "1"}) + "\n")
    (tmp_path / "labels.csv").write_text("recording,service,rollback\nunmarked,stock,\nreleased,billing,No\n")
    result = run_cli("evaluate", "--json", "--misses", tmp_path)
    total = json.loads(result.stdout)["total"]
    assert (total["all_clears"], total["wrong_rollbacks"]) == (1, 1)
    assert "; all-clear on a fault" in result.stderr and "; wrong rollback of " in result.stderr


def evaluation(*cases):
    scores = Scores.of(cases)
    return Evaluation(sets={"set": scores}, total=scores, reliability=[], seconds=0)


def test_all_clears_and_rollbacks_are_gated():
    good = ScoredReport(Label("set", None, "a", "", True), rollbacks=[Identity("a")])
    bad = replace(good, is_all_clear=True, rollbacks=[Identity("b")])
    assert list(evaluation(bad).failures_against(evaluation(good))) == [
        "set: right_rollbacks fell from 1 to 0",
        "set: all_clears rose from 0 to 1",
        "set: wrong_rollbacks rose from 0 to 1",
    ]


def test_losing_to_the_latency_rule_fails_even_if_the_baseline_did_too():
    lost = evaluation(replace(case(False), details=RunDetails(latency_rule=Identity("b"))))
    drawn = evaluation(replace(case(True), details=RunDetails(latency_rule=Identity("a"))))
    assert list(lost.failures_against(lost)) == ["set: top1 is 0, which loses to the latency rule's 1"]
    assert not list(drawn.failures_against(drawn))


def test_the_first_releases_output_opens_as_a_baseline():
    counts = "faults top1 top3 kind_labelled kind_right claimed claimed_wrong further_claims healthy false_alarms"
    scores = dict.fromkeys([*counts.split(), "unreadable", "brier", "median_seconds"], 0) | {"faults": 1, "brier": 1}
    numbers = {"scale": 1, "offset": 0}
    folds = [{"left_out": "set", "calibration": numbers, "scores": scores}]
    fit = {"calibration": numbers, "folds": folds, "held_out": scores, "reliability": []}
    older = Evaluation(sets={"set": scores}, total=scores, reliability=[], seconds=1, fit=fit)
    assert not list(evaluation(case(True)).failures_against(older))


def test_the_tables_fit_a_terminal_and_the_printed_settings_load(sets, tmp_path):
    printed = run_cli("evaluate", "--fit", *sets).stdout
    assert max(map(len, printed.splitlines())) <= 120
    assert "That takes 52 claims with none wrong, and there are too few." in " ".join(printed.split())
    (tmp_path / "settings.yaml").write_text(printed[printed.index("investigation:") :])
    assert load_settings(tmp_path / "settings.yaml").investigation.calibration.by_visibility.traces < 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--same-source=first,second"], "it needs --fit"),
        (["--fit", "--same-source=first,third"], "names 'third', which is not one of the sets: first, second"),
        (["--fit", "--same-source=first,second", "--same-source=first"], "names 'first' twice"),
        (["--fit", "--same-source=first, second"], "it needs two sources, or 10 labels"),
    ],
)
def test_mistakes_in_the_sources_are_explained(sets, options, message):
    result = run_cli("evaluate", *options, *sets)
    assert result.returncode == 2 and message in result.stderr
