import random
import re
import string
import uuid
from base64 import b64encode

import pytest

from connectors.core.errors import InputError
from investigator.domain.settings import Settings
from investigator.server.http.strength import is_guessable, refuse_guessable_secrets

STRONG = "5be1c07a94d83f62e0b7a1d94c38f5a6"
LOCAL, REMOTE = "http://127.0.0.1:9/", "https://elsewhere.example/"
SLACK = {"bot_token": "xoxb-1", "channel": "#incidents", "signing_secret": "1"}
GITHUB = {"token": "unused", "webhook_secret": "2"}
INCOMING = {
    "token": "3",
    "send_token": "4",
    "read_token": "5",
    "rollback": {"approver_token": "6"},
    "grafana": {"hmac_secret": "7"},
    "slack": SLACK | {"api_url": LOCAL},
    "github": GITHUB | {"api_url": LOCAL},
    "masking_key": "8",
}
ALL = {"token", "send_token", "read_token", "rollback.approver_token", "grafana.hmac_secret", "masking_key"}
ALL |= {"slack.signing_secret", "github.webhook_secret"}


def refused(listens_beyond_loopback=False, **settings):
    try:
        refuse_guessable_secrets(Settings(**settings), listens_beyond_loopback)
    except InputError as error:
        return set(re.fullmatch(r"(.*?): too easy to guess.*`openssl rand -hex 32`.*", str(error))[1].split(", "))
    return set()


@pytest.mark.parametrize(
    "secret",
    [
        *("1", "x7$Kq2!v", "a" * 24, "a" * 500, "-" * 32, "changemechangeme", "changeme" * 12, "x7$Kq2!v" * 4),
        *("0123456789abcdef" * 4, "qwertyuiopasdfghjklzxcvbnm", "P@ssw0rdP@ssw0rd123!", str(uuid.UUID(int=0))),
        *("a-long-random-string", "another-long-random-string", "my-super-secret-token-123"),
        *("please_change_me_in_production", "alertmanager-token-2026", "incident-investigator-webhook"),
    ],
)
def test_words_patterns_and_short_secrets_are_guessable(secret):
    assert is_guessable(secret.encode())


def test_random_secrets_as_they_are_issued_are_not():
    chance, messages = random.Random(0), string.ascii_letters + string.digits
    for _ in range(5):
        for secret in (
            *(chance.randbytes(size).hex().encode() for size in (12, 16, 20, 32)),
            *(b64encode(chance.randbytes(size)) for size in (12, 32, 96)),
            *("".join(chance.choices(messages, k=length)).encode() for length in (16, 48)),
            str(uuid.UUID(bytes=chance.randbytes(16), version=4)).encode(),
            chance.randbytes(24),
        ):
            assert not is_guessable(secret), secret


def test_what_comes_in_is_checked_where_the_service_can_be_reached_from_elsewhere():
    assert refused(**INCOMING) == refused(**INCOMING, external_url="http://localhost:8080") == {"masking_key"}
    assert refused(True, **INCOMING) == refused(**INCOMING, external_url=REMOTE) == ALL
    assert refused(token="1", rollback={"url": REMOTE}) == {"token"}
    assert refused(slack=SLACK, github=GITHUB) == {"slack.signing_secret", "github.webhook_secret"}
    assert refused(True, token=STRONG) == set()


@pytest.mark.parametrize("secret", ["a", "whsec_" + b64encode(b"changemechangemechangeme").decode()])
def test_what_goes_out_is_checked_where_it_leaves_the_machine(secret):
    assert refused(webhook={"url": LOCAL, "secret": secret}, masking_key="1") == {"masking_key"}
    assert refused(webhook={"url": REMOTE, "secret": secret}, masking_key="1") == {"webhook.secret", "masking_key"}
    assert refused(webhook={"url": REMOTE, "secret": STRONG}) == set()
