"""A strict stand-in for Tempo: it parses the TraceQL that it knows, refuses the rest, and keeps the default limits."""

import re
import time
from base64 import b64encode
from dataclasses import dataclass, field
from hashlib import sha256

from tests.connectors import world
from tests.connectors.query_text import Refused, Tokens
from tests.support.stand_in import Reply

_MAX_RANGE = 168 * 3600


@dataclass(frozen=True)
class Stored:
    trace: str
    span: world.Span
    resource: dict = field(default_factory=dict)
    events: tuple = ()  # Their names.

    @property
    def attributes(self):
        return {"service.name": self.span.service, **self.resource}


def tempo(stored=None, *, version=(2, 9), tenant=None, max_limit=262_144, only_queries=False, cutoff=30):
    traces = {}
    for record in [Stored(world.trace_id(span.trace), span) for span in world.SPANS] if stored is None else stored:
        traces.setdefault(record.trace, []).append(record)

    def answer(request):
        if tenant and "x-scope-orgid" not in request.headers:
            return Reply(401, "no org id\n")
        try:
            if request.path == "/api/search":
                asked = _clamped(request.query, cutoff) if version >= (3, 0) else request.query
                return Reply(200, _search(_in_range(traces, asked), asked, version, max_limit))
            if request.path == "/api/v2/search/tag/resource.service.name/values" and not only_queries:
                in_range = _in_range(traces, request.query).values()
                names = {record.span.service for spans in in_range for record in spans}
                values = [{"type": "string", "value": name} for name in names][: int(request.query["limit"])]
                return Reply(200, {"metrics": {}} | ({"tagValues": values} if values else {}))
            route = re.fullmatch(r"/api(/v2)?/traces/([^/]+)", request.path)
            if not route or (route[1] and version < (2, 6)):
                return Reply(404, "404 page not found")
            if not re.fullmatch("[0-9a-f]{1,32}", route[2]):
                raise Refused("trace IDs can only contain hex characters")
            trace = route[2].rjust(32, "0")
            groups = [_group(record) for record in _in_range({trace: traces.get(trace)}, request.query).get(trace, ())]
        except Refused as refusal:
            return Reply(400, str(refusal))
        if route[1]:
            return Reply(200, {"trace": {"resourceSpans": groups} if groups else {}, "metrics": {}})
        return Reply(200, {"batches": groups}) if groups else Reply(404)

    return answer


def _clamped(asked, cutoff):
    """The end is moved back to the cutoff. A start that is then past the end becomes the default one."""
    now, start, end = time.time(), int(asked["start"]), int(asked["end"])
    if end > now - cutoff:
        end = now - cutoff
        start = now - 15 * 60 if start > end else start
    return asked | {"start": str(int(start)), "end": str(int(end))}


def _extent(spans):
    starts = [world.nanoseconds(record.span.second) for record in spans]
    return min(starts), max(start + record.span.micros * 1000 for start, record in zip(starts, spans, strict=True))


def _in_range(traces, asked):
    if not re.fullmatch(r"\d{1,10} \d{1,10}", f"{asked.get('start')} {asked.get('end')}"):
        raise Refused("invalid start or end: value out of range")
    start, end = int(asked["start"]), int(asked["end"])
    if end <= start:
        raise Refused(f"http parameter start must be before end. received start={start} end={end}")
    if end - start > _MAX_RANGE:
        raise Refused(f"range specified by start and end exceeds 168h0m0s. received start={start} end={end}")
    extents = {trace: _extent(spans) for trace, spans in traces.items() if spans}
    return {trace: traces[trace] for trace, (a, b) in extents.items() if a <= end * 10**9 and b >= start * 10**9}


def _search(traces, asked, version, max_limit):
    if not set(asked) <= {"q", "start", "end", "limit", "spss"}:
        raise Refused("invalid request: can't specify tags and q in the same query")
    if (limit := int(asked.get("limit", 20))) > max_limit:
        raise Refused(f"limit {limit} exceeds max limit {max_limit}")
    conditions, shown, most_recent = _parse(Tokens(asked.get("q", "")), version)
    hits = []
    for trace, spans in traces.items():
        if matched := [span for span in spans if all(holds(span) for holds in conditions)]:
            start, end = _extent(spans)
            root = next(
                (record.span.service for record in spans if not record.span.parent), "<root span not yet received>"
            )
            listed = [
                {
                    "attributes": world.attributes(
                        {key: record.attributes[key] for key in shown if key in record.attributes}
                    )
                }
                for record in matched[: int(asked.get("spss", 3))]
            ]
            hit = {"traceID": trace.lstrip("0"), "rootServiceName": root, "startTimeUnixNano": str(start)}
            hits.append(hit | {"durationMs": (end - start) // 10**6, "spanSets": [{"spans": listed}]})
    # A block is in the order of its ids, which are random.
    hits.sort(key=lambda hit: hit["startTimeUnixNano"] if most_recent else sha256(hit["traceID"].encode()).digest())
    return {"metrics": {"completedJobs": 1, "totalJobs": 1}} | ({"traces": hits[-limit:]} if hits else {})


def _parse(tokens, version):
    shown, most_recent = [], False
    tokens.expect("{")
    conditions = [_condition(tokens, shown, version)]
    while tokens.skip("&&"):
        conditions.append(_condition(tokens, shown, version))
    tokens.expect("}")
    if version >= (2, 2) and tokens.skip("|"):
        tokens.expect("select", "(")
        shown.append(_attribute(tokens))
        while tokens.skip(","):
            shown.append(_attribute(tokens))
        tokens.expect(")")
    if version >= (2, 4) and tokens.skip("with"):
        tokens.expect("(", "most_recent", "=", "true", ")")
        most_recent = version >= (2, 8)
    tokens.end()
    return conditions, shown, most_recent


def _attribute(tokens):
    return tokens.take(r"resource\.[\w.]+").removeprefix("resource.")


def _condition(tokens, shown, version):
    if version >= (2, 6) and tokens.skip("event"):
        tokens.expect(":", "name", "=~")
        pattern = tokens.string()
        return lambda record: any(re.search(pattern, name) for name in record.events)
    if tokens.skip("status"):
        tokens.expect("=", "error")
        return lambda record: record.span.failed
    if tokens.skip("duration"):
        tokens.expect(">=")
        micros = int(tokens.take(r"\d+us").removesuffix("us"))
        return lambda record: record.span.micros >= micros
    key, operator, value = _attribute(tokens), tokens.take("=|!="), tokens.string()
    shown.append(key)
    # A missing attribute is neither equal nor unequal to anything.
    return lambda record: key in record.attributes and (record.attributes[key] == value) == (operator == "=")


def _group(stored):
    """In protobuf's own JSON, with base64 ids and the names of enums."""
    group = world.otlp_span(stored.span)
    group["resource"]["attributes"] = world.attributes(stored.attributes)
    span = group["scopeSpans"][0]["spans"][0]
    span |= {"traceId": stored.trace, "kind": "SPAN_KIND_SERVER"}
    span |= {"status": {"code": "STATUS_CODE_ERROR"} if stored.span.failed else {}}
    span |= {key: b64encode(bytes.fromhex(value)).decode() for key, value in span.items() if key.endswith("Id")}
    return group
