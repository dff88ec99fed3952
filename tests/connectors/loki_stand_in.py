"""A strict stand-in for Loki 3: it parses the LogQL that it knows, refuses the rest, and keeps the default limits."""

import json
import re
from dataclasses import dataclass, field

from tests.connectors import world
from tests.connectors.query_text import Refused, Tokens, re2
from tests.support.stand_in import Reply

_SERVICE_FROM = ("service_name", "service", "app", "application", "app_name", "name", "app_kubernetes_io_name")
_SERVICE_FROM += ("container", "container_name", "k8s_container_name", "component", "workload", "job", "k8s_job_name")
_MAX_RANGE = 721 * 3600 * 10**9
_MAX_REQUEST_LINE = 8192  # That of the nginx gateway in Loki's Helm chart.


@dataclass
class Pushed:
    labels: dict
    time: int
    line: str
    metadata: dict = field(default_factory=dict)


def over_otlp(line):
    labels = {"service_name": line.service, "k8s_namespace_name": "shop"}
    metadata = {"k8s_pod_name": "pod-1", "trace_id": world.trace_id(line.trace), "span_id": f"{line.trace:016x}"}
    # The text of a severity is optional.
    error = {"severity_number": "17", "exception_type": "KeyError"}
    metadata |= error if line.level == "ERROR" else {"severity_text": line.level}
    return Pushed(labels, world.nanoseconds(line.second), line.body, metadata)


def loki(pushed=None, *, tenant=None, max_lines=5000, discovers=True, only_queries=False, max_bytes=4 * 2**20):
    """`discovers` adds `service_name` and `detected_level`, as Loki 3 does unless that is turned off."""
    pushed = [over_otlp(line) for line in world.LINES] if pushed is None else pushed
    entries = [_discovered(entry) if discovers else entry for entry in pushed]

    def answer(request):
        route = re.fullmatch(r"/loki/api/v1/(query_range|labels|series|label/(\w+)/values)", request.path)
        if not route or (only_queries and route[1] != "query_range"):
            return Reply(404, "404 page not found")
        if tenant and "x-scope-orgid" not in request.headers:
            return Reply(401, "no org id\n")
        if sum(len(re.sub(r"[^\w .~-]", "%00", value)) for value in request.query.values()) > _MAX_REQUEST_LINE:
            return Reply(414, "414 Request-URI Too Large")
        asked = dict(request.query)
        apart = request.headers.get("x-loki-response-encoding-flags") == "categorize-labels"
        try:
            found = _in_range(entries if not tenant or request.headers["x-scope-orgid"] == tenant else [], asked)
            data = _lines(found, asked, max_lines, apart) if route[1] == "query_range" else _index(found, asked, route)
            if asked:
                raise Refused(f"unknown parameters {list(asked)}")
        except Refused as refusal:
            return Reply(400, str(refusal))
        if (size := len(json.dumps(data))) > max_bytes:
            return Reply(413, f"response larger than the max message size ({size} vs {max_bytes})")
        return Reply(200, {"status": "success"} | ({"data": data} if data else {}))

    return answer


def _discovered(entry):
    name = next((entry.labels[label] for label in _SERVICE_FROM if label in entry.labels), "unknown_service")
    level = "error" if "error" in entry.line.lower() else "unknown"
    return Pushed(
        {**entry.labels, "service_name": name}, entry.time, entry.line, {"detected_level": level} | entry.metadata
    )


def _in_range(entries, asked):
    start, end = asked.pop("start", ""), asked.pop("end", "")
    if not re.fullmatch(r"\d{19} \d{19}", f"{start} {end}"):
        raise Refused("could not parse 'start' and 'end' as nanoseconds")
    start, end = int(start), int(end)
    if end <= start:
        raise Refused("end timestamp must not be before or equal to start time")
    if end - start > _MAX_RANGE:
        raise Refused("the query time range exceeds the limit (limit: 30d1h)")
    return [entry for entry in entries if start <= entry.time < end]


def _lines(entries, asked, max_lines, apart):
    limit = int(asked.pop("limit", 100))
    if limit <= 0 or asked.pop("direction", "backward") != "backward":
        raise Refused("limit must be a positive value")
    if limit > max_lines:
        raise Refused(
            f"max entries limit per query exceeded, limit > max_entries_limit_per_query ({limit} > {max_lines})"
        )
    tokens = Tokens(asked.pop("query", ""))
    entries = _selected(entries, tokens)
    while True:
        if tokens.skip("|~"):
            pattern = re2(tokens.string())
            entries = [entry for entry in entries if pattern.search(entry.line)]
        elif tokens.skip("|"):
            passes = _either(tokens)
            entries = [entry for entry in entries if passes(entry.metadata | entry.labels)]
        else:
            break
    tokens.end()
    streams = {}
    for entry in sorted(entries, key=lambda entry: entry.time)[::-1][:limit]:
        labels, more = (
            (entry.labels, [{"structuredMetadata": entry.metadata}]) if apart else (entry.metadata | entry.labels, [])
        )
        streams.setdefault(tuple(sorted(labels.items())), []).append([str(entry.time), entry.line, *more])
    result = [{"stream": dict(labels), "values": values} for labels, values in sorted(streams.items())]
    return {"resultType": "streams", "result": result, "stats": {}}


def _index(entries, asked, route):
    """The index knows nothing of structured metadata."""
    if route[1] == "series" or "query" in asked:
        tokens = Tokens(asked.pop("match[]" if route[1] == "series" else "query", ""))
        entries = _selected(entries, tokens)
        tokens.end()
    if route[1] == "series":
        return [dict(labels) for labels in {tuple(entry.labels.items()) for entry in entries}]
    if route[2]:
        return sorted({entry.labels[route[2]] for entry in entries if route[2] in entry.labels})
    return sorted({label for entry in entries for label in entry.labels})


def _selected(entries, tokens):
    tokens.expect("{")
    matchers = [_matcher(tokens)]
    while tokens.skip(","):
        matchers.append(_matcher(tokens))
    tokens.expect("}")
    if all(matches({}) for matches in matchers):
        raise Refused(
            "queries require at least one regexp or equality matcher that does not have an empty-compatible value"
        )
    return [entry for entry in entries if all(matches(entry.labels) for matches in matchers)]


def _matcher(tokens, in_filter=False):
    label, operator, value = tokens.take(r"[A-Za-z_]\w*"), tokens.take("=|!=|=~|!~"), tokens.string()
    if "~" not in operator:
        return lambda labels: (labels.get(label, "") == value) == (operator == "=")
    # In a filter, Loki's simplifier drops an empty choice.
    pattern = re2(value.strip("|") if in_filter else value)
    return lambda labels: bool(pattern.fullmatch(labels.get(label, ""))) == (operator == "=~")


def _either(tokens):
    choices = [[_term(tokens)]]
    while (both := tokens.skip("and")) or tokens.skip("or"):
        choices += [] if both else [[]]
        choices[-1].append(_term(tokens))
    return lambda labels: any(all(term(labels) for term in terms) for terms in choices)


def _term(tokens):
    if not tokens.skip("("):
        return _matcher(tokens, in_filter=True)
    inner = _either(tokens)
    tokens.expect(")")
    return inner
