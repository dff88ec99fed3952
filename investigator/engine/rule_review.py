"""The stage that asks whether the alert's rule is the problem. Most investigations pass it by."""

from langgraph.runtime import Runtime

from investigator.analysis.detect.guard import guarded
from investigator.analysis.probes.rule_history import read_rule_history, request_for_rule_history, review_from_signals
from investigator.domain.manifest import RULE_HISTORY_PROBE
from investigator.domain.time_limit import current_limit
from investigator.engine.state import Inputs, Reviewed, State


def can_review_rule(state: State) -> bool:
    """Plain files rest on no queries."""
    rule, gathered = state["problem"].rule, state["gathered"]
    can_ask = gathered.reach.promql and RULE_HISTORY_PROBE not in gathered.probes_left_out
    return rule is not None and (can_ask if rule.holds else not gathered.queries)


def review_rule(state: State, runtime: Runtime[Inputs]) -> Reviewed:
    provider, prober, assessments = runtime.context.provider, state["prober"], state["assessments"]
    probed, policy, found = dict(state["probed"]), provider.policy, None
    with guarded("reviewing the alert's rule", prober.gaps):
        if not state["gathered"].queries:
            found = review_from_signals(prober.view, assessments[-1])
        elif policy.max_probes:
            request = request_for_rule_history(prober.view, assessments[-1], policy.confidence_threshold)
            if request and current_limit().has_time_for(f'the probe "{request.name}"'):
                (probed[request.key],) = provider.probe([request])
                found = read_rule_history(probed[request.key], state["problem"], assessments[-1])
    if found is None:
        return Reviewed(probed=probed, assessments=assessments, rule_review=None)
    return Reviewed(probed=probed, assessments=(*assessments, found[1]), rule_review=found[0])
