"""Findings are data: their sentences decide nothing."""

import hashlib
from contextlib import contextmanager

import pytest

from investigator.analysis.gather.recording import Recording
from investigator.domain.finding import Finding
from investigator.domain.settings import Settings
from investigator.engine.api import index_recording
from tests.analysis.reason.findings import NODE, found
from tests.lab.record import RECORDINGS
from tests.support.shop import Shop, during


@contextmanager
def reworded():
    """Every summary becomes a hash of itself, which keeps no word and no order."""
    create, copy = Finding.__init__, Finding.model_copy

    def scrambled(fields):
        return fields | {name: hashlib.sha1(fields[name].encode()).hexdigest() for name in {"summary"} & set(fields)}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Finding, "__init__", lambda self, **fields: create(self, **scrambled(fields)))
        patch.setattr(Finding, "model_copy", lambda self, update: copy(self, update=scrambled(update)))
        yield


def investigated(folder, own_playbooks=False):
    settings = Settings(replay_own_playbooks=own_playbooks)
    return index_recording(folder.name, Recording.open(folder, settings.masker), settings)


def conclusions(report):
    return (
        report.verdict,
        [cause.model_dump(exclude={"summary"}) for cause in report.causes],
        [hypothesis.model_dump(exclude={"reason"}) for hypothesis in report.hypotheses],
        report.actions,
    )


def assert_rewording_changes_nothing(folder):
    report, index = investigated(folder)
    with reworded():
        new_report, new_index = investigated(folder)
    assert {finding.summary for finding in index.findings}.isdisjoint(finding.summary for finding in new_index.findings)
    assert conclusions(new_report) == conclusions(report)
    bookmarks = list(map(index.position_of, index.findings))
    assert list(map(new_index.position_of, new_index.findings)) == bookmarks
    assert [index.finding_at(at).summary for at in bookmarks] == [finding.summary for finding in index.findings]
    return report


@pytest.mark.parametrize("name", ["bad-setting", "forbidden", "leak", "lock", "paused-node", "pool", "rate-limit"])
def test_rewording_changes_no_diagnosis_and_no_bookmark(name):
    assert assert_rewording_changes_nothing(RECORDINGS / name).causes


def test_an_errors_own_words_still_name_the_cause(tmp_path):
    shop = Shop([during("billing", 0.6, error="OOM command not allowed")], signals=("traces",))
    assert assert_rewording_changes_nothing(shop.write(tmp_path)).causes[0].details == ["billing's cache is full"]


@pytest.mark.parametrize("name", ["bad-setting", "pool"])
def test_saved_playbooks_that_match_sentences_find_the_same(name):
    saved, shipped = (investigated(RECORDINGS / name, own)[0].causes[0] for own in (True, False))
    assert saved.details and (saved.kind, saved.details) == (shipped.kind, shipped.details)


def test_two_file_systems_of_one_node_are_two_findings():
    root, data = (found(NODE, "volume", facts={"object": mount}) for mount in ("/", "/data"))
    assert root.key != data.key
