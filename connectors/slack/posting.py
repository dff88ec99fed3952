"""One request to Slack. The SDK's own would follow a redirect with the token, and wait for a reply that drips."""

import json
import ssl
from collections.abc import Mapping
from contextlib import closing
from functools import cache

import httpx

from connectors.core.delivery import NotDelivered
from connectors.core.http.interceptor import HttpResponse
from connectors.core.http.redirects import location_of, redirect_reason
from connectors.core.http.transport import Transport
from connectors.slack.message import unreachable

_system_trust = cache(ssl.create_default_context)


def post(url: str, body: bytes | None, headers: Mapping[str, str], seconds: float, setting: str) -> HttpResponse:
    """`setting` names the one that holds the address. Raises NotDelivered for a redirect, or if no reply came."""

    def read(reply: httpx.Response) -> HttpResponse:
        return HttpResponse(reply.status_code, reply.read(), reply.headers)

    try:
        with closing(Transport(_system_trust)) as transport:
            reply = transport.send("POST", url, body, headers, seconds, read)
    except TimeoutError:
        raise NotDelivered(f"Slack timed out after {seconds:g} s", "outage") from None
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise unreachable(error) from None
    if location := location_of(reply.status, reply.headers):
        raise NotDelivered(f"Slack {redirect_reason(reply.status, location, url, None, setting)}", "setup")
    return reply


def post_json(url: str, message: Mapping[str, object], seconds: float, setting: str) -> HttpResponse:
    return post(url, json.dumps(message).encode(), {"Content-Type": "application/json;charset=utf-8"}, seconds, setting)
