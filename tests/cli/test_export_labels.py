"""Feedback as a labelled set, and the calibration fitted on it."""

import csv
import json

import pytest

from tests.infra.db.fixtures import database
from tests.support.harness import ServiceHarness
from tests.support.service import run_cli
from tests.support.shop import Shop, during

__all__ = ["database"]


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/investigator.db"


def labels(file):
    return {row["recording"]: (row["service"], row["kind"]) for row in csv.DictReader(file.read_text().splitlines())}


def test_reviewed_incidents_become_a_set_on_which_the_calibration_is_refitted(
    database, database_url, calm_shop, tmp_path
):
    harness, folder = ServiceHarness(database), tmp_path / "ours"
    broken = Shop([during("billing", error="KeyError")], signals=("traces",)).write(tmp_path / "broken")
    expected = {}
    for recording, rating, fields, label in [
        (broken, "partly", {}, ("billing", "")),
        *[(broken, "right", {}, ("billing", "code"))] * 3,
        *[(broken, "wrong", {"service": "shop/stock", "kind": "cpu"}, ("stock", "cpu"))] * 4,
        (broken, "wrong", {"false_alarm": True}, ("", "")),
        (calm_shop, "right", {}, ("", "")),
    ]:
        expected[harness.review(harness.occur(recording).id, rating, **fields).incident_id] = label
    unknown, unreviewed, hinted = (harness.occur(broken).id for _ in range(3))
    harness.review(unknown, "wrong")
    harness.again(hinted, rule_out="billing")
    harness.investigate(hinted, broken)
    harness.review(hinted, "wrong", service="orders")

    result = run_cli("export", folder, INVESTIGATOR_DATABASE_URL=database_url)
    assert labels(folder / "labels.csv") == expected | {f"{hinted}-1": ("orders", "")}
    assert f"No label for {unknown}" in result.stderr and (folder / unreviewed).is_dir()
    figures = json.loads(run_cli("evaluate", "--json", "--fit", folder).stdout)
    assert (figures["total"]["faults"], figures["total"]["top1"], len(figures["fit"]["folds"])) == (9, 4, 5)
    assert figures["fit"]["held_out"]["brier"] < figures["total"]["brier"]

    with (folder / "labels.csv").open("a") as file:
        file.write(f"{unreviewed},search\n")
    harness.review(unknown, "wrong", service="gateway")
    run_cli("export", folder, INVESTIGATOR_DATABASE_URL=database_url)
    found = labels(folder / "labels.csv")
    assert (len(found), found[unreviewed], found[unknown]) == (13, ("search", ""), ("gateway", ""))


def test_labels_that_someone_wrote_themselves_are_left_alone(database, database_url, calm_shop, tmp_path):
    harness, own = ServiceHarness(database), "recording;service;notes\nthat-night;billing;Ask the team\n"
    incident = harness.review(harness.occur(calm_shop).id).incident_id
    (tmp_path / "labels.csv").write_text(own)
    assert (
        "labels-from-feedback.csv has 1 label"
        in run_cli("export", tmp_path, INVESTIGATOR_DATABASE_URL=database_url).stderr
    )
    assert ((tmp_path / "labels.csv").read_text(), labels(tmp_path / "labels-from-feedback.csv")) == (
        own,
        {incident: ("", "")},
    )
