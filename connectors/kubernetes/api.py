"""Calls to the Kubernetes API, with every failure as a SourceError.

They go through the official client's connections, which heed a kubeconfig's proxy and TLS name, and ranges in NO_PROXY.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import urllib3.exceptions
from kubernetes.client.api_client import ApiClient
from kubernetes.client.exceptions import ApiException
from pydantic import AliasPath, BaseModel, Field, ValidationError

from connectors.core.errors import SourceError
from connectors.core.http.client import read_capped
from connectors.core.http.deadline import Deadline, InFlight
from connectors.core.http.interceptor import HttpRequest, HttpResponse, through_interceptor
from connectors.core.http.redirects import Redirected, location_of, redirect_reason
from connectors.core.text import load_json
from connectors.kubernetes.credentials import configuration
from connectors.kubernetes.settings import KubernetesSettings
from connectors.kubernetes.sockets import WATCHED_POOLS, watching_sockets
from connectors.kubernetes.source import KUBERNETES

Model = TypeVar("Model", bound=BaseModel)
_Patch = list[dict[str, Any]] | None

PAGE_SIZE = 250
MAX_PAGES = 40
_MAX_REPLY_MEGABYTES = 256  # A page of ConfigMaps, each as large as one may be.

# All that is ever asked for. Secrets are not among them.
_GROUPS = {
    "/api/v1": ("configmaps", "events", "nodes", "persistentvolumeclaims", "pods", "services"),
    "/apis/apps/v1": ("controllerrevisions", "daemonsets", "deployments", "replicasets", "statefulsets"),
    "/apis/argoproj.io/v1alpha1": ("applications",),
    "/apis/autoscaling/v2": ("horizontalpodautoscalers",),
    "/apis/batch/v1": ("jobs",),
    "/apis/cert-manager.io/v1": ("certificates",),
    "/apis/discovery.k8s.io/v1": ("endpointslices",),
}
_JSON = "application/json"
_METADATA_ONLY = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class KubernetesApiError(SourceError):
    """The API answered with an error."""

    def __init__(self, status: int, body: str) -> None:
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            body = str(load_json(body)["message"])
        error = SourceError.from_status(status, body)
        has_expired = status == 410  # Of a page.
        super().__init__(str(error), retry=error.retry or has_expired, down=error.down, status=status)


class _ListPage(BaseModel):
    items: list[dict[str, Any]] | None
    next: str = Field(default="", validation_alias=AliasPath("metadata", "continue"))


def path_of(kind: str, namespace: str | None, name: str = "") -> str:
    group = next(group for group, kinds in _GROUPS.items() if kind in kinds)
    parts = [*(["namespaces", namespace] if namespace is not None else []), kind, *([name] if name else [])]
    return "/".join([group, *(quote(part, safe="") for part in parts)])


@dataclass(frozen=True)
class KubernetesApi:
    """Bypasses the client's models: they drop fields newer than the client, which a rollback must put back."""

    _client: ApiClient
    _timeout: float
    _in_flight: InFlight

    def get(self, model: type[Model], path: str) -> Model:
        return _parse(model, self._call("GET", path, {}))

    def text(self, path: str, **query: str) -> str:
        return self._read("GET", path, query, "*/*")

    def list_all(self, model: type[Model], path: str, *, metadata_only: bool = False, **query: str) -> Iterator[Model]:
        query["limit"] = str(PAGE_SIZE)
        for _ in range(MAX_PAGES):
            page = _parse(_ListPage, self._call("GET", path, query, _METADATA_ONLY if metadata_only else _JSON))
            yield from (_parse(model, item) for item in page.items or ())
            if not page.next:
                return
            query["continue"] = page.next
        # Part of the list would pass for "nothing else changed".
        kind = path.rpartition("/")[2]
        raise SourceError(f"has more than {PAGE_SIZE * MAX_PAGES:,} {kind}; list the namespaces to read")

    def patch(self, path: str, operations: list[dict[str, Any]]) -> None:
        self._call("PATCH", path, {"fieldManager": "incident-investigator"}, patch=operations)

    def _call(self, method: str, path: str, query: dict[str, str], accept: str = _JSON, patch: _Patch = None) -> Any:
        try:
            return load_json(self._read(method, path, query, accept, patch))
        except (ValueError, RecursionError):
            raise SourceError("did not answer with JSON; is this a Kubernetes API?") from None

    def _read(self, method: str, path: str, query: dict[str, str], accept: str, patch: _Patch = None) -> str:
        send = partial(self._send, method, path, query, accept, patch)
        request = HttpRequest(KUBERNETES.name, method, f"{path}?{urlencode(query)}", headers=(("Accept", accept),))
        reply = through_interceptor(request, send) if method == "GET" else send()
        if reply.status != 200:
            raise KubernetesApiError(reply.status, reply.text)
        return reply.text

    def _send(self, method: str, path: str, query: dict[str, str], accept: str, patch: _Patch) -> HttpResponse:
        headers = {"Accept": accept} | ({"Content-Type": "application/json-patch+json"} if patch else {})

        def send(deadline: Deadline) -> HttpResponse:
            request = self._client.param_serialize(
                method, path, None, list(query.items()), headers, patch, auth_settings=["BearerToken"]
            )
            with watching_sockets(deadline):
                response = self._client.call_api(*request, _request_timeout=deadline.left()).response
                with closing(response):  # Once it has been read whole, its connection is back in the pool.
                    body = read_capped(response.stream(decode_content=True), _MAX_REPLY_MEGABYTES, "for one request")
            if location := location_of(response.status, response.headers):
                host, setting = self._client.configuration.host, "the server in the kubeconfig"
                raise Redirected(redirect_reason(response.status, location, host, path, setting), location)
            return HttpResponse(response.status, body, {})

        try:
            return self._in_flight.run(self._timeout, send)
        except urllib3.exceptions.NewConnectionError as error:  # For urllib3, a kind of timeout.
            raise SourceError.unreachable(error) from None
        except (urllib3.exceptions.TimeoutError, TimeoutError):
            raise SourceError.timed_out(self._timeout) from None
        except (urllib3.exceptions.HTTPError, ApiException, OSError) as error:
            raise SourceError.unreachable(error) from None
        except ValueError:  # Its text would quote the token.
            raise SourceError("the credentials cannot be sent: look for a line break in the token", down=True) from None


@contextmanager
def connect(settings: KubernetesSettings) -> Iterator[KubernetesApi]:
    with ApiClient(configuration(settings)) as client, closing(InFlight()) as in_flight:
        client.rest_client.pool_manager.pool_classes_by_scheme = WATCHED_POOLS
        yield KubernetesApi(client, settings.timeout_seconds, in_flight)


def _parse(model: type[Model], value: Any) -> Model:
    try:
        return model.model_validate(value)
    except ValidationError:
        raise SourceError("gave an answer that is not what a Kubernetes API gives") from None
