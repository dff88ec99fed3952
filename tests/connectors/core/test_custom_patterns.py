import json
import pickle

import polars as pl
import pytest

from connectors.core.errors import InputError
from connectors.core.masking import Masker, custom_patterns
from connectors.core.masking.rule import MASK
from connectors.recording.files import RecordingFolder
from connectors.recording.reader import read_telemetry
from investigator.domain.settings import Settings, load_settings
from investigator.incidents.intake.webhook import parse_delivery
from tests.incidents.intake.bodies import firing, group

PATTERNS = {"customer": r"CUST-\d{6}", "iban": r"iban=(?P<value>\w+)", "pin": r'"pin":(?P<value>\d+)'}


def starred(text):
    return pl.Series([text]).str.replace_all(MASK, "*").item()


@pytest.mark.parametrize(
    ("pattern", "text", "masked"),
    [
        (r"CUST-\d{6}", "for CUST-123456 and CUST-12", "for * and CUST-12"),
        (r"iban=(?P<value>\w*)", "iban=DE44 iban= end", "iban=* iban= end"),
        (r"ids:(?: (?P<value>\d+))+", "ids: 1 22 end", "ids: * * end"),
        (r"id=(?P<value>\d+)|ACME", "id=1 ACME", "id=* *"),
        (r"secret|[0-9a-f]{4}|#", "to ann@example.com, 12ab", "to *, *"),
        (r"\d{3}", "password=abc123def ann123@example.com", "password=* *"),
        (r"pass\w+", "password=hunter2", "*=*"),
        (r"ref:\S+", "ref:ann@example.com:77 end", "* end"),
    ],
)
def test_a_pattern_masks_its_match_once_and_spoils_no_other_mask(pattern, text, masked):
    mask = Masker(patterns={"own": pattern}).text
    assert starred(mask(text)) == masked
    assert mask(mask(text)) == mask(text)


def test_patterns_reach_alerts_changes_and_lines_that_were_taken_apart(tmp_path):
    masker = Settings(masking_patterns=PATTERNS).masker
    lines = ["paid by CUST-123456", "level=info msg=paid iban=DE123456", '{"msg":"paid","pin":123456}']
    records = [{"timeUnixNano": "1", "body": {"stringValue": line}} for line in lines]
    (tmp_path / "logs.jsonl").write_text(json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}))
    change = {"time": "2026-03-01T12:00:00Z", "service": "cart", "type": "flag", "description": "for CUST-123456"}
    (tmp_path / "changes.jsonl").write_text(json.dumps(change))
    telemetry = read_telemetry(RecordingFolder.at(tmp_path), masker)
    body = group(firing("Late", "cart", iban="DE123456", who="CUST-123456"), key='{}:{who="CUST-123456"}')
    kept = str([telemetry.logs.rows(), telemetry.changes, parse_delivery(json.dumps(body).encode(), masker).alerts])
    assert ("123456" in kept, kept.count("[secret#")) == (False, 6)


def test_a_pattern_that_backtracks_masks_the_whole_text_and_is_named_once(monkeypatch, caplog):
    monkeypatch.setattr(custom_patterns, "_MAX_BUDGET_SECONDS", 0.01)
    masker = Masker(patterns={"slow": r"(a|aa)+$"})
    table = masker.table(pl.DataFrame({"body": [f"{'a' * 80}! {number}" for number in range(50)]}))
    assert set(map(starred, table["body"])) == {"*"}
    assert masker.table(table).equals(table)
    assert caplog.text.count("masking_patterns.slow is too slow") == 1


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("'(hunter2'", "is not a regular expression: missing \\) at character 9"),
        ("'(?au)hunter2'", "is not a regular expression"),
        ("'(hunter2)*'", "matches empty text"),
        (r"'\b\d*'", "matches empty text"),
        ("''", "matches empty text"),
        ("[a-z]", "input should be a valid string"),
    ],
)
def test_a_bad_pattern_is_refused_by_name_and_line(tmp_path, pattern, cause):
    (tmp_path / "settings.yaml").write_text(f"masking_patterns:\n  fine: a\n  Mine: {pattern}\n")
    with pytest.raises(InputError, match=f"line 3: masking_patterns.Mine: {cause}") as raised:
        load_settings(tmp_path / "settings.yaml")
    assert "hunter2" not in str(raised.value)


def test_settings_keep_one_masker_and_can_be_pickled_and_copied(monkeypatch):
    monkeypatch.setenv("INVESTIGATOR_MASKING_PATTERNS__CUSTOMER", PATTERNS["customer"])
    settings = load_settings()
    assert settings.masker is settings.masker
    assert starred(pickle.loads(pickle.dumps(settings)).masker.text("CUST-123456")) == "*"
    assert settings.model_copy(update={"masking_patterns": {}}).masker.text("CUST-123456") == "CUST-123456"
