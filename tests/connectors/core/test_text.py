import io
import json

import pytest

from connectors.core.config.documents import parse_json, parse_yaml
from connectors.core.errors import InputError
from connectors.core.text import decode_lines, decode_text, read_text

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
# Detectors that judge by statistics take the short ones for other encodings.
TEXTS = ("ab", "{}", "pw€", "+AGE-x", "a~{b~}c", "service: 支付\n", "1772366400,pay,up,1\n" * 5000 + "prüfung\n")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_short_and_mostly_ascii_text_is_read_as_written(encoding):
    for text in TEXTS:
        data = text.encode(encoding)
        assert decode_text(data, "own.txt") == text
        assert "".join(decode_lines(io.BufferedReader(io.BytesIO(data)))) == text


def test_a_file_that_cannot_be_read_is_named_with_the_cause(tmp_path):
    with pytest.raises(InputError, match=r"calls\.csv: No such file"):
        read_text(tmp_path / "calls.csv")
    (tmp_path / "calls.csv").write_text("caller,callee\nweb,cafés\n", "cp1252")
    with pytest.raises(InputError, match=r"calls\.csv, line 2: not UTF-8 text"):
        read_text(tmp_path / "calls.csv")


def test_json_keeps_whole_surrogate_pairs_and_loses_halves():
    text = json.dumps({"\udc00": ["🔥", "cut \ud83d", r"\ud83d"]})
    assert parse_json(text, "body") == {"\ufffd": ["🔥", "cut \ufffd", r"\ud83d"]}


def test_yaml_joins_a_surrogate_pair_and_refuses_a_half():
    assert parse_yaml(json.dumps({"claim": "🔥"}), "own.yaml") == {"claim": "🔥"}
    with pytest.raises(InputError, match="line 2: claim: holds a character that is cut in half"):
        parse_yaml('name: a\nclaim: "\\ud83d"', "own.yaml")
