"""Selecting several metrics on a store that takes only exact names, as Google's managed Prometheus does."""

import re
from collections.abc import Iterable

from connectors.prometheus.promql import quoted, series

# `or` ignores `__name__`, and would drop a metric whose other labels are those of an earlier one.
NAME_LABEL = "name_of_metric"

_INNERMOST_GROUP = re.compile(r"\(([^()]*)\)(\??)")


def by_exact_names(metrics: Iterable[str], matchers: str) -> str:
    """An aggregation keeps the metrics apart with `by (NAME_LABEL)`."""
    parts = (f'label_replace({series(name, matchers)}, "{NAME_LABEL}", "{quoted(name)}", "", "")' for name in metrics)
    return f"({' or '.join(parts)})"


def with_metric_name(labels: dict[str, str]) -> dict[str, str]:
    """The labels that a pattern for the names would have given."""
    if NAME_LABEL not in labels:
        return labels
    return {key: value for key, value in labels.items() if key != NAME_LABEL} | {"__name__": labels[NAME_LABEL]}


def names_matching(pattern: str) -> list[str]:
    """For a pattern of nothing but text, `(one|other)` and `(optional)?`."""
    if not (group := _INNERMOST_GROUP.search(pattern)):
        return [pattern]
    choices = [*group[1].split("|"), *[""] * bool(group[2])]
    narrower = (pattern[: group.start()] + choice + pattern[group.end() :] for choice in choices)
    return list(dict.fromkeys(name for simpler in narrower for name in names_matching(simpler)))
