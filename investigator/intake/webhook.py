"""A webhook's bytes as alerts."""

from connectors.core.errors import BadField
from connectors.core.located import decode_text, parse_json
from connectors.core.masking import Masker
from investigator.domain.alert import Delivery
from investigator.domain.typed import validated

MAX_BODY_BYTES = 16 * 2**20


def parse_delivery(body: bytes, masker: Masker) -> Delivery:
    """Raises InputError, or BadField where the body is JSON of the wrong shape."""
    content = parse_json(decode_text(body, "body"), "body")
    if not isinstance(content, dict):
        raise BadField("body", "expected a JSON object with a list of alerts")
    delivery = validated(Delivery, content)
    return delivery.model_copy(update={"alerts": [alert.masked(masker) for alert in delivery.alerts]})
