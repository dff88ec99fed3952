import json
import math
import random
from dataclasses import replace
from datetime import timedelta

import pytest

from connectors.core.telemetry.identity import Identity
from investigator import InputError, investigate
from investigator.analysis.evaluate.calibration import fit
from investigator.analysis.evaluate.labels import Label, read_labels
from investigator.analysis.evaluate.scores import ScoredReport, Scores, reliability
from investigator.domain.odds import Calibration
from investigator.domain.report import Cause
from investigator.engine.api import has_abnormal_finding
from tests.support.service import run_cli
from tests.support.shop import Shop, during


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    root = tmp_path_factory.mktemp("sets")
    Shop([during("billing", error="KeyError")]).write(root / "first" / "right")
    Shop([during("orders", network_seconds=0.4)], signals=("traces",)).write(root / "first" / "mislabelled")
    Shop(signals=("metrics",)).write(root / "second" / "calm")
    (root / "first" / "labels.csv").write_text("recording,service,kind\nright,billing,code\nmislabelled,stock,cpu\n")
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
    }
    assert [fold["left_out"] for fold in figures["fit"]["folds"]] == ["first", "second"]
    assert "mislabelled: expected stock (cpu), found orders (network" in result.stderr
    assert result.stderr.endswith("; stock has no abnormal finding\n")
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
    exact = replace(case(True), abnormal=frozenset({Identity("a", "shop")}))
    noisy = Scores.of([replace(exact, abnormal=frozenset(map(Identity, "abcd")))])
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
        ("recording,service\n", "it has no labels"),
    ],
)
def test_broken_labels_are_explained(text, message, tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path)


def case(right, confidence=0.5, score=0):
    cause = Cause(
        service="a", kind="cpu", confidence=confidence, kind_confidence=1, score=score, group=1, summary="", evidence=[]
    )
    return ScoredReport(Label("set", None, "a" if right else "b", ""), [cause], confidence >= 0.7)


def test_brier_and_reliability_by_hand():
    cases = [case(True, 0.8), case(False, 0.8), case(True, 0.2)]
    assert Scores.of(cases).brier == round((0.04 + 0.64 + 0.64) / 3, 3)
    assert [(band.low, band.cases, band.share_right) for band in reliability(cases)] == [(0.1, 1, 1), (0.7, 2, 0.5)]


def test_the_fit_recovers_the_numbers_that_made_the_data():
    draw, true = random.Random(1), Calibration(scale=0.6, offset=-1)
    scores = [draw.uniform(-4, 8) for _ in range(300)]
    found = fit([case(draw.random() < true.confidences([score])[0], score=score) for score in scores])
    assert math.isclose(found.scale, 0.6, abs_tol=0.15)
    assert math.isclose(found.offset, -1, abs_tol=0.4)
