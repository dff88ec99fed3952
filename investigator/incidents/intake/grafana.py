"""Grafana's webhook: its signature, and its Test button."""

import hmac
import re
from collections.abc import Mapping
from datetime import datetime

from investigator.domain.alert import Delivery
from investigator.domain.settings.grafana import GrafanaSettings


def signature_fault(settings: GrafanaSettings, headers: Mapping[str, str], body: bytes, now: datetime) -> str | None:
    """Why the request cannot be taken as Grafana's, or None if it can."""
    given = headers.get(settings.signature_header, "").strip().lower()
    if not given:
        return f"the header {settings.signature_header} is missing; set the HMAC signature in the contact point"
    signed = hmac.new(settings.hmac_secret.get_secret_value().encode(errors="surrogateescape"), digestmod="sha256")
    skew = 0.0
    if settings.timestamp_header:
        seconds = headers.get(settings.timestamp_header, "")
        if not re.fullmatch(r"[0-9]{1,12}", seconds):
            return f"the header {settings.timestamp_header} must hold the time of sending, in Unix seconds"
        signed.update(f"{seconds}:".encode())
        skew = abs(now.timestamp() - int(seconds))
    signed.update(body)
    if not hmac.compare_digest(given.encode(), signed.hexdigest().encode()):
        return "the signature is wrong; compare the contact point's secret and timestamp header with the settings"
    if skew > settings.max_skew_seconds:
        return f"it was signed {skew:.0f} s from now, over grafana.max_skew_seconds; check both clocks"
    return None


def is_test(delivery: Delivery) -> bool:
    """The name alone is not enough: people fire a TestAlert through Alertmanager to see it investigated."""
    return delivery.version == "1" and all(
        alert.name == "TestAlert" and alert.labels.get("instance") == "Grafana" for alert in delivery.alerts
    )
