"""A series selector, as its metric and its matchers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from connectors.prometheus.patterns import PatternBudget, matches
from connectors.prometheus.promql import STRING, selectors_in

# A string alone is the metric's name, as Prometheus 3 writes one with dots.
_MATCHER = re.compile(rf"({STRING}|[\w.]++)(?:\s*+(=~|!~|!=|=)\s*+({STRING}))?")
_ESCAPE = re.compile(r"""\\([\\"'])""")


@dataclass(frozen=True)
class Matcher:
    label: str
    operator: str
    value: str

    def accepts(self, values: Sequence[str]) -> list[bool]:
        """A pattern that cannot be read accepts nothing."""
        is_negated = self.operator.startswith("!")
        if "~" not in self.operator:
            return [(value == self.value) != is_negated for value in values]
        found = matches(self.value, tuple(values))
        return [False] * len(values) if found is None else [is_match != is_negated for is_match in found]


@dataclass(frozen=True)
class Selector:
    metric: str
    matchers: tuple[Matcher, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Selector":
        name, _, inside = text.partition("{")
        metric, matchers = name.strip(), []
        for label, operator, value in _MATCHER.findall(inside):
            if operator and (label, operator) != ("__name__", "="):
                matchers.append(Matcher(_unquoted(label), operator, _unquoted(value)))
            else:
                metric = metric or _unquoted(value or label)
        return cls(metric, tuple(matchers))

    @property
    def labels(self) -> dict[str, str]:
        """Those that all of its series have."""
        return {matcher.label: matcher.value for matcher in self.matchers if matcher.operator == "=" and matcher.value}

    def allows(self, labels: Mapping[str, str]) -> bool:
        """Whether a series with these labels, among others, could be one of its."""
        return all(matcher.accepts([labels[matcher.label]])[0] for matcher in self.matchers if matcher.label in labels)

    def within(self, budget: PatternBudget) -> "Selector":
        """Without the patterns that cost too much to read. It then allows more, and names less."""
        kept = (one for one in self.matchers if "~" not in one.operator or budget.affords(one.value))
        return replace(self, matchers=tuple(kept))


@lru_cache(maxsize=256)
def selectors_of(expression: str) -> tuple[Selector, ...]:
    return tuple(map(Selector.parse, selectors_in(expression)))


def _unquoted(text: str) -> str:
    if text.startswith("`"):
        return text.strip("`")
    return _ESCAPE.sub(r"\1", text[1:].removesuffix(text[0])) if text[0] in "\"'" else text
