import re

from fastapi.testclient import TestClient


def form_key(page):
    return re.search(r'name="form_key" value="([^"]+)"', page.text)[1]


def signed_in(service, token):
    client = TestClient(service.app, follow_redirects=False)
    return client, client.post("/login", data={"form_key": form_key(client.get("/")), "by": "Ada", "token": token})
