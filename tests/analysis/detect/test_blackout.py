"""Services that stop together are a gap in monitoring only if nothing still reports on them."""

import pytest

from investigator.analysis.detect.blackout import find_blackout
from tests.analysis.detect.views import series, view_of
from tests.support.shop import ONSET

_STOPPED = ONSET - 200


def stopped(names, signal="up", scraped=True):
    """A Deployment's `up` comes from kube-state-metrics, and has no instance."""
    return [row for name in names for row in series(name, signal, lambda at: at < _STOPPED, f"{name}:80" * scraped)]


def answering(names):
    return [row for name in names for row in series(name, "exporter_up", lambda _: 1, f"{name}:80")]


@pytest.mark.parametrize(
    ("metrics", "is_a_gap"),
    [
        pytest.param(stopped("abc"), True, id="no target answers"),
        pytest.param(stopped("abc", "exporter_up"), True, id="no exporter answers"),
        pytest.param(stopped("abc", scraped=False), False, id="Deployments lose their pods"),
        pytest.param(stopped("abc") + stopped("defg", scraped=False), False, id="some of them were scraped"),
        pytest.param(stopped("abc") + answering("abc"), False, id="exporters say that their stores are down"),
    ],
)
def test_what_is_reported_to_be_down_is_no_gap_in_monitoring(metrics, is_a_gap):
    assert (find_blackout(view_of(metrics=metrics)) is not None) == is_a_gap
