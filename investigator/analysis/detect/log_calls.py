"""What error lines tell of who calls whom, for when there are no traces to say."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import Severity
from investigator.analysis.detect.lines import Lines
from investigator.analysis.detect.service_index import ServiceIndex
from investigator.domain.call_graph import Edge

# Services have names such as `order` and `user`, so a word counts only where a host or a callee would stand.
_CALLEE = re.compile(
    r"(?:\b(?:to|from|call|calling|reach|upstream|host|peer|service|target|on|available for|for client)"
    r"\b[\s=:\"'\[]+|//|\bservice\s)([\w-]+)"
    r"|([\w-]+)(?::\d{2,5}\b|\.\w+\.svc|[\"'\]]? (?:service|failed|returned|responded|answered|timed out|is un))",
    re.IGNORECASE,
)


def named_in(lines: Lines, row: int, service_index: ServiceIndex) -> Identity | None:
    """The one other service that a line names, as in "call to payment failed"."""
    writer = service_index[lines.service[row]]
    text = str(lines.table["body"][row]).partition("\n")[0][:500]
    words = {word for pair in _CALLEE.findall(text) for word in pair}
    named = {
        service_index.resolve(candidate)
        for word in words
        if service_index.knows(candidate := Identity(word, writer.namespace, writer.cluster))
    }
    named.discard(writer)
    return named.pop() if len(named) == 1 else None


def edges_from_logs(lines: Lines, service_index: ServiceIndex) -> Iterator[Edge]:
    """An error names the callee that failed. And within one request, a callee logs its error before its caller."""
    errors = np.flatnonzero(lines.severity >= Severity.ERROR)
    _, firsts = np.unique(lines.template[errors], return_index=True)
    named = {
        (service_index[lines.service[row]], callee)
        for row in errors[firsts].tolist()
        if (callee := named_in(lines, row, service_index))
    }
    yield from named

    order = pl.DataFrame(
        {"trace": lines.table["trace_id"].gather(errors), "callee": lines.service[errors]}
    ).drop_nulls()
    pairs = order.unique(maintain_order=True).with_columns(caller=pl.col("callee").shift(-1).over("trace")).drop_nulls()
    votes = Counter(pairs.select("caller", "callee").iter_rows())
    for (caller, callee), count in votes.items():
        if count > 2 * votes[callee, caller] + 1 and (service_index[callee], service_index[caller]) not in named:
            yield service_index[caller], service_index[callee]
