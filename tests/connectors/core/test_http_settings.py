import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from pydantic import ValidationError

from connectors.core.errors import SourceError, first_problem
from connectors.core.http.settings import HttpSettings

URL = "http://source.example"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, ca = tmp_path_factory.mktemp("secrets"), trustme.CA()
    own, other = ca.issue_cert("own.example"), ca.issue_cert("other.example")
    locked = serialization.load_pem_private_key(own.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"word")
    )
    contents = {
        "token": b"s3cret\n",
        "notepad": "\ufeffs3cret\r\n".encode(),
        "powershell": "s3cret\r\n".encode("utf-16"),
        "empty": b"\n",
        "binary": b"s3cret\xff",
        "two-lines": b"s3cret\nX-Other: 1\n",
        "cert": own.cert_chain_pems[0].bytes(),
        "key": own.private_key_pem.bytes(),
        "other-key": other.private_key_pem.bytes(),
        "locked-key": locked,
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture(autouse=True)
def _in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"bearer_token": "s3cret", "bearer_token_file": "token"}, "either bearer_token or bearer_token_file"),
        ({"api_key": "s3cret", "api_key_file": "token"}, "either api_key or api_key_file"),
        ({"username": "ann", "password": "s3cret", "password_file": "token"}, "either password or password_file"),
        ({"bearer_token_file": "token", "username": "ann"}, "either bearer_token or username"),
        ({"username": "ann", "api_key": "s3cret"}, "either username or api_key"),
        ({"password_file": "token"}, "password needs a username"),
        ({"api_key": "s3cret\nX-Other: 1"}, "printable ASCII"),
        ({"api_key": "s3cret", "api_key_header": "X Key"}, "a header's name"),
        ({"header_files": {"X:Key": "token"}}, "a header's name"),
        ({"bearer_token_file": "missing"}, "cannot be read: No such file"),
        ({"bearer_token_file": "."}, "cannot be read: Is a directory"),
        ({"bearer_token_file": "empty"}, "is an empty file"),
        ({"api_key_file": "binary"}, "is not UTF-8 text"),
        ({"header_files": {"X-Key": "two-lines"}}, "printable ASCII"),
        ({"ca_file": "token"}, "PEM certificates"),
        ({"key_file": "key"}, "key_file needs a cert_file"),
        ({"cert_file": "cert"}, "its unencrypted key"),
        ({"cert_file": "cert", "key_file": "other-key"}, "its unencrypted key"),
        ({"cert_file": "cert", "key_file": "locked-key"}, "its unencrypted key"),
        ({"grafana_datasource": "loki"}, "needs Grafana's address in link_url"),
        ({"link_url": "grafana.example"}, "starts with http://"),
        ({"link_url": "https://grafana.example/?orgId=1"}, "no ? or # part"),
        ({"grafana_org": 0}, "greater than or equal to 1"),
        ({"max_reply_megabytes": 0}, "greater than 0"),
    ],
    ids=str,
)
def test_a_wrong_setting_names_the_cause_and_not_the_secret(given, reason):
    with pytest.raises(ValidationError) as raised:
        HttpSettings(url=URL, **given)
    _, cause = first_problem(raised.value)
    assert reason in cause
    assert "s3cret" not in cause


@pytest.mark.parametrize("file", ["token", "notepad", "powershell"])
def test_a_secret_file_is_read_as_editors_save_it_from_any_folder(file, monkeypatch, tmp_path):
    settings = HttpSettings(url=URL, bearer_token_file=file)
    monkeypatch.chdir(tmp_path)
    assert settings.request_headers() == {"Authorization": "Bearer s3cret"}


def test_a_key_in_a_header_of_its_own_goes_beside_an_account():
    settings = HttpSettings(url=URL, username="a", password="b", api_key="s3cret", api_key_header="X-Key")
    assert settings.request_headers() == {"X-Key": "s3cret", "Authorization": "Basic YTpi"}
    assert "s3cret" not in repr(settings)


def test_a_secret_that_rotates_into_nonsense_is_not_sent(tmp_path):
    (file := tmp_path / "token").write_text("s3cret")
    settings = HttpSettings(url=URL, api_key_file=file)
    file.write_text("s3cret\nX-Other: 1")
    with pytest.raises(SourceError, match="token may hold only printable ASCII"):
        settings.request_headers()
