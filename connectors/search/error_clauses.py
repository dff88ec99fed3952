"""A search for the lines that may read as errors."""

from collections.abc import Iterable

from connectors.core.parsing.logs import vocabulary as words
from connectors.core.telemetry.tables import LEVEL_NAMES, Severity
from connectors.search.clauses import Fields, all_of, any_of, none_of
from connectors.search.documents import Json
from connectors.search.layouts import LogLayout


def _in_any_case(names: Iterable[str]) -> list[str]:
    return [case(name) for name in names for case in (str, str.upper, str.title)]


_HIGHEST = 24  # Of OpenTelemetry's severity numbers.
_ERROR_LEVELS = _in_any_case(words.ERROR_LEVELS) + [f"{name}{n}" for name in ("ERROR", "FATAL") for n in (2, 3, 4)]
_BENIGN = [name for name, level in LEVEL_NAMES.items() if Severity.UNKNOWN < level < Severity.ERROR]
_BENIGN_LEVELS = [*_in_any_case(_BENIGN), "10", "20", "30", "40"]
# A colour code, or the rest of a key such as err.message, makes one word with what it touches.
_WORD_PATTERNS = [f".*[0-9]m({'|'.join(words.ERROR_WORDS)}).*", "err[._].*", f"{words.KLOG_ERROR}( .*)?"]
# No pattern spans the words of analysed text. So each pattern has its words, and common benign lines to leave out.
_PATTERNS_AS_WORDS = (
    ([key.lstrip("@") for key in words.LEVEL_KEYS.split()], words.ERROR_CODES, ["level 20", "level 30", "level info"]),
    (["http"], [str(status) for status in range(500, 600)], ["http 1.0 200", "http 1.1 200", "http 2.0 200"]),
)


def errors(layout: LogLayout, fields: Fields) -> Json:
    text = layout.message
    in_text = any_of(
        fields.with_part(text, words.ERROR_PARTS, _WORD_PATTERNS),
        fields.with_word(text, words.ERROR_WORDS),
        fields.with_pattern(text, words.ERROR_PATTERNS),
        *(
            all_of(fields.with_each(text, keys, values), none_of(fields.with_wording(text, benign)))
            for keys, values, benign in _PATTERNS_AS_WORDS
        ),
        fields.present(name for names in layout.attributes.values() for name in names),
    )
    return any_of(
        fields.one_of(layout.level, _ERROR_LEVELS, maybe_numbers=True),
        _numbered_from(Severity.ERROR, layout, fields),
        all_of(_not_benign(layout, fields), in_text),
    )


def without_level(layout: LogLayout, fields: Fields) -> Json:
    """Lines whose text decides whether they are errors."""
    return all_of(_not_benign(layout, fields), none_of(fields.one_of(layout.level, _ERROR_LEVELS, maybe_numbers=True)))


def _not_benign(layout: LogLayout, fields: Fields) -> Json:
    """A level such as DEFAULT says nothing."""
    named = fields.one_of(layout.level, _BENIGN_LEVELS, maybe_numbers=True)
    return none_of(named, _numbered_from(Severity.TRACE, layout, fields))


def _numbered_from(least: Severity, layout: LogLayout, fields: Fields) -> Json:
    if fields.cheap:  # A range is expensive where the number is mapped as a keyword.
        return fields.one_of(layout.level_number, map(str, range(least, _HIGHEST + 1)), maybe_numbers=True)
    return fields.at_least(layout.level_number, least.value)
