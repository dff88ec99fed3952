"""A line's level: from a name or a number, from its text, or failing those from its words."""

from functools import lru_cache

import polars as pl

from connectors.core.parsing.logs.vocabulary import (
    FAILURE_PHRASES,
    FAILURE_WORDS,
    LEVELS,
    NUMBERED_LEVELS,
    WRITTEN_LEVELS,
)
from connectors.core.telemetry.tables import Severity

# ASCII, since Chinese and Japanese put no space after a level.
_EDGE = r"(?-u:\b)"
_ANY = "|".join(WRITTEN_LEVELS)
_TIME = r"\[?[0-9][0-9TZ:.,/+ -]{6,40}\]?[ \t|]+"
_STATED = "|".join(
    (
        r"^([IWEF])[0-9]{4} [0-9]{2}:",  # klog
        rf"^(?:{_TIME})?(fail): ",  # .NET
        rf"^(?:{_TIME})?[\[<]?((?i-u:{_ANY}))(?:[\]>:\t]| [|-] )",
        rf"\[(?:[a-z_0-9]+:)?((?i-u:{_ANY})) *\]",  # Apache puts its module first.
        r"PHP (?:Recoverable |Parse )?((?i-u:fatal|error|warning|notice))(?: error)?: ",
        rf"{_EDGE}(?i-u:level|lvl|severity)[\\\"']* ?[=:] ?[\\\"']*((?i-u:{_ANY})){_EDGE}",
        rf"(?:^|[^0-9A-Za-z_/])({_ANY.upper()}){_EDGE}",
    )
)
# PHP-FPM passes on all that a script logs as a notice.
_NOT_ITS_OWN = r"(?s:\n.*)|NOTICE: PHP message: "
_FAILURE_WORD = f"(?i-u:{'|'.join(FAILURE_WORDS)})"
_NOTHING = r"(?i-u:0(?:\.0+)?%?|nil|<nil>|null|none|false|\"\"|\[\]|\{\})"
# "0 errors", "error=nil", "GET /error", "error rate", "--fail-on-error".
_HARMLESS = "|".join(
    (
        rf"(?:^|[ (])(?i-u:no|zero|without(?: an| any)?) ?{_FAILURE_WORD}",
        r"(?:^|[ (])0 (?:[a-z]+ )?(?:error|fail|exception|fatal)",
        rf"{_FAILURE_WORD}s?\"? ?[=:] ?{_NOTHING}(?:$|[,;)}}]| [A-Za-z_]+[=:])",
        rf"[/-][A-Za-z]*{_FAILURE_WORD}",
        rf"{_FAILURE_WORD}(?:[./-][a-z]| (?i-u:rate|ratio|count|budget|handler|page|log|reporting|threshold)s?{_EDGE})",
    )
)
_FAILING = "|".join(
    (
        rf"{_EDGE}(?:{_FAILURE_WORD}|[A-Z][0-9A-Za-z_]+(?:Exception|Error)|[1-9][0-9]* errors){_EDGE}",
        rf"{_EDGE}(?i-u:{'|'.join(FAILURE_PHRASES)}){_EDGE}",
        r'Traceback \(most recent|HTTP/[0-9.]+" 5[0-9]{2} ',
    )
)


@lru_cache(maxsize=256)
def level_named(name: str) -> int:
    """Takes OpenTelemetry's `ERROR2`, and the numbers of pino and bunyan, 10 to 60."""
    word = name.strip().lower().removeprefix("severity_number_").rstrip("234")
    return (NUMBERED_LEVELS.get(name) or LEVELS.get(word, Severity.UNKNOWN)).value


def stated_level() -> pl.Expr:
    """The first level that a line names near its start, or null."""
    head = pl.col("body").str.head(200).str.replace_all(_NOT_ITS_OWN, "").str.replace_all(_HARMLESS, " _")
    # Finding a match is far cheaper than finding its groups, so groups are sought only in the match.
    named = head.str.extract(_STATED, 0).str.extract_groups(_STATED).struct.unnest()
    levels = {name: level.value for name, level in LEVELS.items()}
    return pl.coalesce(named).str.to_lowercase().replace_strict(levels, default=None, return_dtype=pl.Int8)


def implied_level() -> pl.Expr:
    """A line that names no level is an error if it holds an exception, or tells of a failure."""
    failing = pl.col("body").str.head(1000).str.replace_all(_HARMLESS, " _").str.contains(_FAILING)
    thrown = pl.col("attributes").str.contains('"exception.', literal=True)
    return pl.when(failing | thrown).then(Severity.ERROR.value).otherwise(Severity.UNKNOWN.value).cast(pl.Int8)
