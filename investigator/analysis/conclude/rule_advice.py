"""What to do about an alert whose rule has been in this state before, or all along."""

from datetime import UTC

from investigator.analysis.conclude.citations import Citations
from investigator.analysis.conclude.outcome import Outcome
from investigator.domain import wording
from investigator.domain.problem import Problem
from investigator.domain.report import Action, AlertThreshold


def threshold_of(outcome: Outcome, citations: Citations) -> AlertThreshold | None:
    if (review := outcome.rule_review) is None:
        return None
    (evidence,) = citations.cite([review.finding])
    return AlertThreshold(**dict(review.history), summary=review.finding.summary, evidence=evidence)


def rule_advice(threshold: AlertThreshold, problem: Problem) -> Action:
    name, is_upper = wording.one_line(problem.alert_names[0], 80), ">" in threshold.operator
    low, high, _ = wording.figures(threshold.usual_low, threshold.usual_high, threshold.threshold)
    move = f"raise its threshold above {high}" if is_upper else f"lower its threshold below {low}"
    longest = threshold.longest_crossing_seconds
    # A `for` that is long enough already has let this one through.
    is_longer = longest > (problem.rule.for_seconds if problem.rule else 0)
    wait = f"give it a `for` longer than {wording.period(longest)}" if is_longer else "lengthen its `for`"
    since = f"{threshold.since.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    graph = f"Graph the expression ({threshold.evidence})"
    match threshold.state:
        case "within_usual_range":
            text = f"Change the rule {name}, not a service: {move}, or {wait}."
        case "not_applied":
            text = f"Change the rule {name}, not a service: take `bool` out of its comparison."
        case "always_crossed" | "too_little_history":
            text = f"Check whether that level does harm. If so, look for a fault from before {since}. "
            text += f"If not, {name} is wrong, and may be new or just changed: {move}."
        case "recurring":
            text = f"{graph}, and check the earlier crossings. If they hurt users, find what runs at those times. "
            text += f"If not, {name} is too sensitive: {wait}, or average over a longer range."
        case "drifted":
            text = f"{graph} to see when it left its earlier range. A step points at a change made then, "
            text += "and a slope at something that grows, such as traffic or data."
    return Action(type="rule" if threshold.blames_the_rule else "escalate", description=text)
