"""A note on each PagerDuty incident that our alerts opened."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import datetime

from connectors.core.delivery import NotDelivered
from connectors.pagerduty.api import PagerDutyApi
from connectors.pagerduty.labels import Labels, comparable
from connectors.pagerduty.matching import groups_in, likeliest_first, matching
from connectors.pagerduty.settings import PagerDutySettings
from connectors.pagerduty.wire import PagerDutyIncident

_MAX_INSPECTED = 40  # Each costs a request.
_MAX_NOTED = 10
_MAX_NOTE_BYTES = 25_000
_CUT_MARK = "…"


def add_note(settings: PagerDutySettings, alerts: Sequence[Mapping[str, str]], since: datetime, text: str) -> list[str]:
    """The ids of the incidents that now have the note, or none if none matches yet. Raises NotDelivered.

    `alerts` are label sets, and `since` is when the earliest began. An incident gets the same text only once.
    """
    content = _truncated(text)
    noted: list[str] = []
    refusal: NotDelivered | None = None
    with closing(PagerDutyApi(settings)) as api:
        for incident in _find(api, [comparable(alert) for alert in alerts], since):
            try:
                # Compares words, in case PagerDuty tidies the spaces between them.
                if content.split() not in (note.split() for note in api.notes(incident)):
                    api.add_note(incident, content)
                noted.append(incident.id)
            except NotDelivered as error:
                if error.fault != "message":
                    raise
                refusal = error  # One that is full of notes must not cost the others theirs.
    if refusal and not noted:
        raise refusal
    return noted


def _find(api: PagerDutyApi, alerts: Sequence[Labels], since: datetime) -> list[PagerDutyIncident]:
    # A short page may be over before our note is ready. An incident that changes meanwhile is listed twice.
    listed = {incident.id: incident for incident in (*api.open_incidents(), *api.resolved_incidents(since))}
    inspected = likeliest_first(listed.values(), alerts, since)[:_MAX_INSPECTED]
    found = matching([group for item in inspected for group in groups_in(item, api.pages(item), since)], alerts)
    return [incident for incident in inspected if incident in found][:_MAX_NOTED]


def _truncated(text: str) -> str:
    """Cut by bytes, so that it fits however PagerDuty counts characters."""
    encoded = text.strip().encode(errors="replace")
    if len(encoded) <= _MAX_NOTE_BYTES:
        return encoded.decode()
    return encoded[: _MAX_NOTE_BYTES - len(_CUT_MARK.encode())].decode(errors="ignore") + _CUT_MARK
