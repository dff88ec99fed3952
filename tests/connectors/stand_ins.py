"""Strict stand-ins for the servers that cannot be installed: they refuse what the real ones refuse."""

import json
import re
from datetime import datetime
from fnmatch import fnmatchcase
from urllib.parse import unquote

from tests.connectors import world
from tests.support.stand_in import Reply

_V3_PARAMETERS = {"service_name", "start_time_min", "start_time_max", "search_depth", "num_traces"}
_V3_PARAMETERS |= {"duration_min", "attributes"}


def modern_jaeger(request):
    """Jaeger after 2.20, whose legacy search is gone."""

    def error(status, message):
        return Reply(status, {"error": {"httpCode": status, "message": message}})

    if request.path != "/api/v3/traces":
        return Reply(404, "404 page not found")
    asked = {name.removeprefix("query."): value for name, value in request.query.items() if name.startswith("query.")}
    try:
        start, end = (datetime.fromisoformat(asked[f"start_time_{edge}"]) for edge in ("min", "max"))
        shortest = int(asked.get("duration_min", "0us").removesuffix("us"))
        tags = json.loads(asked.get("attributes", "{}"))
    except (KeyError, ValueError) as problem:
        return error(400, f"malformed parameter {problem}")
    if not (start.tzinfo and end.tzinfo and set(asked) <= _V3_PARAMETERS and tags in ({}, {"error": "true"})):
        return error(400, "malformed parameter")
    found = {
        span.trace
        for span in world.SPANS
        if span.service == asked["service_name"] and start <= world.at(span.second) <= end
        if span.micros >= shortest and (span.failed or not tags)
    }
    if not found:
        return error(404, "No traces found")
    kept = sorted(found)[-int(asked.get("search_depth", 100)) :]
    return Reply(200, {"result": {"resourceSpans": [world.otlp_span(s) for s in world.SPANS if s.trace in kept]}})


def jaeger_on_clickhouse(groups):
    """Version 3 of the API over these OTLP groups, of one span each.

    `error` is an attribute like any other, and the limit takes the first rows in the order of the table.
    """

    def row(group):
        span = group["scopeSpans"][0]["spans"][0]
        pairs = [*group["resource"]["attributes"], *span["attributes"]]
        attributes = {pair["key"]: str(*pair["value"].values()) for pair in pairs}
        start, end = int(span["startTimeUnixNano"]), int(span["endTimeUnixNano"])
        return attributes["service.name"], span["name"], start, end - start, span["traceId"], attributes

    rows = sorted(((row(group), group) for group in groups), key=lambda pair: pair[0][:3])

    def answer(request):
        if request.path != "/api/v3/traces":
            return Reply(404, "404 page not found")
        asked = {name.removeprefix("query."): value for name, value in request.query.items()}
        earliest, latest = (
            round(datetime.fromisoformat(asked[f"start_time_{edge}"]).timestamp() * 1e6) * 1000
            for edge in ("min", "max")
        )
        if earliest >= latest:
            return Reply(400, {"error": {"httpCode": 400, "message": "start_time_min must be before start_time_max"}})
        shortest = int(asked.get("duration_min", "0us").removesuffix("us")) * 1000
        wanted = json.loads(asked.get("attributes", "{}"))
        found = dict.fromkeys(
            trace
            for (service, _, start, duration, trace, attributes), _ in rows
            if service == asked["service_name"] and earliest <= start <= latest and duration >= shortest
            if wanted.items() <= attributes.items()
        )
        if not (kept := set(list(found)[: int(asked["search_depth"])])):
            return Reply(404, {"error": {"httpCode": 404, "message": "No traces found"}})
        return Reply(200, {"result": {"resourceSpans": [group for columns, group in rows if columns[4] in kept]}})

    return answer


_INDEX = "logs-app-default"
_SEARCH_KEYS = {"query", "sort", "size", "track_total_hits", "timeout", "_source", "terminate_after"}


def elasticsearch(major, documents=None):
    """Elasticsearch with ECS documents under an index template, so that every field is a keyword."""
    documents = [world.ecs_document(line) for line in world.LINES] if documents is None else documents
    stored = [dict(_fields(document)) for document in documents]
    mapped = {name for fields in stored for name in fields}

    def error(status, kind):
        return status, {"error": {"root_cause": [{"type": kind, "reason": kind}], "type": kind}, "status": status}

    def resolve(index):
        """Whether the one index is among these. None if one that is named outright does not exist."""
        names = index.split(",")
        return any(fnmatchcase(_INDEX, n) for n in names) if all("*" in n or n == _INDEX for n in names) else None

    def field_caps(index, asked):
        names = [name for name in mapped if resolve(index) and any(fnmatchcase(name, item) for item in asked)]
        kinds = {name: "date" if name == "@timestamp" else "keyword" for name in names}
        return 200, {"fields": {name: {kind: {"type": kind, "searchable": True}} for name, kind in kinds.items()}}

    def search(index, body):
        if resolve(index) is None:
            return error(404, "index_not_found_exception")
        too_long = any(len(value) > 1000 for value in re.findall(r'"value": "(.*?)"[,}]', json.dumps(body)))
        if body.get("size", 10) > 10_000 or not set(body) <= _SEARCH_KEYS or too_long:
            return error(400, "illegal_argument_exception")
        if not resolve(index):
            return 200, {"_shards": {"total": 0, "failed": 0}, "hits": {"hits": []}}
        found = [(_millis(fields), n) for n, fields in enumerate(stored) if _matches(body["query"], fields)]
        found.sort(reverse="sort" in body and body["sort"][0]["@timestamp"]["order"] == "desc")
        kept = set(body.get("_source", mapped) or ())
        hits = [
            {"_index": _INDEX, "_id": str(n), "sort": [time * 10**6, n]}
            | {"_source": {name: value for name, value in stored[n].items() if name in kept}}
            for time, n in found[: body.get("size", 10)]
        ]
        return 200, {"timed_out": False, "_shards": {"total": 1, "failed": 0}, "hits": {"hits": hits}}

    def route(request):
        content_type = request.headers.get("content-type", "")
        if major < 9 and "compatible-with=9" in request.headers.get("accept", "") + content_type:
            return error(400, "media_type_header_exception")
        if request.path in ("", "/"):
            return 200, {"version": {"number": f"{major}.1.0"}, "tagline": "You Know, for Search"}
        index, _, action = unquote(request.path.strip("/")).rpartition("/")
        if action == "_field_caps":
            # Only the URL's value is split at its commas. In the body, a string is one name.
            in_url = request.query.get("fields")
            asked = in_url.split(",") if in_url else json.loads(request.body)["fields"]
            if resolve(index) is None:
                return error(404, "index_not_found_exception")
            return field_caps(index, [asked] if isinstance(asked, str) else asked)
        if action == "_msearch" and "ndjson" in content_type and request.body.endswith(b"\n"):
            header, body = map(json.loads, request.body.splitlines())
            return 200, {"responses": [search(header["index"], body)[1]]}
        if action == "_search" and "json" in content_type:
            return search(index, json.loads(request.body))
        return error(400, "illegal_argument_exception")

    return lambda request: Reply(*route(request), {"X-Elastic-Product": "Elasticsearch"})


def _fields(document, prefix=""):
    for key, value in document.items():
        yield from _fields(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _millis(fields):
    return round(datetime.fromisoformat(fields["@timestamp"]).timestamp() * 1000)


def _matches(query, fields):
    ((kind, clause),) = query.items()
    if kind == "bool":
        return (
            all(_matches(part, fields) for part in clause.get("filter", ()))
            and not any(_matches(part, fields) for part in clause.get("must_not", ()))
            and sum(_matches(part, fields) for part in clause.get("should", ()))
            >= clause.get("minimum_should_match", 0)
        )
    if kind in ("match_all", "match_none"):
        return kind == "match_all"
    if kind == "exists":
        return clause["field"] in fields
    if kind == "query_string":
        return fields.get(*clause["fields"]) in map(json.loads, clause["query"].split(" OR "))
    ((field, wanted),) = clause.items()
    if kind == "terms" or field not in fields:
        return field in fields and fields[field] in wanted
    if kind == "match_phrase":
        return fields[field] == wanted
    if kind in ("wildcard", "regexp"):
        parts = re.findall(r"\\?.", wanted["value"]) if kind == "wildcard" else ()
        pattern = "".join({"*": ".*", "?": "."}.get(part, re.escape(part[-1])) for part in parts) or wanted["value"]
        return bool(re.fullmatch(pattern, fields[field], re.IGNORECASE if wanted.get("case_insensitive") else 0))
    assert (kind, wanted["format"]) == ("range", "epoch_millis")
    return wanted["gte"] <= _millis(fields) <= wanted["lte"]
