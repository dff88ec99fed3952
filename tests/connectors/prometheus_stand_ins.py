"""Stores that differ from Prometheus, each as a proxy that applies the store's rules in front of a real one."""

import re
from urllib.parse import parse_qsl

from tests.servers.network import http
from tests.support.stand_in import Reply, StandIn

_QUERY_PATHS = ("/api/v1/query", "/api/v1/query_range")
_NOTE = 'PromQL info: metric might not be a counter, name does not end in _total/_sum/_count/_bucket: "requests"'


def _parameters(request):
    return request.query | dict(parse_qsl(request.body.decode()))


def thanos_frontend(url, warnings=(_NOTE,)):
    """It floors a range's ends to multiples of the step, in milliseconds, and sends notes among the warnings."""

    def answer(request):
        if request.path not in _QUERY_PATHS:
            return Reply(404, "404 page not found")
        asked = _parameters(request)
        if request.path.endswith("range"):
            start, end, step = (round(float(asked[name]) * 1000) for name in ("start", "end", "step"))
            asked |= {"start": start // step * step / 1000, "end": end // step * step / 1000}
        reply = http.post(url + request.path, data=asked)
        return Reply(reply.status_code, reply.json() | {"warnings": list(warnings)})

    return StandIn(answer)


def google_managed(url):
    """It finds a metric only by its exact name."""

    def answer(request):
        if request.path not in _QUERY_PATHS:
            return Reply(404, "404 page not found")
        asked = _parameters(request)
        if matcher := re.search(r"__name__\s*(=~|!~|!=)", asked["query"]):
            reason = (
                'invalid parameter "query": substitute queries failed: convert vector selector failed: '
                f"{matcher[1]} is an unsupported matchtype for the __name__ label: invalid argument"
            )
            return Reply(400, {"status": "error", "errorType": "bad_data", "error": reason})
        reply = http.post(url + request.path, data=asked)
        return Reply(reply.status_code, reply.json())

    return StandIn(answer)
