"""What the commands write is for their user alone, under the usual umask."""

import os
import stat
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from connectors.git.mirror import mirror_of
from investigator.cli.main import app
from investigator.infra.db.data_dir import restrict_data_dir
from investigator.infra.db.database import Database
from tests.support.harness import ServiceHarness
from tests.support.shop import Shop, during

RELEASED = ("investigator.db", "recordings/20260301-020000-cart/alert.json", "backtests/20260301-020000/a/alert.json")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return Shop([during("billing", error="KeyError")], signals=("traces",)).write(tmp_path_factory.mktemp("shop"))


def run(*arguments, **environment):
    result = CliRunner().invoke(app, list(map(str, arguments)), env=environment, catch_exceptions=False)
    assert result.exit_code == 0, result.output


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def open_to_others(folder):
    return {str(path.relative_to(folder)) for path in (folder, *folder.rglob("*")) if mode(path) & 0o077}


def holding(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


@pytest.mark.parametrize("existed", [False, True])
def test_the_database_and_its_log_are_private_in_a_folder_that_keeps_its_mode(tmp_path, existed):
    folder = holding(tmp_path / "shared", "notes.txt", *["ours.db", "ours.db-wal", "ours.db-shm"] * existed)
    with closing(Database(f"sqlite:///{folder}/ours.db")) as database:
        database.migrate()
        assert len(list(folder.glob("ours.db*"))) == 3
        assert open_to_others(folder) == {".", "notes.txt"}


def test_an_export_is_private_and_so_is_the_data_folder_that_a_release_left_open(tmp_path, recording):
    data = holding(tmp_path / "data", *RELEASED)
    with closing(Database(f"sqlite:///{data}/investigator.db")) as database:
        database.migrate()
        harness = ServiceHarness(database)
        incident = harness.review(harness.occur(recording).id).incident_id
    (data / "investigator.db").chmod(0o644)
    run("export", tmp_path / "new" / "set", INVESTIGATOR_DATA_DIR=str(data))
    assert {path.name for path in (tmp_path / "new" / "set").iterdir()} == {incident, "labels.csv"}
    assert open_to_others(data) == open_to_others(tmp_path / "new") == set()
    run("export", shared := holding(tmp_path / "shared", "notes.txt"), INVESTIGATOR_DATA_DIR=str(data))
    assert open_to_others(shared) == {".", "notes.txt"}


@pytest.mark.parametrize("kind", ["home", "sticky", "other uses"])
def test_a_data_folder_that_is_not_ours_keeps_its_mode(tmp_path, monkeypatch, kind):
    folder = holding(tmp_path / "given", "investigator.db", *["repositories/shop/README", "a"] * (kind == "other uses"))
    if kind == "home":
        monkeypatch.setenv("HOME", str(folder))
    folder.chmod(0o1777 if kind == "sticky" else 0o755)
    before = open_to_others(folder)
    restrict_data_dir(folder)
    assert open_to_others(folder) == before - {"investigator.db"}


def test_a_link_in_the_data_folder_leads_to_no_change(tmp_path):
    data, elsewhere = holding(tmp_path / "data", *RELEASED), holding(tmp_path / "elsewhere", "notes.txt")
    (data / RELEASED[1]).with_name("link").symlink_to(elsewhere)
    restrict_data_dir(data)
    assert open_to_others(elsewhere) == {".", "notes.txt"}


def test_a_page_is_private_even_where_it_replaces_an_open_file(tmp_path, recording):
    page = holding(tmp_path, "page.html") / "page.html"
    run("investigate", "--html", page, recording)
    assert mode(page) == 0o600 and "billing" in page.read_text()


def test_settings_are_private_before_any_secret_is_put_in_them(tmp_path):
    run("init", "--prometheus", "http://127.0.0.1:1", "--config", tmp_path / "etc" / "investigator.yaml")
    assert open_to_others(tmp_path / "etc") == set()


def test_a_mirror_is_private(tmp_path):
    mirror = mirror_of("https://git.example/shop.git", tmp_path / "data" / "repositories")
    assert Path(mirror.root, "HEAD").exists() and open_to_others(tmp_path / "data") == set()
