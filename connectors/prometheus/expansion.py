"""What an alerting rule reads, and over which ranges, through the recording rules beneath it."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from connectors.prometheus.patterns import PatternBudget
from connectors.prometheus.promql import between_ors, conditions_in, range_of, seconds_in
from connectors.prometheus.rules import RecordingRule
from connectors.prometheus.selectors import Selector, selectors_of

_MOST_LEVELS = 3  # Of recording rules that read each other. Each takes a request.
_MOST_BRANCHES, _MOST_SELECTORS, LONGEST_EXPRESSION = 16, 32, 10_000  # An alert's link may hold any expression.
# By convention, a recorded metric is named `level:metric:operations`, as in `job:errors:rate5m`. `k8s` is no range.
_RANGE_IN_NAME = re.compile(r"((?<!\d)(?:\d{1,4}[mhdw]){1,3}|(?<=rate)\d{1,4}s)(?![a-z\d])")


@dataclass(frozen=True)
class RuleRanges:
    """In seconds. A burn-rate rule measures one thing over a short range and a long one."""

    short: float | None = None
    long: float | None = None
    held: float | None = None  # How long the short condition had held when the alert fired, if that was measured.


class ExpandedRule:
    def __init__(
        self,
        expression: str,
        labels: Mapping[str, str],
        recorded: Sequence[RecordingRule] = (),
        budget: PatternBudget | None = None,
    ) -> None:
        """`labels` are the alert's. Several rules may share a budget."""
        self._labels, self._recorded, self._budget = labels, recorded, budget or PatternBudget()
        self._alternatives = conditions_in(expression[:LONGEST_EXPRESSION])
        self._selectors_by_text: dict[str, list[Selector]] = {}

    @classmethod
    def fetch(
        cls, expression: str, labels: Mapping[str, str], ask: Callable[[Collection[str]], Sequence[RecordingRule]]
    ) -> "ExpandedRule":
        """`ask` gives the recording rules with these names."""
        recorded: list[RecordingRule] = []
        asked: set[str] = set()
        expressions, budget = [expression[:LONGEST_EXPRESSION]], PatternBudget()
        for _ in range(_MOST_LEVELS):
            selectors = [one.within(budget) for text in expressions for one in _may_be_recorded(text)][:_MOST_SELECTORS]
            if not (names := {selector.metric for selector in selectors} - asked):
                break
            asked |= names
            recorded += ask(sorted(names))
            expressions = [rule.expression for selector in selectors for rule in _behind(selector, recorded, labels)]
        return cls(expression, labels, recorded, budget)

    @cached_property
    def selectors(self) -> list[Selector]:
        """Those of what it measures, each before those that it is recorded from. Further conditions only limit it."""
        return list(dict.fromkeys(selector for branch in self._branches for selector in branch))

    def branches_for(self, labels: Mapping[str, str]) -> list[list[Selector]]:
        """The same, for each side of an `or` that may have given an alert these labels."""
        if len(self._branches) < 2:
            return self._branches
        # A label that no side selects may be the rule's own, and tells nothing.
        fired = {
            matcher.label: labels[matcher.label]
            for selector in self.selectors
            for matcher in selector.matchers
            if matcher.label in labels and matcher.accepts([labels[matcher.label]])[0]
        }
        return [branch for branch in self._branches if branch[0].allows(fired)] or self._branches

    @cached_property
    def _branches(self) -> list[list[Selector]]:
        measured = (next(filter(self._selectors_of, conditions), "") for conditions in self._alternatives)
        sides = (tuple(self._selectors_of(side)) for text in measured for side in between_ors(text))
        return [self._with_inputs(side) for side in list(dict.fromkeys(filter(None, sides)))[:_MOST_BRANCHES]]

    def _with_inputs(self, level: Sequence[Selector]) -> list[Selector]:
        found: list[Selector] = []
        for _ in range(_MOST_LEVELS + 1):
            level = [selector for selector in dict.fromkeys(level) if selector not in found][:_MOST_SELECTORS]
            found += level
            level = [inner for selector in level for inner in self._inputs(selector)]
        return found

    def _selectors_of(self, text: str) -> list[Selector]:
        if text not in self._selectors_by_text:
            self._selectors_by_text[text] = [one.within(self._budget) for one in selectors_of(text)[:_MOST_SELECTORS]]
        return self._selectors_by_text[text]

    @cached_property
    def ranges(self) -> RuleRanges:
        """Pyrra and the Kubernetes mixin also give theirs in the alert's labels."""
        found = [self._range(condition) for conditions in self._alternatives for condition in conditions]
        short, long = (
            seconds_in(self._labels.get(name) or self._labels.get(f"{name}_window", "")) for name in ("short", "long")
        )
        long = max((long for _, long in self._burn_rates), default=long if short else None)
        return RuleRanges(min(filter(None, found), default=short), long)

    @property
    def short_condition(self) -> str:
        """Of a burn-rate rule. It holds from soon after the anomaly begins, which may be hours before the alert."""
        return " or ".join(f"({condition})" for condition, _ in self._burn_rates)

    @cached_property
    def _burn_rates(self) -> list[tuple[str, float]]:
        """For each alternative that measures one thing over two ranges, its short condition and its long range."""
        found = []
        for conditions in self._alternatives:
            ranged = sorted((seconds, text) for text in conditions if (seconds := self._range(text)))
            for seconds, text in reversed(ranged):
                if seconds > ranged[0][0] and self._measure(text) == self._measure(ranged[0][1]):
                    found.append((ranged[0][1], seconds))
                    break
        return found

    def _range(self, expression: str, levels: int = _MOST_LEVELS) -> float | None:
        def of_recorded(selector: Selector) -> Iterator[float | None]:
            rules = _behind(selector, self._recorded, self._labels) if levels else []
            yield next(filter(None, (self._range(rule.expression, levels - 1) for rule in rules[:1])), None)
            yield from map(seconds_in, _RANGE_IN_NAME.findall(selector.metric)[-1:] if ":" in selector.metric else ())

        first = (next(filter(None, of_recorded(one)), None) for one in self._selectors_of(expression))
        return range_of(expression) or next(filter(None, first), None)

    def _measure(self, condition: str) -> set[Selector]:
        """What it reads, whatever the range."""
        own = self._selectors_of(condition)
        return {_without_range(read) for selector in own for read in self._inputs(selector) or [selector]}

    def _inputs(self, selector: Selector) -> list[Selector]:
        rules = _behind(selector, self._recorded, self._labels)
        return [inner for rule in rules for inner in self._selectors_of(rule.expression)]


def _may_be_recorded(expression: str) -> list[Selector]:
    """A rule that takes its own rates of plainly named metrics, as most do, needs no request."""
    has_range = range_of(expression) is not None
    named = (selector for selector in selectors_of(expression) if selector.metric not in ("", "up"))
    return [selector for selector in named if ":" in selector.metric or not has_range]


def _behind(selector: Selector, recorded: Iterable[RecordingRule], labels: Mapping[str, str]) -> list[RecordingRule]:
    """Each SLO has its own rule of one name. The selector tells them apart, or else the alert's labels do."""
    named = (rule for rule in recorded if rule.name == selector.metric)
    selected = [rule for rule in named if selector.allows(rule.labels) and _may_give(rule, selector.labels)]
    return [rule for rule in selected if _may_give(rule, labels)] if selected[1:] else selected


def _may_give(rule: RecordingRule, labels: Mapping[str, str]) -> bool:
    passed_on = {name: value for name, value in labels.items() if name not in rule.labels}
    agrees = all(labels.get(name, value) == value for name, value in rule.labels.items())
    return agrees and any(inner.allows(passed_on) for inner in selectors_of(rule.expression))


def _without_range(selector: Selector) -> Selector:
    matchers = tuple(matcher for matcher in selector.matchers if not seconds_in(matcher.value))
    return replace(selector, metric=_RANGE_IN_NAME.sub("", selector.metric), matchers=matchers)
