"""Rules that a parser of one release's PromQL would refuse."""

import pytest

from connectors.prometheus.promql import range_of, selectors_in, without_threshold


@pytest.mark.parametrize(
    ("measured", "selectors", "seconds"),
    [
        ("rate(calls_total)", ["calls_total"], None),
        ("median(increase_pure(http.server.calls[5m])) by (job)", ["http.server.calls"], 300),
        ('rate(calls_total{code="500" or code="503"}[5i])', ['calls_total{code="500" or code="503"}'], None),
        ("holt_winters(queued[10m], 0.5, 0.5)", ["queued"], 600),
        (r"rate(calls_total{path=~`/\d+`}[$__rate_interval])", [r"calls_total{path=~`/\d+`}"], None),
    ],
)
def test_other_dialects_are_read(measured, selectors, seconds):
    rule = f"{measured} > 1Ki  # Was [1s], or 'more."
    assert (without_threshold(rule), selectors_in(rule), range_of(rule)) == (measured, selectors, seconds)
