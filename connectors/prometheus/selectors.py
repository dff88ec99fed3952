"""A series selector, as its metric and its matchers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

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
        import polars as pl  # The pattern is a sender's. Like RE2 and unlike Python's, this engine takes linear time.

        try:
            found = pl.Series(values, dtype=pl.String).str.contains(f"^(?:{self.value})$")
        except pl.exceptions.PolarsError:
            return [False] * len(values)
        return [matches != is_negated for matches in found]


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


def selectors_of(expression: str) -> list[Selector]:
    return [Selector.parse(text) for text in selectors_in(expression)]


def _unquoted(text: str) -> str:
    if text.startswith("`"):
        return text.strip("`")
    return _ESCAPE.sub(r"\1", text[1:].removesuffix(text[0])) if text[0] in "\"'" else text
