"""A reasoning model's thoughts count toward the limit on its reply."""

import pytest

from connectors.model import chat
from investigator import investigate
from investigator.analysis.doctor.examine import examine
from investigator.analysis.gather.conventions import shipped_conventions
from investigator.analysis.gather.recording import unpack
from investigator.domain.settings import Settings
from tests.connectors import world
from tests.engine.agents.enriching import CACHE_MISS, enriched_by, words_in
from tests.support.model import FakeModel

LARGE = 128_000


@pytest.fixture(autouse=True)
def _nothing_learnt():
    chat._learnt.clear()  # A port may come round again.


def limits(model):
    return [asked.body["max_tokens"] for asked in model.asked]


@pytest.mark.parametrize(("reasons_in", "reasoning"), [(None, 5000), (None, 797), ("field", 5000), ("tags", 5000)])
def test_it_gets_to_answer_under_default_settings_and_replays(cold_cache, tmp_path, reasons_in, reasoning):
    with FakeModel(LARGE, reasoning=reasoning, reasons_in=reasons_in, propose=CACHE_MISS) as model:
        report, recording = enriched_by(cold_cache, model)
    assert (report.model.stopped, len(words_in(report)), limits(model).count(800)) == (None, 1, 1)
    assert report.model.usage.output_tokens > reasoning * (len(model.asked) - 1)
    unpack(recording.pack(), tmp_path / "saved")
    assert investigate(tmp_path / "saved").model == report.model


def test_finding_that_out_costs_a_clear_case_no_agent_and_happens_once(broken_billing):
    with FakeModel(LARGE, reasoning=3000) as model:
        for _ in range(2):
            enriched_by(broken_billing, model)
    assert model.agents == ["propose", "propose", "challenge", "propose", "challenge"]


def test_a_small_context_gives_it_what_room_there_is(cold_cache):
    with FakeModel(8192, reasoning=2000, propose=CACHE_MISS) as model:
        report, _ = enriched_by(cold_cache, model)
    assert (report.model.stopped, len(words_in(report))) == (None, 1)


def test_its_reasoning_stays_within_the_limit_on_tokens(cold_cache):
    with FakeModel(LARGE, reasoning=10**6) as model:
        added = enriched_by(cold_cache, model, per_incident={"tokens": 9000})[0].model
    assert limits(model)[1] > 800
    assert added.usage.input_tokens + added.usage.output_tokens <= 9000
    assert "per_incident.tokens" in added.stopped


@pytest.mark.parametrize("reasons_in", [None, "tags"])
def test_one_that_never_stops_reasoning_is_said_to_be_cut_off_and_its_drafts_are_not_read(cold_cache, reasons_in):
    with FakeModel(LARGE, reasoning=10**5, reasons_in=reasons_in) as model:
        added = enriched_by(cold_cache, model)[0].model
    assert ("cut off at model.reasoning_tokens" in added.stopped, len(model.asked)) == (True, 3)


def test_a_model_that_only_rambles_gets_no_more_room(cold_cache):
    with FakeModel(LARGE, always="and so on " * 1000) as model:
        added = enriched_by(cold_cache, model)[0].model
    assert (added.stopped, limits(model)) == ("its reply was cut off at model.reply_tokens", [800, 800])


@pytest.mark.parametrize(("reasoning", "is_cut_off"), [(3000, False), (10**5, True)])
def test_doctor_tells_whether_it_gets_to_answer(reasoning, is_cut_off):
    with FakeModel(LARGE, reasoning=reasoning, always={"ready": True}) as model:
        (source,) = examine(Settings(model=model.settings()), shipped_conventions(), world.window(0, 600)).sources
    assert (source.ok, "cut off" in source.detail) == (not is_cut_off, is_cut_off)
