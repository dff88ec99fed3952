"""Access lines as JSON, as key=value pairs or as a record's attributes, in the spellings of the common servers."""

import re
from collections.abc import Mapping
from functools import lru_cache

from connectors.core.parsing.logs.access import AMOUNT, METHOD, UNIT, Access

# For each meaning, its keys in lower case, the best first.
_KEYS = {
    "status": "http.response.status_code http.status_code downstreamstatus response_code res.statuscode status_code"
    " statuscode http_status http.status response.status response.status_code httprequest.status"
    " httpresponse.status meta.res.statuscode properties.statuscode state.statuscode payload.status status",
    "method": "http.request.method http.method request_method requestmethod req.method request.method http_method"
    " httprequest.requestmethod httprequest.method meta.req.method properties.requestmethod state.method"
    " payload.method method",
    "path": "http.route route url.path url.original http.target http.path requestpath request_uri request.uri"
    " request.path req.url httprequest.requesturl httprequest.path meta.req.url properties.requestpath state.path"
    " payload.path path uri url",
    "request": "request request_line",
    "upstream": "upstream_cluster proxy_upstream_name backend_name upstream_host upstream_addr upstream",
    "traefik's upstream": "servicename serviceurl",  # To any other program, a service's name is its own.
    "address": "url uri endpoint",
    "flags": "response_flags termination_state",
    "callee": "peer peer.service service.peer.name callee url.full http.url target_service targetservice"
    " remote_service dependency",
    "direction": "direction span.kind span_kind kind type log_type",
    "logger": "logger logger_name loggername log.logger sourcecontext category component",
}
# With no unit here, a duration counts only if it is written with one, or its server is known by another key.
_DURATIONS = {
    **dict.fromkeys(("request_time", "duration_s", "duration_seconds", "latency_seconds"), "s"),
    **dict.fromkeys(("duration_ms", "durationms", "latency_ms", "latencyms", "elapsed_ms", "response_time_ms"), "ms"),
    **dict.fromkeys(("responsetime", "meta.responsetime", "elapsedmilliseconds", "state.elapsedmilliseconds"), "ms"),
    **dict.fromkeys(("duration_us", "latency_us"), "us"),
    **dict.fromkeys(("event.duration", "duration_ns"), "ns"),
    **dict.fromkeys(("latency_human", "httprequest.latency", "duration", "latency", "response_time", "took"), ""),
    **dict.fromkeys(("elapsed", "properties.elapsed"), ""),
}
_UNIT_BY_KEY = {
    "downstreamstatus": "ns",  # Traefik
    "request.uri": "s",  # Caddy
    "response_code": "ms",  # Envoy
    "controller": "ms",  # Rails's lograge
    "requestpath": "ms",  # Serilog
}
# Polars reads these, to find the rows that are worth a look.
STATUS_FIELD = r'(?i-u:status|status_?code|response_code)":"?[1-5][0-9][0-9][",}]'
STATUS_PAIR = r"status(?:_code)?=[1-5][0-9][0-9](?: |$)"

_HEAD = 2000
_PAIR = re.compile(r'(?<![^ ])([A-Za-z_.]+)=(?:"([^"]*)"|([^ ]*))')
_STATUS = re.compile("[1-5][0-9][0-9]")
_METHOD = re.compile(METHOD)
_OUTGOING = re.compile(r"(?i)out|(?:out(?:going|bound)|egress|external)\w*|(?:http[._-]?)?client(?:[._-]\w+)?")
_CLIENTS_LOGGER = re.compile(r"(?i)http[._-]?client|\b(?:httpx|urllib3|okhttp3?|feign|axios|faraday|guzzle|resty)\b")
# "Outgoing response" and "handler called" are a server's words.
_TELLS_OF_A_CALL = re.compile(
    r"(?i)\b(?:out(?:going|bound)|egress|external|upstream|downstream|remote|sending|sent)"
    r" (?:http |api )?(?:request|call)"
    r"|\b(?:upstream|downstream|external) (?:response|responded|returned)|\bhttp.?client\b|^call(?:ed|ing)\b"
    r"|\b(?:call to|response from|received (?:http )?response)\b|\brequest to (?!/|(?-i:[A-Z]+) /)"
)
_DURATION = re.compile(rf"({AMOUNT}) ?({UNIT})?")


def access_in_pairs(text: str) -> Access | None:
    pairs = {key: quoted or bare for key, quoted, bare in _PAIR.findall(text[:_HEAD])}
    return access_in_fields(pairs, _PAIR.sub("", text[:_HEAD]).strip())


def access_in_fields(fields: Mapping[str, object], message: str) -> Access | None:
    keys, meanings = _spellings(tuple(fields))

    def text(meaning: str) -> str:
        return next((str(fields[key]) for key in meanings[meaning] if fields[key] not in (None, "")), "")

    status, method, path = text("status"), text("method"), text("path")
    if not _STATUS.fullmatch(status) or text("callee") or "://" in text("address").partition("?")[0]:
        return None  # A line that names the other end is of a call that the program made.
    if any(_OUTGOING.fullmatch(str(fields[key])) for key in meanings["direction"]) or _CLIENTS_LOGGER.search(
        text("logger")
    ):
        return None
    # Fields with no message are their own text, and a request's path or agent may hold any words.
    if not message.startswith("{") and _TELLS_OF_A_CALL.search(message[:200].partition('"')[0]):
        return None
    if not (method and path) and " /" in (request := text("request")):
        method, path = request.split(" ")[:2]
    method = method if _METHOD.fullmatch(method) else ""
    if not (method or path.startswith("/") or "res.statuscode" in keys):  # Fastify logs the request apart.
        return None
    upstream = text("traefik's upstream" if "downstreamstatus" in keys else "upstream")
    access = Access(int(status), method, path, upstream=upstream, flags=text("flags"))
    usual = next((unit for name, unit in _UNIT_BY_KEY.items() if name in keys), "")
    for name, unit in _DURATIONS.items():
        if name in keys and (took := _DURATION.fullmatch(str(fields[keys[name]]))) and (took[2] or unit or usual):
            access.duration, access.unit = took[1], took[2] or unit or usual
            break
    return access


@lru_cache(maxsize=1024)
def _spellings(keys: tuple[str, ...]) -> tuple[dict[str, str], dict[str, list[str]]]:
    """The keys by their lower case, and by their meaning."""
    spelt = {key.lower(): key for key in reversed(keys)}
    return spelt, {meaning: [spelt[key] for key in names.split() if key in spelt] for meaning, names in _KEYS.items()}
