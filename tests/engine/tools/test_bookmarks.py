from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from connectors.core.telemetry.identity import Identity
from investigator.domain.bookmark import Position, UnknownPosition
from tests.engine.tools.cursor import Cursor
from tests.support.harness import LAB

NAMES = st.text(min_size=1, max_size=20)


@given(NAMES, st.text(max_size=9), st.integers(0, 4 * 10**18), NAMES)
def test_any_place_survives_being_written_down(name, namespace, time, key):
    position = Position.of(Identity(name, namespace), time, "value", key)
    assert Position.parse(str(position)) == position
    assert str(position).isascii() and " " not in str(position)


@given(st.text() | st.from_regex(r"[a-z/%]{1,9}@\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ(~span\..{1,5})?", fullmatch=True))
def test_any_text_is_a_bookmark_or_is_refused(text):
    with suppress(UnknownPosition):
        assert Position.parse(str(position := Position.parse(text))) == position


@pytest.mark.parametrize(
    ("bookmark", "words"),
    [
        ("gateway@2026-12-25T09:31:59.189Z", "The alert GatewayRequestsFailingOrSlow"),
        ("gateway@2026-12-25T09:31:50.474Z~finding.0f09f554", "gateway fails POST /checkout"),
        ("20261225-0a1b2c3d/1/gateway@2026-12-25T09:31:59.023Z~span.9fd45c-32130099174569b4", "HTTP 502"),
        ("payment@2026-12-25T09:31:59.021Z~value.restarts", "restarts of payment on payment-0 is 1"),
        ("payment@2026-12-25T09:31:54Z~shift.latency_mean", "falls from 24 ms to 8.8 ms"),
        ("payment@2026-12-25T09:31:50.478Z~line.4542959b", "points_per_euro"),
        ("payment@2026-12-25T09:31:50.254Z~change.f815f7cd", "The deploy of payment 1.4.2"),
        ("payment@2026-12-25T09:31:50.481Z~versus.e9b234-3bf77423299cb22e", "1.4.2, against 1.4.1"),
    ],
)
def test_a_bookmark_that_someone_kept_still_opens(bookmark, words):
    assert words in Cursor(LAB / "bad-deploy")("bookmark", bookmark).opened.summary
