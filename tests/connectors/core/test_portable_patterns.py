"""Before 3.11.5, as on Debian 12, Python's `re` mismatches a possessive repeat of a group (CPython issue 106052)."""

import re
from pathlib import Path

import connectors
import investigator

POSSESSIVE_GROUP = re.compile(r"(?<!\\)\)(?:[*+?]|\{+[\d,]+\}+)\+")


def test_the_source_repeats_groups_atomically_and_never_possessively():
    assert POSSESSIVE_GROUP.search("(?:a|bc)*+") and not POSSESSIVE_GROUP.search("(?>(?:a|bc)*)[a-z]*+")
    files = [file for package in (connectors, investigator) for file in Path(package.__file__).parent.rglob("*.py")]
    assert [file for file in files if POSSESSIVE_GROUP.search(file.read_text(encoding="utf-8"))] == []
