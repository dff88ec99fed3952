"""The words by which a line tells its level or a failure: for its reader, and for the stores that search for errors."""

from connectors.core.telemetry.tables import LEVEL_NAMES, Severity

# Short forms of Serilog, zerolog, logrus and .NET, and the levels of zap, winston and java.util.logging.
_SHORT = {
    **dict.fromkeys(("vrb", "trc", "trac", "trce", "finest", "finer"), Severity.TRACE),
    **dict.fromkeys(("dbg", "debu", "dbug"), Severity.DEBUG),
    "inf": Severity.INFO,
    "wrn": Severity.WARN,
    **dict.fromkeys(("erro", "eror", "dpanic"), Severity.ERROR),
    **dict.fromkeys(("ftl", "fata", "pani"), Severity.FATAL),
}
WRITTEN_LEVELS = {name: level for name, level in (LEVEL_NAMES | _SHORT).items() if level}
# These mean a level only where nothing else could stand.
LEVELS = WRITTEN_LEVELS | {
    **dict.fromkeys(("verbose", "silly"), Severity.TRACE),
    **dict.fromkeys(("fine", "d"), Severity.DEBUG),
    **dict.fromkeys(("informational", "i"), Severity.INFO),
    "w": Severity.WARN,
    **dict.fromkeys(("fail", "exception", "e"), Severity.ERROR),
    "f": Severity.FATAL,
}
# Those of pino and bunyan.
_BY_TENS = (Severity.TRACE, Severity.DEBUG, Severity.INFO, Severity.WARN, Severity.ERROR, Severity.FATAL)
NUMBERED_LEVELS = {str(number): _BY_TENS[number // 10 - 1] for number in range(10, 70)}
# The fields of a structured line that may hold its level, the best first.
LEVEL_KEYS = (
    "level_name levelname log.level level severity severity_text severitytext lvl @l @level loglevel log_level"
    " message.level record.level.name error_severity"
)

FAILURE_WORDS = ("error", "failed", "failure", "exception", "fatal", "panic")
# Healthy programs say "cannot", "could not" and "unhandled" of much, so those count only with what went wrong.
FAILURE_PHRASES = (
    *("connection refused", "connection reset", "no route to host", "no such host", "timed out", "deadline exceeded"),
    *("out of memory", "cannot allocate memory", "no space left", "too many open files", "segmentation fault"),
    *("cannot connect", "could not connect", "unable to connect", "unhandled rejection", "unhandled promise"),
    *("econnrefused", "econnreset", "no server available"),
)

# The rest is for a search. Whatever the reader takes for an error holds one of the parts, words or patterns.
ERROR_LEVELS = tuple(name for name, level in (LEVELS | NUMBERED_LEVELS).items() if level >= Severity.ERROR)
ERROR_CODES = tuple(name for name in ERROR_LEVELS if len(name) <= 2)  # These say nothing without their key.
ERROR_WORDS = tuple(name for name in ERROR_LEVELS if 2 < len(name) <= 4)  # These are also inside harmless words.
ERROR_PARTS = tuple(
    dict.fromkeys(
        (*FAILURE_WORDS, *FAILURE_PHRASES, "traceback", "throwable", *(name for name in ERROR_LEVELS if len(name) > 4))
    )
)
_APART = "[^0-9A-Za-z]"
# They suit RE2 and Lucene alike, and are matched in any case, which Lucene does not extend to a range.
ERROR_PATTERNS = (
    f"(level|lvl|severity|[@]l)[A-Za-z_.]*{_APART}{{1,8}}([56][0-9]|e|f){_APART}",
    "http.[0-9.]+[^ ]+ 5[0-9][0-9] ",
)
KLOG_ERROR = "(e|f)[01][0-9][0-3][0-9]"  # At the start of a line.
