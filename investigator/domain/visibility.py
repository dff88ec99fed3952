"""How much the telemetry shows of the way from a cause to the alert."""

from collections.abc import Collection, Sequence
from typing import Literal, get_args

from connectors.core.telemetry.identity import Identity
from investigator.domain.call_graph import Edge

# traces: single requests can be followed from the alerting service.
# graph: who calls whom is known, but not for the alerting service's single requests.
# metrics: neither, so each service is seen by itself, in its metrics, logs or state.
Visibility = Literal["traces", "graph", "metrics"]
VISIBILITIES: tuple[Visibility, ...] = get_args(Visibility)


def visibility_of(traced: Sequence[Edge], listed: Sequence[Edge], subjects: Collection[Identity]) -> Visibility:
    """Calls that only error lines name are no graph, since they leave out every call that works."""
    # A proxy often sends no spans, and the traces of its requests then begin one call further on.
    starts = {*subjects, *(callee for caller, callee in listed if caller in subjects)}
    if any(not subjects or starts.intersection(call) for call in traced):
        return "traces"
    return "graph" if traced or listed else "metrics"
