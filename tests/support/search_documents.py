"""Lines and spans as each shipper stores them in Elasticsearch or OpenSearch, and a way to store them."""

import json
from dataclasses import dataclass
from datetime import timedelta

from tests.connectors import world
from tests.servers.network import http

KEYWORDS = {"dynamic_templates": [{"all": {"match_mapping_type": "string", "mapping": {"type": "keyword"}}}]}


def store(url, index, documents, mappings=None, shards=1):
    mappings = dict(mappings or {})
    mappings["properties"] = {"@timestamp": {"type": "date"}} | mappings.get("properties", {})
    settings = {"number_of_shards": shards, "number_of_replicas": 0, "translog.durability": "async"}
    http.put(f"{url}/{index}", json={"settings": settings, "mappings": mappings}, timeout=60).raise_for_status()
    if bulk := "".join(f'{{"index":{{}}}}\n{json.dumps(document)}\n' for document in documents):
        headers = {"Content-Type": "application/x-ndjson"}
        reply = http.post(f"{url}/{index}/_bulk?refresh=true", content=bulk, headers=headers, timeout=120).json()
        assert not reply["errors"], next(item for item in reply["items"] if "error" in item["index"])


def remove(url, indices):
    http.delete(f"{url}/{','.join(indices)}", timeout=60).raise_for_status()


def iso(second, micros=0):
    return (world.at(second) + timedelta(microseconds=micros)).isoformat()


def container_line(second, text, pod="pay-0", container="main", namespace="shop", labels=None, **merged):
    """As Fluent Bit's Kubernetes filter leaves it."""
    kubernetes = {"pod_name": pod, "container_name": container, "namespace_name": namespace, "labels": labels}
    kubernetes = {key: value for key, value in kubernetes.items() if value}
    return {"@timestamp": iso(second), "log": text, "stream": "stdout", "kubernetes": kubernetes} | merged


def _written(line):
    fields = {"level": line.level, "msg": line.body, "trace_id": world.trace_id(line.trace)}
    return fields | {"span_id": f"{line.trace:016x}"}


def _fluent_bit(line, text, label="app.kubernetes.io/name", **merged):
    return container_line(line.second, text, "pod-1", labels={label: line.service}, **merged)


def fluent_bit_json(line):
    return _fluent_bit(line, json.dumps(_written(line), ensure_ascii=False) + "\n")


def fluent_bit_merged(line):
    return _fluent_bit(line, json.dumps(_written(line), ensure_ascii=False), "app_kubernetes_io/name", **_written(line))


def fluent_bit_merged_alone(line):
    """With keep_log off."""
    return {key: value for key, value in _fluent_bit(line, "", "app", **_written(line)).items() if key != "log"}


def _plain(line):
    return f"\x1b[31m{line.level.upper()}\x1b[0m {line.body} trace_id:{world.trace_id(line.trace)}"


def fluent_bit_plain(line):
    """With no labels, so that only the pod names the service."""
    return container_line(line.second, _plain(line), f"{line.service}-7d9f8b6c5d-x2k4p")


def filebeat(line):
    kubernetes = {"namespace": "shop", "pod": {"name": "pod-1"}, "container": {"name": "main"}}
    kubernetes["labels"] = {"app_kubernetes_io/name": line.service}
    text = " ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in _written(line).items())
    return {"@timestamp": iso(line.second), "message": text, "log": {"offset": line.trace}, "kubernetes": kubernetes}


def ss4o_line(line):
    return {
        "@timestamp": iso(line.second),
        "body": line.body,
        "severity": {"text": line.level},
        "traceId": world.trace_id(line.trace),
        "spanId": f"{line.trace:016x}",
        "resource": {"service.name": line.service, "k8s.namespace.name": "shop", "k8s.pod.name": "pod-1"},
        "attributes": {"exception.type": "KeyError"} if line.level == "ERROR" else {},
    }


@dataclass(frozen=True)
class PlacedSpan(world.Span):
    namespace: str = ""
    thrown: str = ""


def _resource(span, dot="."):
    namespace = getattr(span, "namespace", "")
    named = {"service.name": span.service} | ({"k8s.namespace.name": namespace} if namespace else {})
    return {key.replace(".", dot): value for key, value in named.items()}


def _thrown(span):
    return [{"exception.type": span.thrown}] if getattr(span, "thrown", "") else []


def _ids(span, trace, own, parent):
    ids = {trace: world.trace_id(span.trace), own: f"{span.id:016x}"}
    return ids | ({parent: f"{span.parent:016x}"} if span.parent else {})


def otel_span(span):
    return _ids(span, "trace_id", "span_id", "parent_span_id") | {
        "@timestamp": f"{world.nanoseconds(span.second) // 10**6}.000000",
        "name": "charge",
        "kind": "Server",
        "duration": span.micros * 1000,
        "status": {"code": "Error"} if span.failed else {},
        "attributes": {"http.route": "/charge"},
        "resource": {"attributes": _resource(span)},
    }


def otel_events(span):
    shared = {key: value for key, value in otel_span(span).items() if key.endswith(("@timestamp", "_id", "resource"))}
    return [shared | {"event_name": "exception", "attributes": thrown} for thrown in _thrown(span)]


def ss4o_span(span):
    return _ids(span, "traceId", "spanId", "parentSpanId") | {
        "@timestamp": "0001-01-01T00:00:00Z",
        "startTime": iso(span.second),
        "endTime": iso(span.second, span.micros),
        "name": "charge",
        "kind": "Server",
        "status": {"code": "Error" if span.failed else "Unset", "message": ""},
        "attributes": {"http.route": "/charge"},
        "resource": _resource(span),
        "events": [{"name": "exception", "@timestamp": iso(span.second), "attributes": e} for e in _thrown(span)],
    }


def data_prepper_span(span):
    events = [{"exception@type": thrown["exception.type"]} for thrown in _thrown(span)]
    return _ids(span, "traceId", "spanId", "parentSpanId") | {
        "startTime": iso(span.second),
        "endTime": iso(span.second, span.micros),
        "durationInNanos": span.micros * 1000,
        "serviceName": span.service,
        "name": "charge",
        "kind": "SPAN_KIND_SERVER",
        "status.code": 2 if span.failed else 0,
        "span.attributes.http@route": "/charge",
        "events": [{"name": "exception", "time": iso(span.second), "attributes": event} for event in events],
        **{f"resource.attributes.{key}": value for key, value in _resource(span, "@").items()},
    }


def jaeger_span(span, as_fields=False):
    def listed(values):
        kinds = {True: ("bool", "true")}
        typed = {key: kinds.get(value, ("string", value)) for key, value in values.items()}
        return [{"key": key, "type": kind, "value": value} for key, (kind, value) in typed.items()]

    def tags(values):
        return {"tag": {k.replace(".", "@"): v for k, v in values.items()}} if as_fields else {"tags": listed(values)}

    start, ids = world.nanoseconds(span.second) // 1000, _ids(span, "traceID", "spanID", "parentSpanID")
    if span.parent and not as_fields:
        ids["references"] = [{"refType": "CHILD_OF", "traceID": ids["traceID"], "spanID": ids.pop("parentSpanID")}]
    place = {key: value for key, value in _resource(span).items() if key != "service.name"}
    return ids | {
        "operationName": "charge",
        "startTime": start,
        "startTimeMillis": start // 1000,
        "duration": span.micros,
        "process": {"serviceName": span.service, **tags(place)},
        "logs": [{"timestamp": start, "fields": listed({"event": "exception", **thrown})} for thrown in _thrown(span)],
        **tags({"span.kind": "server", "http.route": "/charge"} | ({"error": True} if span.failed else {})),
    }


_NESTED = {"type": "nested"}
JAEGER_MAPPINGS = {
    "dynamic_templates": [
        *KEYWORDS["dynamic_templates"],
        {"tags": {"path_match": "tag.*", "mapping": {"type": "keyword"}}},
    ],
    "properties": {
        "startTimeMillis": {"type": "date", "format": "epoch_millis"},
        "tags": _NESTED,
        "logs": _NESTED | {"properties": {"fields": _NESTED}},
        "process": {"properties": {"tags": _NESTED}},
    },
}
DATA_PREPPER_MAPPINGS = KEYWORDS | {"properties": {"startTime": {"type": "date_nanos"}, "events": _NESTED}}
