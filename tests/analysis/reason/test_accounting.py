"""Where the alert's symptom stops."""

import pytest

from connectors.core.telemetry.identity import Identity
from tests.analysis.reason.findings import BACK, FRONT, ISLAND, MIDDLE, SIDE, assessed, at, found, suspect_with


def slow(service, added, rate, tail=1.0, **more):
    return found(service, "latency", source="metrics", added=added, impact=added * rate, tail=tail, **more)


def stops(*findings, **options):
    suspects = assessed(*findings, **options).suspects
    return pytest.approx({suspect.identity: suspect.accounts_for for suspect in suspects if suspect.accounts_for})


def test_the_symptom_is_followed_to_the_last_service_that_has_it():
    assert stops(slow(FRONT, 2, 10), slow(MIDDLE, 2, 10), slow(BACK, 2, 10)) == {BACK: 1}


def test_what_a_callee_is_too_small_for_stays_with_its_caller():
    assert stops(slow(FRONT, 2, 10), slow(MIDDLE, 2, 10), slow(BACK, 0.3, 10)) == {MIDDLE: 0.75, BACK: 0.15}


def test_a_seventyfold_rise_outranks_a_threefold_one():
    findings = slow(FRONT, 0.75, 10), slow(SIDE, 0.69, 10, growth=70), slow(MIDDLE, 0.02, 10, growth=3)
    leader = assessed(*findings).suspects[0]
    assert (leader.identity, leader.confidence > 0.9) == (SIDE, True)


@pytest.mark.parametrize(("tail", "leader"), [(0.1, SIDE), (1, FRONT)], ids=["p90", "mean"])
def test_a_callee_in_few_requests_can_move_a_quantile_and_not_a_mean(tail, leader):
    assert assessed(slow(FRONT, 4, 100, tail), slow(SIDE, 4, 12, tail)).suspects[0].identity == leader


def test_a_callee_in_every_request_must_still_delay_each_as_much_as_the_quantile_rose():
    assert assessed(slow(FRONT, 4, 100, 0.1), slow(SIDE, 0.4, 100, 0.1)).suspects[0].identity == FRONT
    assert assessed(slow(FRONT, 4, 100, 0.1), slow(SIDE, 0.4, 1000, 0.1)).suspects[0].identity == SIDE


def test_a_service_with_a_fault_of_its_own_keeps_its_symptom_though_a_callee_is_slow_too():
    findings = found(FRONT, "cpu_limit"), slow(FRONT, 1, 10), slow(SIDE, 0.7, 10)
    assert assessed(*findings).suspects[0].identity == FRONT


def test_callees_that_share_only_a_caller_are_its_victims_when_all_slow_together():
    callees = [Identity(name) for name in ("one", "two", "three")]
    edges = [(FRONT, MIDDLE), *((MIDDLE, callee) for callee in callees)]
    findings = [slow(FRONT, 9, 10), slow(MIDDLE, 9, 10), *(slow(callee, 3, 10) for callee in callees)]
    assessment = assessed(*findings, edges=edges)
    assert [suspect.identity for suspect in assessment.candidates] == [MIDDLE]


@pytest.mark.parametrize(("ended", "leader"), [(None, BACK), (290, BACK), (-60, FRONT), (15, FRONT)])
def test_what_is_over_does_not_account_for_what_goes_on(ended, leader):
    earlier = found(BACK, "own_errors", onset=at(-300), ended=ended and at(ended))
    now = found(FRONT, "errors", onset=at(0))
    assert assessed(earlier, now, fired_at=at(300)).suspects[0].identity == leader


def test_a_cause_that_ended_with_its_symptom_still_accounts_for_it():
    findings = (
        found(one, check, onset=at(0), ended=at(100)) for one, check in ((BACK, "own_errors"), (FRONT, "errors"))
    )
    assert stops(*findings, fired_at=at(300)) == {BACK: 1}


def test_with_no_finding_in_the_alerting_service_the_alert_itself_shows_the_symptom():
    on_the_path, off_it = (suspect_with(found(subject, "own_errors")) for subject in (BACK, ISLAND))
    assert on_the_path.confidence > 0.9
    assert off_it.confidence < 0.3


def test_a_symptom_is_not_known_to_stop_above_callees_whose_requests_were_not_measured():
    idle = [found(callee, "cpu", 0, "metrics") for callee in (MIDDLE, SIDE)]
    serving = [found(callee, "latency", 0, "metrics") for callee in (MIDDLE, SIDE)]
    assert suspect_with(slow(FRONT, 30, 10), *idle).confidence < 0.7
    assert suspect_with(slow(FRONT, 30, 10), *idle, *serving).confidence > 0.9


@pytest.mark.parametrize(("strength", "is_claimed"), [(0.45, False), (0.9, True)])
def test_a_surge_is_no_surer_than_the_rise_in_traffic(strength, is_claimed):
    findings = (
        found(FRONT, "traffic", strength),
        found(BACK, "traffic"),
        found(BACK, "own_time"),
        found(FRONT, "latency"),
    )
    assert (suspect_with(*findings).confidence >= 0.7) == is_claimed


def test_with_no_graph_either_of_two_may_pass_a_surge_on_to_the_other():
    findings = found(FRONT, "traffic"), found(BACK, "traffic"), found(FRONT, "latency")
    assert suspect_with(*findings, edges=[]).confidence < 0.7 < suspect_with(*findings).confidence


def failing(service, **more):
    return found(service, "errors", source="metrics", **more)


def leader_of(*findings, **options):
    return assessed(*findings, **options).suspects[0].identity


def test_calls_between_other_services_do_not_show_whom_the_alerting_one_calls():
    assert leader_of(failing(FRONT), found(BACK, "down"), edges=[(ISLAND, SIDE)]) == BACK


def test_a_full_disk_fails_its_callers_quickly():
    assert leader_of(failing(FRONT), found(SIDE, "disk_limit"), found(SIDE, "latency", 0)) == SIDE


def test_the_marks_of_an_earlier_fault_do_not_convict_the_alerting_service():
    earlier = [found(FRONT, check, onset=at(-1000), ended=at(-800)) for check in ("restarts", "cpu_limit")]
    now = failing(FRONT, onset=at(0)), failing(SIDE, onset=at(0))
    assert leader_of(*earlier, *now, fired_at=at(120)) == SIDE


@pytest.mark.parametrize("blind", [{"requests": 3}, {"selection": "latency_p50"}])
def test_a_normal_that_could_not_have_shown_the_fault_clears_no_one(blind):
    assert leader_of(slow(FRONT, 1, 10), found(SIDE, "cpu_limit"), found(SIDE, "latency", 0, **blind)) == SIDE


def test_a_callee_that_is_far_slower_may_have_met_a_short_timeout():
    findings = failing(FRONT), found(SIDE, "latency", source="metrics", level=0.1, growth=20)
    assert suspect_with(*findings, symptom="errors").confidence < 0.7


def test_with_no_rates_a_request_may_make_many_calls():
    sizes = {FRONT: {"added": 1, "growth": 5}, SIDE: {"added": 0.05, "growth": 25}}
    assert leader_of(*(found(one, "latency", source="metrics", **size) for one, size in sizes.items())) == SIDE


def test_the_cause_is_kept_among_the_symptoms_of_a_storm():
    alerting = [Identity(f"user{number}") for number in range(160)]
    symptoms = [found(one, check) for one in alerting for check in ("errors", "latency")]
    assert leader_of(*symptoms, found(BACK, "down"), alerting=alerting, edges=[(one, BACK) for one in alerting]) == BACK


def test_with_no_graph_a_loud_service_is_only_a_lead_while_the_alerting_one_is_calm():
    findings = found(BACK, "cpu_limit"), slow(BACK, 2, 3), found(FRONT, "latency", 0)
    assert suspect_with(*findings, symptom="latency", edges=[]).doubt.reason == "unknown_link"


def test_with_no_graph_it_is_only_a_lead_where_another_has_just_the_size_of_the_alerts_symptom():
    loud = found(ISLAND, "cpu_limit"), slow(ISLAND, 2, 10, growth=20), slow(FRONT, 0.1, 20, growth=2)
    assert suspect_with(*loud, edges=[]).confidence > 0.7
    assert suspect_with(*loud, slow(BACK, 0.2, 10, growth=15), edges=[]).confidence < 0.7
