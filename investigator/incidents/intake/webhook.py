"""A webhook's bytes as alerts."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime

from connectors.core.config.documents import parse_json
from connectors.core.errors import BadField
from connectors.core.masking import Masker
from connectors.core.text import decode_text
from investigator.domain.alert import Alert, Delivery
from investigator.domain.user_input import validated

MAX_BODY_BYTES = 16 * 2**20
# In characters. More is cut, not refused, since one wordy template should not lose a group's alerts.
MAX_NAME, MAX_VALUE = 1024, 64 * 1024


def parse_delivery(body: bytes, masker: Masker) -> Delivery:
    """Raises InputError, or BadField where the body is JSON of the wrong shape."""
    content = parse_json(decode_text(body, "body"), "body")
    if not isinstance(content, dict):
        raise BadField("body", "expected a JSON object with a list of alerts")
    delivery, now = validated(Delivery, content), datetime.now(UTC)
    alerts = [_bounded(alert.as_received(now).masked(masker)) for alert in delivery.alerts]
    return delivery.model_copy(update={"alerts": alerts})


def _bounded(alert: Alert) -> Alert:
    """After masking, since half of a secret could no longer be recognised."""
    cut = {
        field: {_cut(name, MAX_NAME): _cut(value, MAX_VALUE) for name, value in pairs.items()}
        for field, pairs in (("labels", alert.labels), ("annotations", alert.annotations))
        if _is_over(pairs)
    }
    return alert.model_copy(update=cut) if cut else alert


def _is_over(pairs: Mapping[str, str]) -> bool:
    return any(len(name) > MAX_NAME or len(value) > MAX_VALUE for name, value in pairs.items())


def _cut(text: str, limit: int) -> str:
    """Texts that differ only past the cut still differ."""
    if len(text) <= limit:
        return text
    end = f"… (cut, {hashlib.sha256(text.encode()).hexdigest()[:8]})"
    return text[: limit - len(end)] + end
