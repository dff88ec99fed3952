"""Three days of a rule's measure, read each minute, with the alert at second 0."""

from datetime import timedelta

import numpy as np
import pytest

from connectors.core.telemetry.queries import Window
from connectors.core.telemetry.tables import SECOND, to_nanoseconds
from connectors.prometheus.thresholds import Threshold
from investigator.analysis.detect.threshold_history import Condition, threshold_history
from investigator.domain.problem import AlertRule, Problem
from tests.support.shop import START

HOUR, DAY = 3600, 86_400
SECONDS = np.arange(-3 * DAY, 61, 60)
TIMES = to_nanoseconds(START) + SECONDS * SECOND
NOISE = np.random.default_rng(1).normal(0, 0.02, len(SECONDS))
# It crosses 0.33 now and then, as it does at the alert.
NOISY = np.where(SECONDS == 0, 0.335, 0.3 + NOISE)
EVERY_HOUR = (SECONDS + 120) % HOUR < 300

SWELL = 0.3 + 0.04 * np.cos(SECONDS / HOUR * 2 * np.pi)  # Above 0.33 for 12 minutes of each hour.


def swell_then(level, minutes):
    return np.where(-minutes * 60 < SECONDS, level, SWELL)


def condition(values, operator=">", threshold=0.33, for_seconds=0, rows=slice(None)):
    problem = Problem(
        title="",
        subjects=(),
        fired_at=START,
        window=Window(start=START - timedelta(hours=1), end=START + timedelta(minutes=1)),
        step_seconds=60,
        range_seconds=60,
        rule=AlertRule(expression="", for_seconds=for_seconds),
    )
    return Condition(Threshold(f"x{threshold}", operator, threshold), TIMES[rows], values[rows], 60, problem)


@pytest.mark.parametrize(
    ("state", "measure"),
    [
        ("within_usual_range", condition(NOISY)),
        ("within_usual_range", condition(NOISY, rows=SECONDS > -HOUR, threshold=0.31)),
        ("within_usual_range", condition(-NOISY, "<", -0.33)),
        ("within_usual_range", condition(0.2 + 0.15 * np.cos(SECONDS / DAY * 2 * np.pi), for_seconds=600)),
        ("within_usual_range", condition(np.where(EVERY_HOUR, 6.0, 5.0), ">=", 6)),
        ("always_crossed", condition(NOISY, threshold=0.1)),
        ("too_little_history", condition(NOISY, threshold=0.1, rows=SECONDS > -HOUR)),
        ("drifted", condition(0.34 + 0.08 * SECONDS / DAY + NOISE / 9)),
        ("drifted", condition(np.where(SECONDS > -5 * HOUR, NOISY, NOISY - 0.2))),
        # Faults that come again and again are not usual, even where they fill half of the time.
        ("recurring", condition(np.where(EVERY_HOUR, 0.9, 0.05 + NOISE / 9))),
        ("recurring", condition(np.where((SECONDS + 120) % 600 < 360, 0.6, 1.0), "<", 0.95)),
        ("recurring", condition(np.where(SECONDS > -120, 0.335, np.where(SECONDS % 900 < 400, 0.6, 0.25 + NOISE)))),
        # One record is chance. Both are not, and an earlier fault does not make them usual.
        ("within_usual_range", condition(swell_then(0.35, 2))),
        ("within_usual_range", condition(swell_then(0.335, 20))),
        ("worse_than_before", condition(swell_then(0.35, 20))),
        ("worse_than_before", condition(-swell_then(0.35, 20), "<", -0.33)),
        ("worse_than_before", condition(np.where(SECONDS > -420, 1.0, np.where(EVERY_HOUR, 0.9, 0.05)))),
        ("recurring", condition(np.where(abs(SECONDS + DAY) < HOUR, 0.9, swell_then(0.35, 20)))),
        # A fault on top of the noise: a large one, and a small one that lasts.
        (None, condition(np.where(SECONDS > -120, 0.9, NOISY))),
        (None, condition(np.where(SECONDS > -900, 0.35, NOISY), for_seconds=900)),
        (None, condition(np.where(SECONDS > -120, 0.9, NOISY), threshold=0.1)),
        # The first crossing, too few readings, and a series that exists only during faults.
        (None, condition(np.where(SECONDS > -120, 0.34, 0.3))),
        (None, condition(NOISY, threshold=0.1, rows=SECONDS > -300)),
        (None, condition(NOISY, threshold=0.1, rows=EVERY_HOUR)),
    ],
)
def test_what_the_past_says_of_a_threshold(state, measure):
    history = threshold_history([measure], None)
    assert (history and history.state) == state


def test_an_earlier_fault_is_no_part_of_the_usual_range():
    earlier = np.where(abs(SECONDS + DAY) < 2 * HOUR, 0.9, NOISY)
    history = threshold_history([condition(earlier)], None)
    assert (history.usual_low, history.usual_high) == pytest.approx((0.23, 0.37), abs=0.02)
    assert threshold_history([condition(np.where(SECONDS > -120, 0.9, earlier))], None).state == "recurring"


def test_of_several_conditions_the_one_that_comes_and_goes_is_judged_and_none_may_have_changed():
    guard, noisy = condition(40 + NOISE, threshold=1), condition(NOISY)
    held = TIMES[noisy.crossed]
    assert threshold_history([guard, noisy], held).expression == noisy.threshold.measured
    assert threshold_history([condition(np.where(SECONDS > -120, 400.0, 40), threshold=1), noisy], held) is None
    # Something that has no threshold kept the rule from holding until now.
    assert threshold_history([noisy], held[-1:]) is None
