"""All the exhibits of a look."""

from investigator.detect.guard import guarded
from investigator.domain.exhibits import Exhibits
from investigator.exhibit.call_map import map_of
from investigator.exhibit.charts import charts_of
from investigator.exhibit.impact import impact_of
from investigator.exhibit.material import Material
from investigator.exhibit.signature import particulars_of, signature_of
from investigator.exhibit.waterfalls import waterfalls_of

_MOST_CHANGES = 20


def exhibits_of(material: Material) -> Exhibits:
    """One that breaks on strange data is logged and left out. The report is the same with or without them."""
    problem = material.scene.problem
    parts: dict[str, object] = {}
    with guarded("drawing the call graph", []):
        parts["map"] = map_of(material)
    with guarded("drawing the charts", []):
        parts["charts"], parts["period"] = charts_of(material)
    with guarded("drawing the traces", []):
        parts["bad_trace"], parts["good_trace"] = waterfalls_of(material)
    with guarded("counting the impact", []):
        parts["impact"] = impact_of(material)
    with guarded("taking the signature", []):
        parts["signature"], parts["particulars"] = signature_of(material), particulars_of(material)
    near = [*material.affected, *problem.subjects, *([material.leader.identity] if material.leader else ())]
    changes = (*material.scene.telemetry.changes, *(material.rest.telemetry.changes if material.rest else ()))
    locations = [material.outcome.locate(service) for service in dict.fromkeys(near)]
    later = {
        change
        for change in changes
        if change.time > problem.fired_at
        and any(location.has(change) and not location.why_unconfirmed(change) for location in locations)
    }
    return Exhibits(
        later_changes=sorted(later, key=lambda each: (each.time, each.service))[:_MOST_CHANGES],
        hints=problem.hints,
        rule_for_seconds=problem.rule.for_seconds if problem.rule else None,
    ).model_copy(update=parts)
