"""What PHP, Ruby and Rust print for an error. Unlike other runtimes, each may say where in the same line."""

import re

from connectors.core.parsing.logs.line import any_pattern

# Ruby's logger, and the tags that Rails puts on every line of an entry.
RUBY_LOGGER = r"[DIWEFA], \[[^\]]*\] +[A-Z]+ --[^:]*: *"
_TAGS = r"(?:\[[^\]]*\] +)*"
_RAILS = rf"(?:{RUBY_LOGGER})?{_TAGS}"
_CONSTANT = "[A-Z][0-9A-Za-z_]*"
_RAILS_TYPE = rf"{_CONSTANT}(?:(?:::{_CONSTANT})+|Error|Exception)"
_RUBY_PLACE = r"(?P<file>(?:[^ ]+ \([0-9][^ ]*\) )?[^ ]+\.(?:rb|erb|haml|slim|jbuilder|rake|ru)):(?P<line>[0-9]+)"
_RUBY_METHOD = r":in [`'](?P<function>[^']*)'"
_RUBY_CRASH = rf"{_RUBY_PLACE}{_RUBY_METHOD}: (?P<message>.*) \((?P<type>{_CONSTANT}(?:::{_CONSTANT})*)\)$"
_RUBY_FRAME = rf"{_RAILS}(?:from )?{_RUBY_PLACE}(?:{_RUBY_METHOD})?$"

_PHP = rf"{_TAGS}(?:NOTICE: )?(?:PHP message: )?(?:PHP )?"
_PHP_FATAL = "(?:Fatal|Parse|Recoverable fatal) error"
_PHP_TYPE = r"(?P<type>[A-Za-z_][0-9A-Za-z_\\]*)"
_PHP_PLACE = r"(?P<file>/[^ ]+?)(?::| on line )(?P<line>[0-9]+)"
_PHP_FRAME = r"#[0-9]+ (?P<file>[^ ]+)\((?P<line>[0-9]+)\): "

_PANICKED = r"thread '[^']*' (?:\([0-9]+\) )?(?P<type>panic)ked at "
_RUST_PLACE = r"(?P<file>[^ ]+):(?P<line>[0-9]+):[0-9]+"
_RUST_PANIC = rf"{_PANICKED}{_RUST_PLACE}:"
_RUST_FUNCTION = (
    r"[0-9]+: +(?:0x[0-9a-f]+ - )?"
    r"(?P<function>(?:<.*>|[a-z_][0-9a-z_]*)::[^ ]+|rust_begin_unwind|main|start_thread|_+[0-9a-z_]+|<unknown>)$"
)


# These tell a line's role in a stack trace. Polars reads them too.
FRAME = any_pattern(
    _RUBY_FRAME,
    _PHP_FRAME,
    r"#[0-9]+ (?:\{main\}|\[internal function\])|Stack trace:$|\[stacktrace\]$|thrown in [^ ]+ on line [0-9]",
    _RUST_FUNCTION,
    r"stack backtrace:$|note: (?:Some details are omitted, )?run with `RUST_BACKTRACE",
)
PHP_WRAPPER = r"Next [A-Za-z_][0-9A-Za-z_\\]*(?:: .*)? in /[^ ]+:[0-9]+$"  # It follows the exception that it wraps.
CRASH = any_pattern(f"{_PHP}{_PHP_FATAL}: ", f"{_PANICKED}'", _RUBY_CRASH)
RUST_PANIC = any_pattern(f"{_RUST_PANIC}$")  # Since Rust 1.73, its message is on the next line.
# Its message ends with "):", or goes on in the next line.
RAILS_EXCEPTION = rf"{_RAILS}(?:Caused by: )?{_RAILS_TYPE} \((?:.*\):|[^()]+|[^()]*\(.*[^)])$"
RAILS_BLANK = rf"(?:{RUBY_LOGGER}|\[[^\]]*\] *)(?:\[[^\]]*\] *)*$"

_HEADLINES = tuple(
    map(
        re.compile,
        (
            rf"{_PHP}{_PHP_FATAL}: +Uncaught {_PHP_TYPE}(?:: (?P<message>.*?))?(?: in {_PHP_PLACE})?(?:$|\\n)",
            rf"{_PHP}(?P<type>{_PHP_FATAL}): +(?P<message>.*?)(?: in {_PHP_PLACE})?$",
            rf".*\[object\] \({_PHP_TYPE}\(code: [^)]*\): (?P<message>.*) at {_PHP_PLACE}\)",  # Monolog
            rf"{_RUST_PANIC}(?:\n(?P<message>.*))?$",
            rf"{_PANICKED}'(?P<message>.*?)(?:', {_RUST_PLACE})?$",
            rf"{_RAILS}(?:Caused by: )?(?P<type>{_RAILS_TYPE}) \((?P<message>.*?)(?:\):)?$",
            _RUBY_CRASH,
            rf"{RUBY_LOGGER}(?P<message>.*) \((?P<type>{_RAILS_TYPE})\)$",
        ),
    )
)
_PLACES = (*_HEADLINES, re.compile(_PHP_FRAME), re.compile(_RUBY_FRAME))
_RUST_FRAME = re.compile(rf"{_RUST_FUNCTION.removesuffix('$')}\nat {_RUST_PLACE}$")


def headline_in(text: str) -> tuple[str, str] | None:
    """The type and the message."""
    found = next(filter(None, (pattern.match(text) for pattern in _HEADLINES)), None)
    return (found["type"], found["message"] or "") if found else None


def place_in(before: str, line: str) -> tuple[str, str, str] | None:
    """The function, the file and the line number. Rust names the function in the line before."""
    if not (".php" in line or ".rs" in line or ":in " in line or line[-1:].isdigit()):
        return None
    matches = (pattern.match(line) for pattern in _PLACES)
    found = _RUST_FRAME.match(f"{before}\n{line}") or next(filter(None, matches), None)
    parts = found.groupdict("") if found else {}
    return (parts.get("function", ""), parts["file"], parts["line"]) if parts.get("file") else None
