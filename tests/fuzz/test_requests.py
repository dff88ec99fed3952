"""What arrives over HTTP is refused with InputError, or can be stored and read back."""

import json
from contextlib import suppress
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr

from connectors.core.errors import InputError
from connectors.core.masking import Masker
from connectors.core.telemetry.changes import Change
from connectors.slack.interactions import Submission, interaction_in, is_signed, payload_in
from investigator.domain.feedback import Feedback
from investigator.domain.incident import IncidentFilter
from investigator.domain.rollback import Decision
from investigator.domain.user_input import ReinvestigationRequest, validated
from investigator.incidents.intake.webhook import parse_delivery
from tests.fuzz.inputs import altered, edited, texts
from tests.incidents.intake.bodies import firing, from_grafana, group, resolved

LINKED = firing("Errors", "cart", pod="cart-1") | {"generatorURL": "/graph?g0.expr=up+%3D%3D+0", "fingerprint": "a1"}
DELIVERIES = [group(resolved(LINKED) | {"annotations": {"summary": "token=a"}}), from_grafana(LINKED)]
CHANGE = {
    "time": "2026-03-01T12:00:00Z",
    "service": "cart",
    "type": "deploy",
    "version": "1.10",
    "description": "by ann@example.com",
    "migration": True,
}
FORMS = {
    Feedback: {"by": "ada", "rating": "wrong", "revision": "1", "service": "shop/cart", "kind": "", "fix": "undo"},
    ReinvestigationRequest: {
        "by": "ada",
        "rule_out": "cart, shop/db",
        "look_at": [{"namespace": "shop", "name": "web"}],
    },
    Decision: {"by": "ada"},  # The ledger makes its note storable.
    IncidentFilter: {"q": "cart team=a", "status": "open", "verdict": "", "rating": ""},
}
MEMBER = {"id": "U01", "username": "ada"}
INTERACTIONS = [
    {
        "type": "block_actions",
        "user": MEMBER,
        "trigger_id": "1",
        "response_url": "https://slack.invalid/a",
        "actions": [{"action_id": "right", "value": "a"}],
    },
    {
        "type": "view_submission",
        "user": MEMBER,
        "view": {"callback_id": "a", "state": {"values": {"b": {"fix": {"value": "x", "selected_option": None}}}}},
    },
    {"command": "/investigate", "text": "cart", "user_id": "U01", "user_name": "ada", "channel_id": "C01"},
]


def read_or_refuse(parse, *arguments):
    try:
        return parse(*arguments)
    except InputError as error:
        assert 0 < len(str(error).encode()) < 1000
        return None


def assert_storable(model):
    written = model.model_dump_json()
    assert "\\u0000" not in written.replace("\\\\", "")
    assert type(model).model_validate_json(written) == model


@given(altered(*DELIVERIES).map(json.dumps) | edited([json.dumps(delivery) for delivery in DELIVERIES]))
def test_a_webhook(body):
    if delivery := read_or_refuse(parse_delivery, body.encode(), Masker()):
        assert_storable(delivery)
        assert all(alert.title and alert.masked(Masker()) == alert for alert in delivery.alerts)


@given(altered(CHANGE))
def test_a_change(fields):
    if change := read_or_refuse(validated, Change, json.loads(json.dumps(fields), parse_float=str, parse_int=str)):
        masked = change.masked(Masker())
        assert_storable(masked)
        assert masked.masked(Masker()) == masked


@pytest.mark.parametrize("model", FORMS)
@given(data=st.data())
def test_a_form(model, data):
    if form := read_or_refuse(validated, model, data.draw(altered(FORMS[model]))):
        assert_storable(form)


@given(altered(*INTERACTIONS))
def test_an_interaction_from_slack(payload):
    body = urlencode({"payload": json.dumps(payload)}).encode()
    if interaction := read_or_refuse(lambda: interaction_in(payload_in(body))):
        assert interaction.user.id in str(interaction.user).encode().decode()
        if isinstance(interaction, Submission):
            assert all(isinstance(field, str) for field in interaction.fields.values())


@given(st.binary(max_size=20), texts(), texts("v0=", "a1"))
def test_no_made_up_signature_passes_for_slacks(body, time, signature):
    assert not is_signed(SecretStr("key"), body, {"X-Slack-Request-Timestamp": time, "X-Slack-Signature": signature})
    with suppress(InputError):
        assert isinstance(payload_in(body), dict)
