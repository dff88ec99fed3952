"""A strict stand-in for PagerDuty: the REST API for incidents and notes, and the Events API that opens them."""

import json
import re
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

from tests.support.stand_in import Reply, StandIn

MAX_NOTE_LENGTH = 25_000
MAX_NOTES = 2000
_PAGING = {"limit", "offset", "total", "sort_by"}
_FILTERS = {"statuses[]", "service_ids[]", "date_range", "since", "until"}


@dataclass
class FakeIncident:
    id: str
    title: str
    service: str
    created_at: datetime
    status: str
    alerts: list = field(default_factory=list)


def default_title(alerts, group_by=("alertname",)):
    common = {name: value for name, value in _in_order(alerts[0]) if all(alert.get(name) == value for alert in alerts)}
    grouped = " ".join(value for name, value in common.items() if name in group_by)
    others = " ".join(value for name, value in common.items() if name not in group_by)
    return f"[FIRING:{len(alerts)}] {grouped} " + (f"({others})" if others else "")


def default_details(alerts, style="text"):
    """`text` is an older Alertmanager's, and `list` or `json` a newer one's. `none` is an event that was too large."""
    lines = ["".join(f" - {name} = {value}\n" for name, value in _in_order(alert)) for alert in alerts]
    texts = [f"Labels:\n{line}Annotations:\n - summary = It is bad\nSource: /graph\n" for line in lines]
    listed = [{"status": "firing", "labels": alert, "annotations": {"summary": "It is bad"}} for alert in alerts]
    if style == "none":
        return {"error": "Custom details have been removed"}
    firing = {
        "text": "".join(texts),
        "grafana": "".join(f"\nValue: A=1\n{text}Silence: /silence\n" for text in texts),
        "list": listed,
        "json": json.dumps(listed),
    }
    return {"firing": firing[style], "num_firing": str(len(alerts)), "resolved": "", "num_resolved": "0"}


class FakePagerDuty(StandIn):
    """`notes` has the texts by incident id. `paging` has each request that could page or change an incident."""

    api_key = "u+test-rest-key"
    from_email = "investigator@example.com"
    routing_key = "0123456789abcdef0123456789abcdef"

    def __init__(self):
        super().__init__(self._answer)
        self.events_url = f"{self.url}/v2/enqueue"
        self.incidents, self.notes, self.paging = {}, {}, []
        self.requests_left, self.reset_seconds = 960, 37
        self.read_only = False
        self._lock = threading.RLock()
        self._current = current = threading.local()

        class Handler(self._server.RequestHandlerClass):
            """Keeps a parameter that is repeated, and sees the methods that change things."""

            def respond(self):
                current.query = parse_qs(urlsplit(self.path).query)
                super().respond()

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

        self._server.RequestHandlerClass = Handler

    @property
    def settings(self):
        return {"url": self.url, "api_key": self.api_key, "from_email": self.from_email}

    def page(self, labels, *, style="text", group_by=("alertname",), title=None, details=None, **how):
        """Page as Alertmanager would, for one label set or a list of them. Returns the incident's id.

        `how` takes `at`, `status`, `service`, `dedup_key`, and `into` for an incident that the alert is grouped in.
        """
        alerts = labels if isinstance(labels, list) else [labels]
        return self._trigger(title or default_title(alerts, group_by), details or default_details(alerts, style), **how)

    def _trigger(self, summary, details, *, dedup_key=None, at=None, status="triggered", service="PSHOP01", into=None):
        with self._lock:
            if known := self._open_alert(dedup_key):
                known["summary"] = summary  # The details stay those of the first event.
                return known["incident"]["id"]
            at = (at or datetime.now(UTC)).replace(microsecond=0)
            name = into or f"Q{len(self.incidents) + 1:013}"
            incident = self.incidents.setdefault(name, FakeIncident(name, summary, service, at, status))
            alert = {
                "type": "alert",
                "alert_key": dedup_key,
                "status": "resolved" if status == "resolved" else "triggered",
                "summary": summary,
                "created_at": _stamp(at),
                "incident": {"id": name, "type": "incident_reference"},
                "body": {"type": "alert_body", "contexts": [], "details": details, "cef_details": {"details": details}},
            }
            incident.alerts.append(alert)
            return name

    def _open_alert(self, key):
        alerts = (
            alert for incident in self.incidents.values() for alert in incident.alerts if alert["status"] != "resolved"
        )
        return next((alert for alert in alerts if alert["alert_key"] == key), None) if key else None

    def _answer(self, request):
        with self._lock:
            adds_note = request.method == "POST" and re.fullmatch(r"/incidents/\w+/notes", request.path)
            if request.method != "GET" and not adds_note:
                self.paging.append(request)
            if (request.method, request.path) == ("POST", "/v2/enqueue"):
                return self._event(json.loads(request.body))
            reply = self._rest(request, self._current.query) if self.requests_left else _error(429, 2020)
            self.requests_left = max(0, self.requests_left - 1)
            limits = {"limit": 960, "remaining": self.requests_left, "reset": self.reset_seconds}
            reply.headers |= {f"ratelimit-{name}": value for name, value in limits.items()}
            return reply

    def _event(self, event):
        payload, key, action = event.get("payload") or {}, event.get("dedup_key"), event.get("event_action")
        incomplete = action == "trigger" and not all(payload.get(name) for name in ("summary", "source", "severity"))
        if event.get("routing_key") != self.routing_key or incomplete:
            return Reply(400, {"status": "invalid event"})
        if action == "trigger":
            self._trigger(payload["summary"], payload.get("custom_details"), dedup_key=key)
        elif action == "resolve" and (alert := self._open_alert(key)):
            alert["status"] = self.incidents[alert["incident"]["id"]].status = "resolved"
        return Reply(202, {"status": "success", "message": "Event processed", "dedup_key": key})

    def _rest(self, request, query):
        if request.headers.get("authorization") != f"Token token={self.api_key}":
            return Reply(401)
        if request.headers.get("accept") != "application/vnd.pagerduty+json;version=2":
            return _error(400, 2001)
        if (request.method, request.path) == ("GET", "/incidents"):
            return self._list_incidents(query)
        found = re.fullmatch(r"/incidents/(\w+)/(\w+)", request.path)
        match found and found[1] in self.incidents and (request.method, found[2]):
            case "GET", "alerts":
                return _one_page("alerts", self.incidents[found[1]].alerts, query, _PAGING)
            case "GET", "notes":
                return Reply(200, {"notes": [{"content": text} for text in self.notes.get(found[1], [])]})
            case "POST", "notes":
                return self._add_note(found[1], request)
        return _error(404, 2100)

    def _list_incidents(self, query):
        now = datetime.now(UTC)
        since = datetime.fromisoformat(query["since"][0]) if "since" in query else now - timedelta(days=30)
        until = datetime.fromisoformat(query["until"][0]) if "until" in query else now
        if not timedelta(0) <= until - since <= timedelta(days=180):
            return _error(400, 2005)
        found = [
            {
                "id": incident.id,
                "title": incident.title,
                "status": incident.status,
                "created_at": _stamp(incident.created_at),
            }
            for incident in self.incidents.values()
            if incident.status in query.get("statuses[]", [incident.status])
            if incident.service in query.get("service_ids[]", [incident.service])
            if query.get("date_range") == ["all"] or since <= incident.created_at <= until
        ]
        return _one_page("incidents", found, query, _PAGING | _FILTERS)

    def _add_note(self, incident, request):
        if self.read_only:
            return _error(403, 2010)
        if request.headers.get("from") != self.from_email:
            return _error(400, 1008)
        content = json.loads(request.body)["note"]["content"].strip()
        fits = 0 < len(content) <= MAX_NOTE_LENGTH and len(self.notes.get(incident, [])) < MAX_NOTES
        if not fits or request.headers.get("content-type") != "application/json":
            return _error(400, 2001)
        self.notes.setdefault(incident, []).append(content)
        return Reply(201, {"note": {"id": "PNOTE01", "content": content}})


def _one_page(name, items, query, known):
    limit, offset = int(query.get("limit", [25])[0]), int(query.get("offset", [0])[0])
    order = query.get("sort_by", ["created_at:asc"])[0]
    if query.keys() - known or limit > 100 or offset + limit > 10_000 or not order.startswith("created_at:"):
        return _error(400, 2001)
    shown = sorted(items, key=lambda item: item["created_at"], reverse=order.endswith(":desc"))[offset : offset + limit]
    more = offset + limit < len(items)
    return Reply(200, {name: shown, "limit": limit, "offset": offset, "more": more, "total": None})


def _error(status, code):
    return Reply(status, {"error": {"message": "Words from the reply", "code": code}})


def _in_order(labels):
    return sorted(labels.items(), key=lambda pair: (pair[0] != "alertname", pair[0]))


def _stamp(time):
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
