"""Values in SQL and in databases' errors, where the column that names one stands apart from it."""

import re
from collections.abc import Iterator
from itertools import count

from connectors.core.masking.names import NAME_PREFILTER, Sensitivity, sensitivity_of
from connectors.core.masking.rule import MaskingRule, Span, compiled, pattern_rule
from connectors.core.masking.values import is_algorithm, is_given, is_secret

_STRING = r"'(?P<string>(?>(?:[^'\\]|\\.|'')*))(?:'|\\?\Z)|\"(?P<other>(?>(?:[^\"\\]|\\.)*))(?:\"|\\?\Z)"
_TOKEN = rf"(?s){_STRING}|[(),]|[^\s(),'\"]++"
_COLUMNS = r"\((?P<columns>[^()]{1,4000}+)\)"
_PLACEHOLDER = r"\?|%s|\$\d{1,4}"

_Cell = list[re.Match[str]]


def _sensitivities(columns: str) -> list[Sensitivity | None]:
    return [sensitivity_of(column.strip(' \t\r\n\\"`[]')) for column in columns.split(",")]


def _row(text: str, start: int) -> tuple[list[_Cell], int]:
    """The cells of the row whose bracket opens just before `start`, and where it ends."""
    cells: list[_Cell] = [[]]
    depth = 1
    for token in compiled(_TOKEN).finditer(text, start):
        depth += (token[0] == "(") - (token[0] == ")")
        if depth == 0:
            return cells, token.end()
        if depth == 1 and token[0] == ",":
            cells.append([])
        else:
            cells[-1].append(token)
    return cells, len(text)


def _literals(cell: _Cell, sensitivity: Sensitivity | None) -> Iterator[Span]:
    if not sensitivity:
        return
    for token in cell:
        if group := token.lastgroup:
            if is_secret(sensitivity, token[group]) and not (len(cell) > 1 and is_algorithm(token[group])):
                yield token.span(group)
        elif len(cell) == 1 and token[0].isdigit() and is_secret(sensitivity, token[0]):
            yield token.span()


def _inserted(text: str, lower: str) -> Iterator[Span]:
    position = 0
    while insert := compiled(rf"{_COLUMNS}\s*+(?:values?\s*+\(|= ++\(|select\s)").search(lower, position):
        position, columns = insert.end(), _sensitivities(text[slice(*insert.span("columns"))])
        while any(columns):
            cells, position = _row(text, position)
            for cell, sensitivity in zip(cells, columns, strict=False):
                yield from _literals(cell, sensitivity)
            if not (another := compiled(r"\s*+,\s*+\(").match(text, position)):
                break
            position = another.end()


def _bound(text: str, lower: str) -> Iterator[Span]:
    """PostgreSQL and SQLAlchemy write a statement's parameters after it."""
    position = 0
    for listed in compiled(r"parameters: (?:(?P<rows>\[?\()|(?=\$1 = ))").finditer(lower):
        if listed.start() < position:
            continue
        sensitivity = _sensitivity_by_parameter(text[position : listed.start()])
        position = listed.end()
        if not listed["rows"]:
            while pair := compiled(rf"(?:, )?\$(?P<number>\d{{1,4}}) = (?:NULL|{_STRING})").match(text, position):
                position, kind = pair.end(), sensitivity.get(int(pair["number"]))
                if kind and pair["string"] and is_secret(kind, pair["string"]):
                    yield pair.span("string")
            continue
        while sensitivity:
            cells, position = _row(text, position)
            for number, cell in enumerate(cells, 1):
                yield from _literals(cell, sensitivity.get(number))
            if not text.startswith(", (", position):
                break
            position += 3


def _sensitivity_by_parameter(statement: str) -> dict[int, Sensitivity]:
    places: dict[int, Sensitivity | None] = {}
    for compared in compiled(rf"(?<!\w)(\w++)[\"`\]]? ?= ?(?:\w{{1,20}}\()?({_PLACEHOLDER})").finditer(statement):
        places[compared.start(2)] = sensitivity_of(compared[1])
    if insert := compiled(rf"(?i){_COLUMNS}\s*+values\s*+\(").search(statement):
        for cell, sensitivity in zip(_row(statement, insert.end())[0], _sensitivities(insert["columns"]), strict=False):
            places |= {token.start(): sensitivity for token in cell}
    numbers = count(1)
    numbered = (
        (int(found[0][1:]) if found[0][0] == "$" else next(numbers), places.get(found.start()))
        for found in compiled(_PLACEHOLDER).finditer(statement)
    )
    return {number: sensitivity for number, sensitivity in numbered if sensitivity}


def _in_violation(text: str, lower: str) -> Iterator[Span]:
    """The value that broke a constraint, as PostgreSQL and MySQL quote it."""
    for key in compiled(rf"key {_COLUMNS}=\((?P<values>[^\n]{{1,1000}}?)\)(?= [a-z]|\.?$)").finditer(lower):
        columns, (start, end) = _sensitivities(text[slice(*key.span("columns"))]), key.span("values")
        cells = text[start:end].split(", ")
        if len(cells) != len(columns):  # A value holds a comma.
            yield from [(start, end)] if any(columns) else []
            continue
        for cell, sensitivity in zip(cells, columns, strict=True):
            if sensitivity and is_secret(sensitivity, cell):
                yield start, start + len(cell)
            start += len(cell) + 2
    for entry in compiled(r"duplicate entry '([^\n]{1,300}?)' for key '([\w.]{1,200}+)'").finditer(lower):
        column = compiled(r"(?i)_(?:unique|uniq|uindex|index|idx|uk|uq)$").sub("", text[slice(*entry.span(2))])
        if (sensitivity := sensitivity_of(column)) and is_secret(sensitivity, text[slice(*entry.span(1))]):
            yield entry.span(1)


SQL = (
    MaskingRule(
        ("value", "= ", "select"),
        _inserted,
        rf"{NAME_PREFILTER}(?:(?u:[^a-z0-9])|\\[nrt])*[,)](?su:.*)(?:value|= +\(|select)",
    ),
    MaskingRule(("parameters: ",), _bound, "parameters: "),
    MaskingRule((")=(", "duplicate entry"), _in_violation, r"\)=\(|duplicate entry"),
    pattern_rule(("crypt('",), r"crypt\('(?P<value>(?>(?:[^'\n]|'')+))", r"crypt\('", check=is_given),
    pattern_rule(
        ("identified ", "password for "),
        r"(?:identified (?:with \w{1,40}+ )?(?:by|as) ++(?:password )?|set password for \S{1,200}+ ?= ?)"
        r"(?P<quote>[\"'])?(?P<value>(?(quote)(?>(?:\\.|''|(?!(?P=quote))[^\n\\])+)|(?<=by )[a-z]++\d[\w#$]{2,}+))",
        "identified |set password for ",
        check=is_given,
    ),
)
