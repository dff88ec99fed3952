"""Webhook bodies, as Alertmanager writes them. Times are minutes after the made-up shop's alert."""

import hashlib
import hmac

from tests.support.shop import ALERT, at

NEVER = "0001-01-01T00:00:00Z"


def minute(number):
    return at(ALERT + 60 * number)


def firing(name, service=None, start=0, **labels):
    labels = {"alertname": name, **({"service": service} if service else {}), **labels}
    return {"status": "firing", "labels": labels, "startsAt": minute(start).isoformat(), "endsAt": NEVER}


def resolved(alert, end=5):
    return alert | {"status": "resolved", "endsAt": minute(end).isoformat()}


def group(*alerts, key="{}:{}"):
    status = "firing" if any(alert.get("status", "firing") == "firing" for alert in alerts) else "resolved"
    return {"version": "4", "groupKey": key, "status": status, "alerts": list(alerts)}


def from_grafana(*alerts, key="{}:{}"):
    page = "http://grafana.invalid"
    extras = {
        "generatorURL": f"{page}/alerting/grafana/abc/view?orgId=1",
        "silenceURL": f"{page}/alerting/silence/new?alertmanager=grafana",
        "dashboardURL": f"{page}/d/shop?orgId=1",
        "panelURL": "",
        "values": {"A": 0.4, "B": 1},
        "valueString": "[ var='A' labels={password=hunter2} value=0.4 ]",
        "ruleUID": "abc",
        "orgId": 1,
    }
    envelope = {"version": "1", "orgId": 1, "state": "alerting", "title": "[FIRING:1]", "message": "**Firing**"}
    return group(*(extras | alert for alert in alerts), key=key) | envelope


def signed(body, secret, header="X-Grafana-Alerting-Signature", time=None):
    """Grafana's headers. `time` is a header's name and its value."""
    message = f"{time[1]}:".encode() + body if time else body
    return {header: hmac.new(secret.encode(), message, hashlib.sha256).hexdigest(), **dict([time] if time else [])}


def _form(name, **changes):
    return firing(name, name) | changes


# Each has a name or a service of its own, so that it opens its own incident.
ORDINARY = {
    "empty link": _form("empty-link", generatorURL=""),
    "relative link": _form("relative-link", generatorURL="/graph?g0.expr=up+%3D%3D+0&g0.tab=1"),
    "link with no host": _form("hostless-link", generatorURL="http://:9090/graph?g0.expr=up"),
    "link that is no URL": _form("broken-link", generatorURL="http://[oops"),
    "null link": _form("null-link", generatorURL=None),
    "null annotations": _form("null-annotations", annotations=None),
    "one label": firing("OneLabel"),
    "no alertname": _form("x", labels={"service": "nameless"}),
    "no service": firing("NoService", severity="page", instance="10.0.0.1:9100"),
    "nine fractional digits": _form("nanoseconds", startsAt="2026-03-01T13:11:00.123456789+01:00"),
    "never seen firing": resolved(_form("already-over")),
    "quotes and backslashes": firing('Say "hi"', "a\"b\\c'd{e}|<!channel>", path="C:\\new\\table\n"),
    "other scripts": firing("支付失败", "خدمة-платёж-🔥"),
    "Grafana's extras": _form("grafana", values=None, valueString="[ var='A' value=1 ]", silenceURL="/silence"),
    "a start in the future": _form("skewed", startsAt="2199-01-01T00:00:00Z"),
}
