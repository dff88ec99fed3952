"""A stored recording is masked and private, and says when it cannot be read."""

import gzip
import json
import stat

import pytest

from connectors.core.errors import InputError
from investigator.debugging.api import open_run
from investigator.debugging.debugger import Refused
from investigator.domain.settings import Settings
from tests.support.recorded_runs import debugging, recorded, source_at


def test_a_recording_is_masked_private_and_outlives_edits(tmp_path):
    recorded(tmp_path, "def main():\n    price = 5\n    assert not price\n\nmain()\n")
    (tmp_path / "project" / "main.py").write_text("raise SystemExit\n")
    with open_run(tmp_path / "run", Settings()) as run:
        assert (source_at(run, run.end), run.value(run.end, "price")) == ("assert not price", "5")
    assert {stat.S_IMODE(file.stat().st_mode) for file in (tmp_path / "run").iterdir()} == {0o400}
    with pytest.raises(InputError, match="never overwritten"):
        recorded(tmp_path, "pass")

    other = tmp_path / "other"
    recorded(other, 'password = "correct-horse-9"\nassert not password, f"password={password}"\n')
    with open_run(other / "run", Settings()) as run:
        assert run.value(run.end, "password").strip("'").startswith("[")
    assert "horse" not in (other / "run" / "run.json").read_text()
    (other / "project" / "main.py").write_text("")
    with open_run(other / "run", Settings()) as run, pytest.raises(Refused, match=r"main\.py in .* changed or went"):
        run.value(run.end, "password")


def test_a_damaged_or_newer_recording_says_so(tmp_path):
    recorded(tmp_path, "x = 1")
    manifest, events = tmp_path / "run" / "run.json", tmp_path / "run" / "events.gz"
    events.chmod(0o600)
    events.write_bytes(events.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"events\.gz: is damaged"), open_run(tmp_path / "run", Settings()):
        pass
    manifest.chmod(0o600)
    manifest.write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="newer release"), open_run(tmp_path / "run", Settings()):
        pass


def test_a_secret_stays_masked_under_another_name(tmp_path):
    program = """\
        SECRET_KEY = '''over-two
        lines-7'''

        def connect(password):
            given = [password]
            assert given == [], given

        connect(password="correct-horse-9")
    """
    with debugging(tmp_path, program) as run:
        assert len(run.result.chain) > 2
        assert "horse" not in run.result.model_dump_json() + run.value(run.end, "given")
    assert b"horse" not in gzip.decompress((tmp_path / "run" / "process.json.gz").read_bytes())


def test_a_secret_is_masked_however_the_source_spells_it(tmp_path):
    program = r"""
        user, passwd = "ann", "Zq1-tuple-7"
        smtp_password = \
            "Zq2-continued-7"
        redis_password = None or "Zq3-default-7"
        password: str = "Zq4 it's"
        api_key = r"Zq5camel\Oo15l"
        headers = {"Authorization": "Bearer Zq6hdrPp16kXXaa"}
        db_password = "Zq7-first" + "Zq7-second"
        given = [passwd, smtp_password, redis_password, password, api_key, headers["Authorization"][7:], db_password]
        assert not given
    """
    with debugging(tmp_path, program) as run:
        assert run.value(run.end, "given").count("[secret#") == 7
    assert "Zq" not in (tmp_path / "run" / "run.json").read_text()
