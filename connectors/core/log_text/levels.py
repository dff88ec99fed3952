"""A line's level: from a name or a number, from its text, or failing those from its words."""

from functools import lru_cache

import polars as pl

from connectors.core.tables import LEVEL_NAMES, Severity

# Short forms of Serilog, zerolog, logrus and .NET, and the levels of zap, winston and java.util.logging.
_SHORT = {
    **dict.fromkeys(("vrb", "trc", "trac", "trce", "finest", "finer"), Severity.TRACE),
    **dict.fromkeys(("dbg", "debu", "dbug"), Severity.DEBUG),
    "inf": Severity.INFO,
    "wrn": Severity.WARN,
    **dict.fromkeys(("erro", "eror", "dpanic"), Severity.ERROR),
    **dict.fromkeys(("ftl", "fata", "pani"), Severity.FATAL),
}
_WRITTEN = {name: level for name, level in (LEVEL_NAMES | _SHORT).items() if level}
# These mean a level only where nothing else could stand.
_NAMES = _WRITTEN | {
    **dict.fromkeys(("verbose", "silly"), Severity.TRACE),
    **dict.fromkeys(("fine", "d"), Severity.DEBUG),
    **dict.fromkeys(("informational", "i"), Severity.INFO),
    "w": Severity.WARN,
    **dict.fromkeys(("fail", "exception", "e"), Severity.ERROR),
    "f": Severity.FATAL,
}
_BY_TENS = (Severity.TRACE, Severity.DEBUG, Severity.INFO, Severity.WARN, Severity.ERROR, Severity.FATAL)

# ASCII, since Chinese and Japanese put no space after a level.
_EDGE = r"(?-u:\b)"
_ANY = "|".join(_WRITTEN)
_TIME = r"\[?[0-9][0-9TZ:.,/+ -]{6,40}\]?[ \t|]+"
_STATED = "|".join(
    (
        r"^([IWEF])[0-9]{4} [0-9]{2}:",  # klog
        rf"^(?:{_TIME})?(fail): ",  # .NET
        rf"^(?:{_TIME})?[\[<]?((?i-u:{_ANY}))(?:[\]>:\t]| [|-] )",
        rf"\[((?i-u:{_ANY})) *\]",
        rf"{_EDGE}(?i-u:level|lvl|severity)[\\\"']* ?[=:] ?[\\\"']*((?i-u:{_ANY})){_EDGE}",
        rf"(?:^|[^0-9A-Za-z_/])({_ANY.upper()}){_EDGE}",
    )
)
_TROUBLE = "(?i-u:error|fail(?:ed|ure)|exception|fatal|panic)"
_NOTHING = r"(?i-u:0(?:\.0+)?%?|nil|<nil>|null|none|false|\"\"|\[\]|\{\})"
# "0 errors", "error=nil", "GET /error", "error rate", "--fail-on-error".
_HARMLESS = "|".join(
    (
        rf"(?:^|[ (])(?i-u:no|zero|without(?: an| any)?) ?{_TROUBLE}",
        r"(?:^|[ (])0 (?:[a-z]+ )?(?:error|fail|exception|fatal)",
        rf"{_TROUBLE}s?\"? ?[=:] ?{_NOTHING}(?:$|[,;)}}]| [A-Za-z_]+[=:])",
        rf"[/-][A-Za-z]*{_TROUBLE}",
        rf"{_TROUBLE}(?:[./-][a-z]| (?i-u:rate|ratio|count|budget|handler|page|log|reporting|threshold)s?{_EDGE})",
    )
)
_FAILING = "|".join(
    (
        rf"{_EDGE}(?:{_TROUBLE}|[A-Z][0-9A-Za-z_]+(?:Exception|Error)|[1-9][0-9]* errors){_EDGE}",
        rf"{_EDGE}(?i-u:unhandled|uncaught|connection re(?:fused|set)|timed out|deadline exceeded|out of memory"
        rf"|no space left|segmentation fault|unable to|could not|cannot){_EDGE}",
        r'Traceback \(most recent|ECONNRE|HTTP/[0-9.]+" 5[0-9]{2} ',
    )
)


@lru_cache(maxsize=256)
def level_named(name: str) -> int:
    """Takes OpenTelemetry's `ERROR2`, and the numbers of pino and bunyan, 10 to 60."""
    if len(name) == 2 and name.isdecimal():
        return _BY_TENS[int(name[0]) - 1].value if 10 <= int(name) < 70 else Severity.UNKNOWN.value
    return _NAMES.get(name.strip().lower().removeprefix("severity_number_").rstrip("234"), Severity.UNKNOWN).value


def stated_level() -> pl.Expr:
    """The first level that a line names near its start, or null."""
    head = pl.col("body").str.head(200).str.replace(r"(?s)\n.*", "").str.replace_all(_HARMLESS, " _")
    # Finding a match is far cheaper than finding its groups, so groups are sought only in the match.
    named = head.str.extract(_STATED, 0).str.extract_groups(_STATED).struct.unnest()
    levels = {name: level.value for name, level in _NAMES.items()}
    return pl.coalesce(named).str.to_lowercase().replace_strict(levels, default=None, return_dtype=pl.Int8)


def implied_level() -> pl.Expr:
    """A line that names no level is an error if it holds an exception, or tells of a failure."""
    failing = pl.col("body").str.head(1000).str.replace_all(_HARMLESS, " _").str.contains(_FAILING)
    thrown = pl.col("attributes").str.contains('"exception.', literal=True)
    return pl.when(failing | thrown).then(Severity.ERROR.value).otherwise(Severity.UNKNOWN.value).cast(pl.Int8)
