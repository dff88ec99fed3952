"""Grouping log lines by the statement that wrote them.

Like Drain (He et al., 2017), this trusts the first words of a line and treats a position with many rare words as a
variable. It looks at all lines at once, so their order changes nothing.
"""

from collections import defaultdict

import numpy as np
import polars as pl

from connectors.core.grouping import group_by
from connectors.core.parsing.logs.stacks import top_frame
from connectors.core.telemetry.tables import attribute
from investigator.analysis.detect.change_points import Ints

_HEAD_CHARACTERS = 320
_WORDS = 14
_RARE_LINES = 2
_MANY_RARE_WORDS = 8
_MANY_WORDS = 100
_DAYS = "Mon Tue Tues Wed Thu Thur Thurs Fri Sat Sun Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_MONTHS = (
    "Jan Feb Mar Apr May Jun Jul Aug Sep Sept Oct Nov Dec"
    " January February March April June July August September October November December"
)
_CLOCKS = "AM PM am pm GMT BST [CEW]ES?T [ECMP][SD]T A[EC][SD]T NZ[SD]T"  # These change at noon, or twice a year.
_DATE_WORD = "|".join(f"{_DAYS} {_MONTHS} {_MONTHS.upper()} {_CLOCKS}".split())
# Colour codes, masks, UUIDs, any word with a digit in it, and the words of a date.
_VARIABLE = (
    r"(?-u)\x1b\[[0-9;]*m|\[[a-z]+#[0-9a-f]{8}\]|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    r"|\w*\d\w*(?:[.:]\d\w*)*"
    rf"|\b(?:{_DATE_WORD})\b"
)

_Words = tuple[int, list[str], int]  # A position among the distinct heads, its words, and its count of lines.


def template_numbers(lines: pl.DataFrame, service: Ints) -> Ints:
    """A number for each line's template. Two services, or two levels, never share one."""
    if lines.is_empty():
        return np.zeros(0, dtype=np.int64)
    text = pl.col("body").str.head(_HEAD_CHARACTERS)
    if lines["attributes"].null_count() < len(lines):
        text = _with_exception(text, lines["attributes"])
    heads = lines.select("severity", head=text.str.replace_all(_VARIABLE, " ")).with_columns(service=service)
    keys = ["service", "severity", "head"]
    distinct = heads.with_row_index("rows").group_by(keys).agg("rows").sort(keys)
    counts = distinct["rows"].list.len().to_numpy()
    words = distinct["head"].str.extract_all(r"[\p{L}\p{M}]{2,}").list.head(_WORDS).to_list()

    families: dict[tuple[int, int], list[_Words]] = defaultdict(list)
    for position, (owner, severity) in enumerate(distinct.select("service", "severity").iter_rows()):
        families[owner, severity].append((position, words[position], int(counts[position])))
    numbers = np.zeros(len(distinct), dtype=np.int64)
    for number, members in enumerate(group for family in families.values() for group in _split(family, 0)):
        numbers[[position for position, _, _ in members]] = number
    found = np.zeros(len(lines), dtype=np.int64)
    found[distinct["rows"].explode().to_numpy()] = np.repeat(numbers, counts)
    return found


def _with_exception(text: pl.Expr, attributes: pl.Series) -> pl.Expr:
    """A framework logs every exception in the same words, so its type and where it was raised tell them apart."""
    thrown = pl.col("attributes").str.extract(r'"exception\.type":"([^"]*)"')
    rows = attributes.str.contains('"exception.stacktrace"', literal=True).arg_true()
    if rows.is_empty():
        return pl.concat_str(thrown, text, separator=" ", ignore_nulls=True)
    stacks = attributes.gather(rows).to_frame().select(attribute("exception.stacktrace")).to_series().fill_null("")
    # Only the name's letters: a release moves line numbers, and the name must not use up the words of a template.
    names = {
        stack: "".join(filter(str.isalpha, frame.function or frame.file)) if (frame := top_frame(stack)) else ""
        for stack in stacks.unique()
    }
    place = attributes.clear(len(attributes)).scatter(rows, stacks.replace_strict(names))
    text = pl.when(place.is_null()).then(text).otherwise(text.str.replace(r"(?s)\n.*", ""))
    return pl.concat_str(thrown, place, text, separator=" ", ignore_nulls=True)


def _split(members: list[_Words], depth: int) -> list[list[_Words]]:
    if len(members) == 1 or depth == _WORDS:
        return [members]
    branches = group_by(members, lambda member: member[1][depth] if depth < len(member[1]) else "")
    sizes = {word: sum(count for _, _, count in branch) for word, branch in branches.items()}
    # No program has this many statements that differ first in one word, however often each is written.
    endless = depth > 0 and len(branches) > _MANY_WORDS
    rare = [word for word, size in sizes.items() if endless or size <= _RARE_LINES]
    if len(rare) >= _MANY_RARE_WORDS:
        branches["*"] = [member for word in rare for member in branches.pop(word)]
    return [group for branch in branches.values() for group in _split(branch, depth + 1)]
