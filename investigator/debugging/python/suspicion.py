"""How closely each statement goes with the tests that failed: the Ochiai score of its coverage."""

from collections import Counter

import numpy as np

from connectors.tracer.agent.stream import UNWIND
from investigator.debugging.python.failure import failures_in
from investigator.debugging.python.flow import Flow

Suspicion = dict[tuple[str, int], float]  # By a statement's file and index.


def suspicion(flow: Flow) -> Suspicion:
    """For those that a failed test ran."""
    trace = flow.trace
    failed = {trace.stream_start(escape.stream) + escape.left for escape in failures_in(trace)}
    tests = [one.base for one in trace.summary.functions if one.name.rpartition(".")[2].startswith("test")]
    if not any(trace.function(end).base in tests for end in failed):  # Tests that are made at run time have any name.
        tests += {trace.function(end).base for end in failed if trace.function(end).name != "<module>"}
    in_failed, in_all, count, end = Counter[int](), Counter[int](), 0, -1
    for call in np.flatnonzero(np.isin(trace.events, tests)).tolist():
        if call > end:
            end = int(trace.events_of_call(call)[-1])
            numbers = np.unique(trace.events[call:end]).tolist()
            in_all.update(numbers)
            if trace.kinds[end] == UNWIND and end in failed:
                in_failed.update(numbers)
                count += 1
    scores: Suspicion = {}
    for number, times in in_failed.items():
        place = trace.summary.functions[trace.function_of_number[number]].file, int(flow.statement_of_number[number])
        scores[place] = max(scores.get(place, 0), times / (count * in_all[number]) ** 0.5)
    return scores
