"""A span's status and kind among its attributes, where OpenTracing's shims and Zipkin's clients put them."""

from collections.abc import Mapping, MutableMapping
from typing import Any

from connectors.core.telemetry import otlp
from connectors.core.telemetry.tables import SpanKind

STATUS_TAG = "otel.status_code"
# Finds the spans that are worth decoding, in the JSON of their attributes.
HAS_TAGS = r'"(?:error|error\.type|otel\.status_code|span\.kind)":'
# OpenTracing's log, and OpenTelemetry's event. Stores can search for a name.
ERROR_EVENTS = ("error", "exception")

_NO_ERROR = frozenset(("", "false", "0", "none", "null", "nil", "<nil>", "-"))
_HTTP_STATUS_KEYS = ("http.response.status_code", "http.status_code")


def is_an_error(value: object) -> bool:
    """Some programs always write the field, with their language's word for nothing."""
    return str(value).strip().lower() not in _NO_ERROR


def tagged_as_failed(tags: Mapping[str, object]) -> bool:
    """OpenTracing's `error` is true or false, and Zipkin's is the message."""
    status = str(tags.get(STATUS_TAG)).upper().removeprefix("STATUS_CODE_")
    if status in ("OK", "ERROR"):
        return status == "ERROR"
    if "error" in tags:
        return is_an_error(tags["error"])
    answered_well = any(str(tags.get(key)).startswith(("1", "2", "3")) for key in _HTTP_STATUS_KEYS)
    return is_an_error(tags.get("error.type")) and not answered_well


def take_status(tags: MutableMapping[str, Any], from_zipkin: bool) -> otlp.SpanStatus:
    """Jaeger's and Zipkin's formats hold a status only as tags. Those that say no more than it does are removed.

    Zipkin defines an empty `error` as a failure with no message. Elsewhere it is a field with nothing to report.
    """
    if from_zipkin and tags.get("error") == "":
        tags["error"] = True
    failed, code = tagged_as_failed(tags), str(tags.pop(STATUS_TAG, ""))
    message = str(tags.pop("otel.status_description", None) or "")
    if failed and str(tags.get("error")).lower() == "true":
        del tags["error"]
    elif failed and not message and is_an_error(tags.get("error")):
        message = str(tags.pop("error"))
    return otlp.SpanStatus(2 if failed else int(code.upper().endswith("OK")), message)


def tagged_kind(tags: Mapping[str, object], kind: int) -> int:
    """A shim leaves every span internal."""
    if kind not in (SpanKind.UNSPECIFIED, SpanKind.INTERNAL):
        return kind
    return int(SpanKind.__members__.get(str(tags.get("span.kind")).upper(), kind))
