"""No mask can be checked against a guess, and masks stay the same where something depends on that."""

import hashlib
import hmac
import json
import pickle
import re
import shutil
from contextlib import closing

import pytest
from typer.testing import CliRunner

from connectors.core.masking import Masker, masker
from investigator.analysis.gather.recording import Recording, unpack
from investigator.cli.main import app
from investigator.domain import settings as settings_module
from investigator.domain.settings import Settings
from investigator.engine.api import investigate_recording
from investigator.incidents.intake.webhook import parse_delivery
from investigator.infra.db.backup import back_up, restore
from investigator.infra.db.database import Database
from investigator.infra.db.masking_key import with_installation_key
from investigator.server.service import Service
from tests.incidents.intake.bodies import firing, group, resolved
from tests.incidents.intake.linker import AlertLinker
from tests.support.repos import Repo
from tests.support.service import run_cli
from tests.support.shop import ONSET, Shop, at, during

ADDRESS = "ann@example.com"
WITH_NO_KEY = f"[email#{hmac.new(b'', ADDRESS.encode(), hashlib.sha256).hexdigest()[:8]}]"
STRONG = "9f3b1c7e5a2d48f6b0e4c8a1d7f29b63"
FAULT = during("billing", error=f"no account for {ADDRESS}")


@pytest.fixture
def another_process(monkeypatch):
    """Call it to forget what a process keeps in memory."""

    def start():
        monkeypatch.setattr(masker, "_KEY_OF_THIS_PROCESS", masker._KEY_OF_THIS_PROCESS + "x")
        settings_module._masker.cache_clear()

    yield start
    settings_module._masker.cache_clear()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Shop([FAULT], signals=("traces",)).write(tmp_path_factory.mktemp("plain"))


def mask_of_service(**settings):
    service = Service(Settings(**settings))
    service.database.close()
    return pickle.loads(pickle.dumps(service.settings)).masker.text(ADDRESS)  # As a worker process gets them.


def investigated(*arguments, data_dir):
    """The report from a process of its own, without the name of its recording."""
    result = run_cli("investigate", "--json", *arguments, INVESTIGATOR_DATA_DIR=data_dir)
    assert result.returncode == 0, result.stderr
    return re.sub(r'"recording":"[^"]*"', "", result.stdout)


def masks_in(text):
    return set(re.findall(r"\[email#\w{8}\]", text))


def test_an_installation_keeps_a_key_of_its_own_through_restarts_and_backups(tmp_path, another_process):
    ours, restored = Settings(data_dir=tmp_path / "ours"), Settings(data_dir=tmp_path / "restored")
    first = mask_of_service(data_dir=ours.data_dir)
    with closing(Database(ours.database)) as old, closing(Database(restored.database)) as new:
        back_up(old, tmp_path / "backup.db")
        restore(new, tmp_path / "backup.db")
    another_process()
    assert mask_of_service(data_dir=ours.data_dir) == mask_of_service(data_dir=restored.data_dir) == first
    assert len({first, mask_of_service(data_dir=tmp_path / "theirs"), WITH_NO_KEY}) == 3


def test_a_key_in_the_settings_wins(tmp_path):
    assert mask_of_service(data_dir=tmp_path, masking_key=STRONG) == Masker(STRONG).text(ADDRESS)


def test_a_saved_recording_has_the_services_masks_and_replays_anywhere(folder, tmp_path):
    home, saved = tmp_path / "home", tmp_path / "saved"
    settings = with_installation_key(Settings(data_dir=home))
    unpack(Recording.open(folder, settings.masker).pack(), saved)
    report = investigate_recording(str(saved), settings).model_dump_json()
    assert masks_in(report) == {mask_of_service(data_dir=home)}
    assert masks_in(investigated(saved, data_dir=tmp_path / "elsewhere")) == masks_in(report)


def test_a_command_with_no_database_in_reach_still_gets_a_key(tmp_path):
    (tmp_path / "file").touch()
    assert (
        len(with_installation_key(Settings(data_dir=tmp_path / "file" / "data")).masking_key.get_secret_value()) == 64
    )


@pytest.mark.parametrize("command", [["investigate", "folder"], ["backtest"], ["postmortem", "folder"]])
def test_a_guessable_key_is_refused(command):
    result = CliRunner().invoke(app, command, env={"INVESTIGATOR_MASKING_KEY": "changeme"})
    assert (result.exit_code, "masking_key: too easy to guess" in result.output) == (2, True)


def test_plain_files_give_one_report_anywhere_with_a_key_that_no_reader_has(folder, tmp_path):
    (tmp_path / "file").touch()
    first = investigated(folder, data_dir=tmp_path / "file" / "unwritable")
    assert investigated(folder, data_dir=tmp_path / "home") == first
    assert not (tmp_path / "home").exists()
    (tmp_path / "other").mkdir()
    other = Shop([FAULT], signals=("traces",), seed=2).write(tmp_path / "other")
    assert len(masks_in(first) | masks_in(investigated(other, data_dir=tmp_path / "home")) | {WITH_NO_KEY}) == 3


def test_a_replay_masks_code_alike_each_time_and_writes_nothing(tmp_path):
    repo = Repo(tmp_path / "billing")
    good = repo.commit("Begin", {"tax.py": "RATE = 1\n"})
    bad = repo.commit(f"Use the rate from {ADDRESS}", {"tax.py": "RATE = 2\n"})
    folder = Shop([during("billing", error="KeyError")], signals=("traces",)).write(tmp_path / "shop")
    deploy = {"time": at(ONSET - 5).isoformat(), "service": "billing", "type": "deploy"}
    (folder / "changes.jsonl").write_text(json.dumps(deploy | {"version": bad, "previous_version": good}))
    (config := tmp_path / "settings.yaml").write_text(f"repositories: {{billing: {{path: {repo.root}}}}}")

    first = investigated(folder, "--config", config, data_dir=tmp_path / "home")
    assert investigated(folder, "--config", config, data_dir=tmp_path / "home") == first
    assert len(masks_in(first) - {WITH_NO_KEY}) == 1
    assert repo.git("rev-parse", "HEAD^{tree}") not in first
    assert not (tmp_path / "home").exists()


def test_the_order_of_lines_changes_no_mask(folder, tmp_path):
    turned = shutil.copytree(folder, tmp_path / "turned")
    lines = (turned / "traces.jsonl").read_text().splitlines()
    (turned / "traces.jsonl").write_text("\n".join(reversed(lines)))
    events = [set(Recording.open(path, Masker()).telemetry.traces["events"]) for path in (folder, turned)]
    assert events[0] == events[1]
    assert masks_in(str(events[0]))


@pytest.fixture
def linker(tmp_path):
    with closing(Database(Settings(data_dir=tmp_path).database)) as database:
        database.migrate()
        yield AlertLinker(database)


def test_an_alert_that_fires_across_a_change_of_key_stays_one_incident_and_resolves(linker, another_process):
    alert = firing("Bounces", "mail", to=ADDRESS)
    incident = linker.open(alert)
    another_process()
    assert linker.deliver(alert, now=1).repeats == 1
    assert linker.deliver(resolved(alert), now=5).closed == linker.listed() == [incident]


def test_a_new_firing_ends_one_that_was_masked_with_another_key(linker, another_process):
    incident = linker.open(firing("Bounces", "mail", to=ADDRESS))
    another_process()
    again = firing("Bounces", "mail", start=5, to=ADDRESS)
    linker.deliver(again, now=5)
    assert linker.deliver(resolved(again, 8), now=8).closed == [incident]


def test_a_reader_cannot_check_a_guess_against_a_fingerprint(linker, tmp_path):
    alert = firing("Bounces", "mail", to=ADDRESS)
    guessed = parse_delivery(json.dumps(group(alert)).encode(), Masker()).alerts[0].fingerprint
    (tmp_path / "plain").mkdir()
    plain = Shop(signals=("metrics",), seconds=30).write(tmp_path / "plain", group(alert))
    shown = [*linker.get(linker.open(alert)).alerts, *Recording.open(plain, Masker()).alerts]
    assert [alert.fingerprint == guessed for alert in shown] == [False, False]
