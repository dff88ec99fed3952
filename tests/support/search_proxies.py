"""What may stand between us and a search server."""

from dataclasses import replace

from tests.servers.network import http
from tests.support.stand_in import Reply

GRAFANA_PATH = "/api/datasources/proxy/uid/logs"


def forwarding(url):
    def answer(request):
        headers = {name: value for name, value in request.headers.items() if name == "content-type"}
        reply = http.request(
            request.method, url + request.path, params=request.query, content=request.body, headers=headers
        )
        return Reply(reply.status_code, reply.content, {"Content-Type": "application/json"})

    return answer


def only_search(server):
    return lambda request: server(request) if request.path.endswith("/_search") else Reply(404)


def grafana(server):
    def answer(request):
        path = request.path.removeprefix(GRAFANA_PATH)
        if request.method == "POST" and path != "/_msearch":
            return Reply(403, {"message": "posts not allowed on proxied Elasticsearch datasource except on /_msearch"})
        return server(replace(request, path=path))

    return answer


def forbidding(name, server):
    """OpenSearch's security plugin refuses the whole of a request that takes in a forbidden index."""
    refusal = Reply(403, {"error": {"type": "security_exception", "reason": "no permissions"}, "status": 403})
    return lambda request: refusal if name in request.path else server(request)
