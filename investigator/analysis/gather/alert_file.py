"""Reading alert.json, which people edit. The webhook takes only what Alertmanager sends."""

from typing import Any

from pydantic import AwareDatetime, TypeAdapter, ValidationError

from connectors.core.config.documents import line_of, parse_json, validate
from connectors.core.config.spelling import respelled
from connectors.recording.files import RecordingFile
from connectors.recording.times import read_times
from investigator.domain.alert import Alert, Delivery

_USUAL_TIME = TypeAdapter(AwareDatetime)


def read_alerts(file: RecordingFile) -> list[Alert]:
    text = file.text()
    body = respelled(parse_json(text, file), Delivery)
    alerts = body.get("alerts") if isinstance(body, dict) else None
    if isinstance(alerts, list):
        _respell_times(file, text, alerts)
    return validate(Delivery, body, text, file).alerts


def _respell_times(file: RecordingFile, text: str, alerts: list[Any]) -> None:
    unusual: list[tuple[int, str]] = []
    for index, alert in enumerate(alerts):
        for name in ("startsAt", "endsAt") if isinstance(alert, dict) else ():
            # A firing alert ends in the year 1, or has no end.
            if name == "endsAt" and str(alert.get(name) or "0001").startswith("0001"):
                alert.pop(name, None)
            elif alert.get(name) and not _is_usual(alert[name]):
                unusual.append((index, name))
    places = {str(alerts[index][name]): ("alerts", index, name) for index, name in reversed(unusual)}
    times = read_times(file, {written: line_of(text, place) for written, place in reversed(places.items())})
    for index, name in unusual:
        alerts[index][name] = times[str(alerts[index][name])]


def _is_usual(time: object) -> bool:
    try:
        _USUAL_TIME.validate_python(time)
    except ValidationError:
        return False
    return True
