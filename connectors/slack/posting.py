"""One request to Slack. The SDK's own would follow a redirect with the token, and wait for a reply that drips."""

import json
import ssl
from collections.abc import Mapping
from functools import cache

from connectors.core.http.interceptor import HttpResponse
from connectors.core.http.posting import Receiver

SLACK = Receiver("Slack", cache(ssl.create_default_context))


def post_json(url: str, message: Mapping[str, object], seconds: float, setting: str) -> HttpResponse:
    headers = {"Content-Type": "application/json;charset=utf-8"}
    return SLACK.post(url, json.dumps(message).encode(), headers, seconds, setting)
