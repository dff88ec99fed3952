import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from connectors.core.errors import InputError
from connectors.core.masking import Masker
from connectors.core.telemetry.identity import Identity
from investigator.analysis.gather.recording import Recording
from investigator.domain.alert import Alert
from investigator.incidents.intake.webhook import parse_delivery
from tests.incidents.intake.bodies import firing, from_grafana, group
from tests.support.shop import Shop


def parsed(alert, **envelope):
    return parse_delivery(json.dumps(group(alert) | envelope).encode(), Masker()).alerts[0]


def test_the_year_one_is_no_end():
    assert parsed(firing("Errors")).ends_at is None


def test_an_alert_with_no_status_takes_its_groups():
    alert = {name: value for name, value in firing("Errors").items() if name != "status"}
    assert parsed(alert, status="resolved").status == "resolved"


def test_a_missing_fingerprint_comes_from_the_labels_in_any_order():
    one, reordered, other = firing("A", a="1", b="2"), firing("A", b="2", a="1"), firing("A", a="1", b="3")
    assert parsed(one).fingerprint == parsed(reordered).fingerprint != parsed(other).fingerprint


@pytest.mark.parametrize(
    ("labels", "subject"),
    [
        ({"service": "cart", "job": "exporter", "namespace": "shop"}, Identity("cart", "shop")),
        ({"job": "shop/cart", "cluster": "east"}, Identity("cart", "shop", "east")),
        ({"service": "", "app": "cart"}, Identity("cart")),
        ({"service": "orders@db.example.com"}, Identity("orders@db.example.com")),
        ({"instance": "10.0.0.1:9100"}, None),
        ({"service": "cart", "job": "pushgateway", "exported_job": "nightly"}, Identity("cart")),
        ({"service": "relay", "job": "relay", "exported_job": "shop/cart"}, Identity("cart", "shop")),
        ({"deployment": "cart", "application": "shop"}, Identity("cart")),
        ({"job": "cart", "app_kubernetes_io_name": "chart"}, Identity("cart")),
        ({"job": "kubelet", "pod": "cart-7d9f8b6c5d-x2k4p"}, Identity("cart")),
    ],
)
def test_the_subject(labels, subject):
    assert parsed(firing("Errors") | {"labels": labels}).subject == subject


@pytest.mark.parametrize("label", ["target", "job", "service", "alertname"])
def test_a_secret_is_masked_in_any_label(label):
    alert = parsed(firing("Errors") | {"labels": {label: "postgres://app:hunter2@db/shop"}})
    assert "hunter2" not in alert.model_dump_json()
    assert alert.masked(Masker()) == alert


def test_grafanas_body_saved_as_alert_json_gives_the_same_alert(tmp_path):
    body = from_grafana(firing("Errors", "cart"))
    saved = Recording.open(Shop(signals=("metrics",), seconds=30).write(tmp_path, body), Masker("key"))
    assert saved.alerts == parse_delivery(json.dumps(body).encode(), Masker("key")).alerts


_TEXT = st.text(st.characters() | st.sampled_from("\x00\ud800"), max_size=8)
_ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXT, inner, max_size=3),
    max_leaves=5,
)


@pytest.mark.parametrize("field", [field.alias for field in Alert.model_fields.values()])
@given(value=_ANYTHING)
def test_any_value_is_refused_by_name_or_can_be_stored(field, value):
    try:
        alert = parsed(firing("Errors", "cart") | {field: value})
    except InputError as error:
        assert str(error).encode().startswith(f"alerts[0].{field}".encode())
    else:
        stored = alert.model_dump_json()
        assert "\\u0000" not in stored
        assert Alert.model_validate_json(stored) == alert
