"""What a span says went wrong, in its events, its status or its attributes.

This reads masked text, so taking an annotation apart cannot part a secret from its name.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import msgspec

from connectors.core.parsing.logs.stacks import ParsedException, root_cause, thrown_in, with_error
from connectors.core.parsing.span_tags import ERROR_EVENTS, is_an_error
from investigator.domain.error_words import CONNECTION_ERRORS, ErrorClass, is_of_class

Fields = dict[str, object]

ERROR_COLUMNS = ("status_message", "attributes", "events")  # What `error_in` takes.
_TEXT_READ = 1000  # A client may give the address and its own retries first, and the reason last.

# For each meaning, its keys, the best first.
_TYPE = ("exception.type", "error.kind", "error.type", "error.name", "python.exception.type")
_ERROR = ("exception.message", "error.object", "error.message", "error.msg", "error", "err", "python.exception.val")
_STACK = ("exception.stacktrace", "stack", "error.stack", "error.stack_trace", "python.exception.tb")
_KEYS = "|".join(map(re.escape, (*_TYPE, *_ERROR, *_STACK, "event", "level", "message")))
_ERROR_LEVELS = ("error", "fatal", "panic")
_LOWER_LEVELS = ("trace", "debug", "info", "warn", "warning")
# Finds the spans that are worth decoding, in the JSON of their events.
MAY_LOG_AN_ERROR = r'(?i)["=: ](?:err|error|exception|fatal|panic)(?:\.[a-z]|\\?["=:| ])|python\.exception'

# Zipkin's annotations are only text, and each writer has its own way to put fields in one.
_NAME_BEFORE_JSON = re.compile(r'\{?"?([^"{}|=]*)"?[:|] ?\{')  # OpenTelemetry's exporters, and the Collector
_JSON_FIELD = re.compile(rf'"({_KEYS})": ?"(.*?)(?:(?<!\\)"(?=, ?"|\}})|$)', re.DOTALL)  # Java's does not escape.
_PAIR = re.compile(rf"(?:^| )({_KEYS})=")  # Brave
_ONE_FIELD = re.compile(rf"({_KEYS}):(.*)", re.DOTALL)  # zipkin-go, which writes an annotation for each

_PYTHON_CLASS = re.compile(r"<(?:class|type) '(.+)'>")
_TYPED = re.compile(r"((?:[A-Za-z_][\w.$]*)?(?:Exception|Error))(?:: (.*))?", re.DOTALL)
# A flag, or what a language prints for an object that it cannot show.
_SAYS_NOTHING = re.compile(r"true|True|_OTHER|\{\}|\[object \w+\]|<traceback object at \w+>")


class _Event(msgspec.Struct):
    time: int
    name: str
    attributes: Fields


@dataclass(frozen=True)
class LoggedError:
    time: int
    error: ParsedException | None  # An event may say only that there was one.
    is_exception: bool  # OpenTelemetry's event, as opposed to OpenTracing's log.
    is_minor: bool  # Its own level is below an error's.


def logged_errors(events: str | None) -> list[LoggedError]:
    """They may have been handled. Whether the span failed is another question."""
    found = []
    for event in _events(events):
        fields, name = event.attributes, event.name.lower()
        thrown = ParsedException.of(fields)
        is_log = "error" in (name, str(fields.get("event")).lower())
        is_flagged = name in ERROR_EVENTS or str(fields.get("level")).lower() in _ERROR_LEVELS
        if thrown or is_log or is_flagged or _first(fields, (*_TYPE, *_ERROR)):
            said = _first(fields, ("message",)) or ("" if name in (*ERROR_EVENTS, "log") else event.name)
            is_exception = not is_log and (name == "exception" or thrown is not None)
            is_minor = str(fields.get("level")).lower() in _LOWER_LEVELS
            found.append(LoggedError(event.time, thrown or _error(fields, said), is_exception, is_minor))
    return found


def error_in(status_message: str | None, attributes: str | None, events: str | None) -> ParsedException | None:
    """Of a span that failed."""
    logged = [entry for entry in logged_errors(events) if entry.error]
    if thrown := next((entry.error for entry in logged if entry.is_exception), None):
        return thrown
    tags = msgspec.json.decode(attributes, type=Fields) if attributes and '"error' in attributes else {}
    stated = _error(tags, status_message or "")
    # Of several attempts the last decided. A status that names another exception shows that it was handled too.
    if logged and (last := logged[-1].error):
        return stated if stated and stated.type and stated.message and stated.type not in last.type else last
    return stated or _connection_error(events)


@lru_cache(maxsize=64)
def whole_text(status_message: str | None, error: ParsedException) -> str:
    """The words to classify an error by. A wrapper may give its reason only in its stack trace."""
    return " ".join(part[:_TEXT_READ] for part in (str(error), root_cause(error.stack_trace), status_message) if part)


def _connection_error(events: str | None) -> ParsedException | None:
    """From an event that nothing marks as an error."""
    texts = (_first(event.attributes, ("message",)) or event.name for event in reversed(_events(events)))
    said = next((text for text in texts if is_of_class(text, ErrorClass.DNS, *CONNECTION_ERRORS)), "")
    return _error({}, said)


def _error(fields: Mapping[str, object], said: str) -> ParsedException | None:
    """`said` is often the program's own sentence, such as "call failed", with the error in another field."""
    kind, error, stack = (_first(fields, keys) for keys in (_TYPE, _ERROR, _STACK))
    kind = "" if kind.isdecimal() else _PYTHON_CLASS.sub(r"\1", kind)  # A number is a status, which is read apart.
    if typed := _TYPED.fullmatch(error or said):
        kind, error, said = typed[1], typed[2] or "", said if error and said != error else ""
    message = with_error(said, error)
    if stack and not (kind and message) and (thrown := thrown_in(stack)):
        kind, message = kind or thrown.type, with_error(message, thrown.message)
    return ParsedException(kind, message, stack) if kind or message or stack else None


def _first(fields: Mapping[str, object], keys: tuple[str, ...]) -> str:
    for value in (fields[key] for key in keys if key in fields):
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        if is_an_error(text) and not _SAYS_NOTHING.fullmatch(text):
            return text.strip()
    return ""


def _events(events: str | None) -> list[_Event]:
    found: list[_Event] = []
    parts: Fields = {}
    for event in msgspec.json.decode(events, type=list[_Event]) if events else ():
        if not event.name:  # Jaeger 1 leaves it among the fields.
            event.name = str(event.attributes.pop("event", ""))
        if not event.attributes and (field := _ONE_FIELD.fullmatch(event.name)) and field[2].lstrip()[:1] != "{":
            if not parts or field[1] in parts:
                found.append(_Event(event.time, "", parts := {}))
            parts[field[1]] = field[2]
        else:
            found.append(event if event.attributes else _annotation(event))
            parts = {}
    for event in found:
        event.name = event.name or str(event.attributes.get("event", ""))
    return found


def _annotation(event: _Event) -> _Event:
    text = event.name
    named = _NAME_BEFORE_JSON.match(text)
    fields = _json_in(text) or {key: _unescaped(value) for key, value in _JSON_FIELD.findall(text)}
    if named or (fields and text.startswith("{")):
        return _Event(event.time, named[1] if named else "", fields)
    before, *pairs = _PAIR.split(text)
    return _Event(event.time, "" if "=" in before else before, dict(zip(pairs[::2], pairs[1::2], strict=True)))


def _json_in(text: str) -> Fields:
    """Empty unless it is whole and well formed. The fields may stand under the event's name."""
    if not (text.startswith("{") or _NAME_BEFORE_JSON.match(text)):
        return {}
    try:
        fields = msgspec.json.decode(text[text.find("{") : text.rfind("}") + 1], type=Fields)
    except (msgspec.DecodeError, RecursionError):
        return {}
    inner = next(iter(fields.values())) if len(fields) == 1 and text.startswith("{") else None
    return inner if isinstance(inner, dict) else fields


def _unescaped(text: str) -> str:
    try:
        return msgspec.json.decode(f'"{text}"', type=str)
    except msgspec.DecodeError:
        return text
