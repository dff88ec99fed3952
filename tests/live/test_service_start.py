"""What `investigator serve` says when it cannot start."""

import socket
import uuid

import psycopg
import pytest

from tests.servers.network import free_port
from tests.support.service import run_cli
from tests.support.shop import Shop


@pytest.fixture
def refusal(tmp_path):
    def refusal(*arguments, **settings):
        result = run_cli("serve", "--port", 0, *arguments, **{"INVESTIGATOR_DATA_DIR": tmp_path / "data"} | settings)
        assert result.returncode == 2, result.stderr
        line, *more = result.stderr.splitlines()
        assert not more, result.stderr
        assert line.startswith("error: ")
        return line

    return refusal


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_an_address_beyond_loopback_needs_a_token(refusal, host):
    # The port is taken, so that nothing would listen even if the guard were broken.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "set INVESTIGATOR_TOKEN" in refusal("--host", host, "--port", taken.getsockname()[1])


def test_a_busy_port(refusal):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: Address already in use" in refusal("--port", port)


def test_a_database_of_an_unknown_kind(refusal):
    assert "INVESTIGATOR_DATABASE_URL: expected sqlite" in refusal(INVESTIGATOR_DATABASE_URL="mysql://127.0.0.1/shop")


def test_a_database_that_is_down(refusal):
    line = refusal(INVESTIGATOR_DATABASE_URL=f"postgresql://app:hunter2@127.0.0.1:{free_port()}/shop")
    assert "Connection refused" in line
    assert "hunter2" not in line


def test_a_database_user_who_may_not_create_the_queues_schema(refusal, postgres):
    url, user = postgres.create_database(), f"user_{uuid.uuid4().hex[:8]}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE ROLE {user} LOGIN; GRANT CREATE ON SCHEMA public TO {user}")
    assert "permission denied" in refusal(INVESTIGATOR_DATABASE_URL=url.replace("postgres@", f"{user}@"))


def test_a_data_folder_that_cannot_be_made(refusal, tmp_path):
    (tmp_path / "file").touch()  # Unlike a folder's mode, this stops root too.
    line = refusal(INVESTIGATOR_DATA_DIR=tmp_path / "file" / "data")
    assert f"{tmp_path}/file/data: cannot create the database there" in line


def test_a_broken_recording(refusal, tmp_path):
    recording = Shop(signals=("metrics",)).write(tmp_path / "shop")
    (recording / "alert.json").write_text('{\n"alerts": oops}')
    assert "alert.json, line 2: not valid JSON" in refusal("--recording", recording)


@pytest.mark.parametrize(
    ("host", "settings"), [("0.0.0.0", {}), ("127.0.0.1", {"INVESTIGATOR_EXTERNAL_URL": "https://ops.example"})]
)
def test_a_guessable_token_beyond_loopback(refusal, host, settings):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        line = refusal("--host", host, "--port", taken.getsockname()[1], INVESTIGATOR_TOKEN="changeme" * 3, **settings)
    assert "token: too easy to guess" in line and "changeme" not in line
