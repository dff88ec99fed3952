"""Links that open a search in Grafana, Kibana or OpenSearch Dashboards."""

import json
import re
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from connectors.core.http.links import grafana_link
from connectors.core.telemetry.queries import Window
from connectors.core.telemetry.survey import CoverageGap
from connectors.search.clauses import quoted
from connectors.search.documents import Json
from connectors.search.indices import Indices
from connectors.search.settings import SearchSettings

_AD_HOC_VIEWS_SINCE = "8.5.0"


@dataclass(frozen=True)
class SearchLinks:
    settings: SearchSettings
    indices: Indices
    data_view: str | None

    def to(self, clause: Json, time: str, window: Window) -> str | None:
        text = lucene(clause)
        plugin = "elasticsearch" if self.indices.on_elasticsearch else "grafana-opensearch-datasource"
        panel = {"query": text, "metrics": [{"id": "1", "type": "logs"}], "bucketAggs": [], "timeField": time}
        if (link := grafana_link(self.settings, plugin, panel, window)) or not self.settings.link_url:
            return link
        query = {"language": "lucene", "query": text}
        start, end = (f"{edge:%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z" for edge in (window.start, window.end))
        period, base = {"from": start, "to": end}, self.settings.page_url
        if not self.indices.on_elasticsearch:
            view = {"indexPattern": self.data_view} if self.data_view else {}
            state = _state(_a={"metadata": {**view, "view": "discover"}}, _g={"time": period}, _q={"query": query})
            return f"{base}/app/data-explorer/discover#?{state}"
        if self.data_view:
            return f"{base}/app/discover#/?{_state(_g={'time': period}, _a={'index': self.data_view, 'query': query})}"
        spec = {"id": f"investigator-{self.indices}", "title": str(self.indices), "timeFieldName": time}
        located = json.dumps({"dataViewSpec": spec, "timeRange": period, "query": query}, separators=(",", ":"))
        parameters = {"l": "DISCOVER_APP_LOCATOR", "v": _AD_HOC_VIEWS_SINCE, "p": located}
        return f"{base}/app/r?{urlencode(parameters, quote_via=quote)}"

    def gaps(self, setting: str) -> list[CoverageGap]:
        settings = self.settings
        if not settings.link_url or settings.grafana_datasource or self.data_view or self.indices.on_elasticsearch:
            return []
        problem = "links open the default index pattern of OpenSearch Dashboards, which may be another"
        return [CoverageGap(problem, f"set elasticsearch.{setting} to the id of the index pattern for {self.indices}")]


def lucene(clause: Json) -> str:
    """A clause in the syntax of the search bar. What that cannot say, such as a script, matches everything."""
    return _lucene(clause) or "*"


def _lucene(clause: Json) -> str | None:
    ((kind, body),) = clause.items()
    match kind:
        case "bool" if "should" in body:
            parts = [_lucene(inner) for inner in body["should"]]
            return f"({' OR '.join(filter(None, parts))})" if all(parts) else None
        case "bool" if [next(iter(inner)) for inner in body.get("filter", ())] == ["exists", "regexp"]:
            return _lucene(body["filter"][1])
        case "bool":
            parts = [_lucene(inner) for inner in body.get("filter", ())]
            # On its own a negation matches nothing, so it is taken away from everything.
            parts += [f"(* AND NOT {text})" for inner in body.get("must_not", ()) if (text := _lucene(inner))]
            kept = [part for part in parts if part]
            return f"({' AND '.join(kept)})" if len(kept) > 1 else next(iter(kept), None)
        case "match_none":
            return "(* AND NOT *)"
        case "exists":
            return f"_exists_:{_escaped(body['field'])}"
        case "query_string":
            return f"{_escaped(body['fields'][0])}:({body['query']})"
        case "terms" | "match_phrase" | "regexp" | "wildcard" | "range":
            ((name, wanted),) = body.items()
            return f"{_escaped(name)}:{_value(kind, wanted)}"
    return None


def _value(kind: str, wanted: object) -> str:
    match wanted:
        case str():
            return quoted(wanted)
        case list():
            return f"({' OR '.join(map(quoted, wanted))})"
        case {"gte": least}:
            return f"[{least} TO *]"
        case {"value": str(pattern)} if kind == "wildcard":
            return re.sub(r"\\.|[^\w*]", lambda part: part[0] if len(part[0]) > 1 else f"\\{part[0]}", pattern)
        case {"value": str(pattern)}:
            return f"/{pattern}/"
    raise ValueError(f"no Lucene form for {kind}")


def _escaped(name: str) -> str:
    return re.sub(r"[^\w.@]", r"\\\g<0>", name)


def _state(**parts: Json) -> str:
    return "&".join(f"{name}={quote(_rison(part), safe='(),:!*@')}" for name, part in parts.items())


def _rison(value: Json | str) -> str:
    if isinstance(value, str):
        return "'" + re.sub(r"['!]", r"!\g<0>", value) + "'"
    return "(" + ",".join(f"{key}:{_rison(inner)}" for key, inner in value.items()) + ")"
