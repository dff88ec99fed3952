"""For the libraries that are built on `requests`, whose sessions are made to send through our own client."""

import requests

from connectors.core.http.interceptor import HttpResponse


def response_of(reply: HttpResponse) -> requests.Response:
    response = requests.Response()
    response.status_code, response.encoding, response._content = reply.status, "utf-8", reply.body
    response.headers.update(reply.headers)
    return response
