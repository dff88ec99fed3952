"""`start_logging` changes the whole process, so each format is written by a process of its own."""

import json
import subprocess
import sys
from functools import cache

import pytest

from connectors.core.masking import Masker

SCRIPT = """
import logging, sys, warnings
from connectors.core.masking import Masker
from investigator.infra.observability.logs import start_logging

logging.getLogger("dbos").addHandler(logging.StreamHandler())
start_logging(sys.argv[1] == "json", Masker("pepper"))
log = logging.getLogger("investigator.server")
log.info("cannot reach %s", "postgresql://app:in-a-url@db/shop", extra={"incident": "abc", "seconds": 0, "look": None})
try:
    raise ValueError("refused\\npassword=in-an-error")
except ValueError:
    log.exception("an investigation failed")
logging.getLogger("dbos").warning("token=from-the-queue")
logging.getLogger("uvicorn.error").error("Authorization: Bearer from-the-server")
logging.getLogger("httpx").warning("mail for oncall@example.com")
warnings.warn("api_key=in-a-warning")
"""
SECRETS = ("in-a-url", "in-an-error", "from-the-queue", "from-the-server", "oncall@example.com", "in-a-warning")


@cache
def written(form):
    command = [sys.executable, "-c", SCRIPT, form]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stderr


@pytest.mark.parametrize("form", ["text", "json"])
@pytest.mark.parametrize("secret", SECRETS)
def test_a_secret_is_replaced_by_its_keyed_mask(form, secret):
    mask = Masker("pepper").text(secret) if "@" in secret else Masker("pepper").value(secret, "password")
    assert secret not in written(form)
    assert mask in written(form)


def test_each_record_is_one_json_line_with_only_the_fields_that_it_was_given():
    first, failure, *others = map(json.loads, written("json").splitlines())
    assert first.pop("time").endswith("+00:00")
    assert first.pop("message").startswith("cannot reach postgresql://app:[secret#")
    assert first == {"level": "info", "logger": "investigator.server", "incident": "abc", "seconds": 0}
    assert failure["exception"].startswith("Traceback") and "ValueError: refused\n" in failure["exception"]
    assert [line["logger"] for line in others] == ["dbos", "uvicorn.error", "httpx", "py.warnings"]
