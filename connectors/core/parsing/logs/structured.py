"""What the fields of a structured line mean, in the spellings of the common logging libraries."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

import msgspec

from connectors.core.parsing.logs.fields import Fields, flattened, json_fields, logfmt_fields
from connectors.core.parsing.logs.levels import level_named
from connectors.core.parsing.logs.line import READ_AS, LogRow
from connectors.core.parsing.logs.maskable import as_attribute, is_sensitive
from connectors.core.parsing.logs.stacks import ParsedException, lift_exception, thrown_in, with_error
from connectors.core.parsing.logs.vocabulary import LEVEL_KEYS
from connectors.core.telemetry.tables import Severity

# For each meaning, its keys in lower case, the best first.
_KEYS = {
    "message": "message record.message msg @m renderedmessage @message short_message log.message log.msg"
    " message.message message.msg fields.message body log event",
    "template": "@mt messagetemplate",
    "level": LEVEL_KEYS,
    "trace": "trace_id traceid trace.id trace-id @tr oteltraceid mdc.trace_id mdc.traceid properties.traceid"
    " contextmap.trace_id contextmap.traceid x-b3-traceid logging.googleapis.com/trace",
    "span": "span_id spanid span.id span-id @sp otelspanid mdc.span_id mdc.spanid properties.spanid x-b3-spanid"
    " contextmap.span_id contextmap.spanid logging.googleapis.com/spanid",
    "type": "exception.type error.type error.kind error.name err.type err.name exception.class"
    " exception.exception_class exc_type thrown.name context.exception.class exception.name",
    "reason": "exception.message error.message err.message exception.exception_message exc_value thrown.message"
    " context.exception.message",
    "stack": "exception.stacktrace error.stack_trace error.stack err.stack stack_trace stacktrace stack exc_info"
    " thrown.extendedstacktrace traceback @x exception errorverbose error err",
    "error": "error err exception @x error_message errormessage reason cause",
    "call": "upstream peer peer.service callee target server.address url status status_code statuscode"
    " http.response.status_code service.peer.name",
}
_NO_ERROR = frozenset(("", "nil", "<nil>", "null", "none", "false", "0", "-"))
_TRACE_ID, _SPAN_ID = re.compile(r"[0-9a-f]{8,32}"), re.compile(r"[0-9a-f]{8,16}")
_PLACEHOLDER = re.compile(r"\{[@$]?(\w{1,100})(?:[,:][^{}]{0,40})?\}")
_MAX_WRAPPINGS = 4

_Meanings = dict[str, list[str]]


def read_fields(line: LogRow) -> None:
    """Unwraps a line, and any line that its message holds in turn. The innermost is the program's own."""
    layers: list[tuple[Fields, _Meanings]] = []
    line.attributes[READ_AS] = "text"
    while len(layers) < _MAX_WRAPPINGS:
        as_json = json_fields(line.body)
        if not (fields := as_json or logfmt_fields(line.body)):
            break
        line.attributes[READ_AS] = "json" if as_json else "logfmt"
        fields = flattened(fields)
        layers.append((fields, keys := _meanings(tuple(fields))))
        message = _take(fields, keys["message"])
        if message is None:
            message = _rendered(fields, keys["template"])
        if message is None:
            break  # With no message, as in an access log, the fields are the text.
        line.body = message.rstrip("\r\n")
    for fields, keys in reversed(layers):
        _lift_level(line, fields, keys)
        _lift_ids(line, fields, keys)
        _lift_error(line, fields, keys)
        for key, value in fields.items():
            line.keep(key, as_attribute(value))


@lru_cache(maxsize=1024)
def _meanings(keys: tuple[str, ...]) -> _Meanings:
    spelt = {key.lower(): key for key in reversed(keys)}
    return {meaning: [spelt[name] for name in names.split() if name in spelt] for meaning, names in _KEYS.items()}


def _texts(fields: Fields, keys: list[str]) -> Iterator[tuple[str, str]]:
    return ((key, value) for key in keys if type(value := fields.get(key)) is str)


def _take(fields: Fields, keys: list[str]) -> str | None:
    for key in keys:
        if type(fields.get(key)) is str:
            return str(fields.pop(key))
    return None


def _rendered(fields: Fields, keys: list[str]) -> str | None:
    """Serilog writes a template and its values apart. A secret stays under its name, where masking knows it."""

    def filled(placeholder: re.Match[str]) -> str:
        value = as_attribute(fields.get(placeholder[1], fields.get(f"Properties.{placeholder[1]}")))
        return placeholder[0] if value is None or is_sensitive(value, placeholder[1]) else str(value)

    return next((_PLACEHOLDER.sub(filled, template) for _, template in _texts(fields, keys)), None)


def _lift_level(line: LogRow, fields: Fields, keys: _Meanings) -> None:
    for key in keys["level"]:
        if (level := level_named(str(fields[key])[:40])) and line.severity in (Severity.UNKNOWN, level):
            line.severity = level
            del fields[key]
    if not line.severity and "@t" in fields and not keys["level"]:
        line.severity = Severity.INFO.value  # Serilog's compact format leaves this one level out.


def _lift_ids(line: LogRow, fields: Fields, keys: _Meanings) -> None:
    for key, text in _texts(fields, keys["trace"]):
        digits = text.rpartition("/")[2].replace("-", "").lower()
        if _TRACE_ID.fullmatch(digits) and digits.strip("0"):
            if line.trace_id not in (None, digits := digits.rjust(32, "0")):
                return  # Then its span is of another trace too.
            line.trace_id = digits
            del fields[key]
    for key, text in _texts(fields, keys["span"]):
        if _SPAN_ID.fullmatch(text.lower()) and (number := int(text, 16)) and line.span_id in (None, number):
            line.span_id = number
            del fields[key]


def _lift_error(line: LogRow, fields: Fields, keys: _Meanings) -> None:
    """What went wrong goes into the body too, as it would stand in plain text."""
    if keys["stack"] or keys["reason"] or keys["type"] or keys["error"]:
        stack = _take(fields, [key for key, text in _texts(fields, keys["stack"]) if "\n" in text.strip()]) or ""
        stack = stack or _structlog_traceback(fields.get("exception")) or _log4j_trace(fields)
        errors = [(key, text) for key, text in _texts(fields, keys["error"]) if text.lower() not in _NO_ERROR]
        found = thrown_in(stack or (errors[0][1] if errors else "")) or ParsedException()
        name = _take(fields, keys["type"]) or found.type
        reason = _take(fields, keys["reason"]) or found.message or (errors[0][1] if stack and errors else "")
        thrown = ParsedException(name, reason, stack.rstrip())
        lift_exception(line, thrown)
        for text in (thrown.headline, *(text for _, text in errors)):
            line.body = with_error(line.body, text.strip())
        for text in (reason.strip(), thrown.stack_trace):
            if text not in line.body:
                line.body += f"\n{text}"
        line.body = line.body.strip("\r\n")
        if not line.severity and any(key.lower().startswith("err") for key, _ in errors):
            line.severity = Severity.ERROR.value
    if line.severity >= Severity.ERROR and keys["call"]:
        first, newline, rest = line.body.partition("\n")
        details = [f" {key}={value}" for key in keys["call"] if (value := fields[key]) and str(value) not in first]
        line.body = "".join((first, *details, newline, rest))


class _Frame(msgspec.Struct):
    filename: str
    lineno: int
    name: str


class _Raised(msgspec.Struct):
    exc_type: str
    exc_value: str
    frames: list[_Frame]


def _structlog_traceback(value: object) -> str:
    """structlog can write a traceback as a list, with the last exception first."""
    if not (isinstance(value, list) and value):
        return ""
    try:
        raised = msgspec.convert(value[0], _Raised)
    except msgspec.ValidationError:
        return ""
    frames = (f'  File "{frame.filename}", line {frame.lineno}, in {frame.name}' for frame in raised.frames)
    return "\n".join(("Traceback (most recent call last):", *frames, f"{raised.exc_type}: {raised.exc_value}"))


class _JavaFrame(msgspec.Struct):
    owner: str = msgspec.field(name="class")
    method: str
    file: str = ""
    line: int = -1

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file and self.line > 0 else "Unknown Source"
        return f"\tat {self.owner}.{self.method}({place})"


def _log4j_trace(fields: Fields) -> str:
    """Log4j2's JsonLayout lists the frames, and nests each cause in the exception that wraps it."""
    lines: list[str] = []
    key = "thrown"
    while name := fields.get(f"{key}.name"):
        headline = ": ".join(map(str, filter(None, (name, fields.get(f"{key}.message")))))
        lines.append(f"Caused by: {headline}" if lines else headline)
        with suppress(msgspec.ValidationError):
            lines += map(str, msgspec.convert(fields.get(f"{key}.extendedStackTrace"), list[_JavaFrame]))
            del fields[f"{key}.extendedStackTrace"]
        key += ".cause"
    return "\n".join(lines)
