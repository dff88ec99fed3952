"""A log query in LogQL. It may match more than was asked for, never less: the parsed lines are filtered again."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, product

from connectors.core.parsing.logs import vocabulary as words
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import LogQuery
from connectors.core.telemetry.workloads import POD_SUFFIX
from connectors.loki.layouts import Labels, StreamLayout
from connectors.prometheus.promql import any_of, literal, quoted

_ERROR_LEVELS = f"(?i)(severity_number_)?({'|'.join(words.ERROR_LEVELS)})[234]?"
_ERROR_MARKS = (*words.ERROR_WORDS, *words.ERROR_PARTS, *words.ERROR_PATTERNS, f"{words.KLOG_ERROR} [0-9]{{2}}:")
_ERROR_TEXT = "|".join(
    (
        f"(?i:{'|'.join(_ERROR_MARKS)})",
        # The rest of a stack trace.
        r'^(\s|$|at |File "|\.\.\. |---|Caused by|goroutine |created by |\S+\.go:|\S+\(.*\)$|#\d+ |\d+: )',
        r"\.e?rb:\d|\w::\w+ \(|[Ss]tack ?(back)?trace\b",
    )
)
_MAX_FILTER = 2000  # Gateways refuse a request line of over 8 KB.
_MAX_EXCLUSIONS = 1200


@dataclass(frozen=True)
class Streams:
    """Those that one label names as these services, or as any, less the ones that an earlier label found."""

    layout: StreamLayout
    label: str
    services: tuple[Identity, ...] = ()
    earlier: tuple["Streams", ...] = ()

    def selector(self, more: Iterable[str] = ()) -> str:
        matchers = [_match(self.label, "=~", self.naming()), *more]
        if self.layout.ignored and not self.services:
            matchers.append(_match(self.label, "!~", self.layout.ignored))
        others = [other._excluded() for other in self.earlier]
        # Without one of them, some lines only come twice.
        matchers += (
            other for other, size in zip(others, accumulate(map(len, others)), strict=True) if size <= _MAX_EXCLUSIONS
        )
        return "{" + ", ".join(matchers) + "}"

    def naming(self, place: tuple[str, str] | None = None) -> str:
        """A pattern for the values of the label that stand for the services, or for those in one place."""
        services = [service for service in self.services if place in (None, service.place)]
        if not services:
            return ".+"
        if self.layout.form == "namespace/name":
            pairs = {f"{literal(service.namespace) or '[^/]*'}/{literal(service.name)}" for service in services}
            return "|".join(sorted(pairs))
        names = any_of(service.name for service in services)
        return f"({names}){POD_SUFFIX}?" if self.layout.form == "pod" else names

    def _excluded(self) -> str:
        if self.services:
            return _match(self.label, "!~", self.naming())
        unnamed = self.layout.ignored
        return _match(self.label, "=~", f"|{unnamed}") if unnamed else _match(self.label, "=", "")


def expressions(query: LogQuery, streams: Streams, labels: StreamLayout, indexed: frozenset[str] | None) -> list[str]:
    """Their matches together answer the query. LogQL has no `or` between a label and the text, so there may be several.

    `indexed` holds the stream labels in use, if they are known.
    """

    def in_use(key: str) -> Labels:
        return tuple(label for label in labels.resource.get(key, ()) if indexed is None or label in indexed)

    in_label = streams.layout.form == "namespace/name"
    namespaces, others = ((), ()) if in_label else (in_use("k8s.namespace.name"), in_use("service.namespace"))
    clusters, services = in_use("k8s.cluster.name"), query.services
    matchers = (
        # A selector has no `or`, and either kind of namespace may be the one that was asked for.
        *_within(() if others else namespaces, [service.namespace for service in services]),
        *_within(clusters, [service.cluster for service in services]),
    )
    places = ""
    if others or len({service.place for service in services}) > 1:
        places = _places(services, streams, (*namespaces, *others), clusters)
    selector = streams.selector(matchers)
    return [
        "".join((selector, *sorted(filters, key=lambda stage: not stage.startswith(" |~")), places))  # Cheapest first.
        for filters in product(*_filters(query, labels))
    ]


def _within(labels: Labels, values: Sequence[str]) -> list[str]:
    """A stream that does not say where it is may be there too."""
    return [_match(label, "=~", f"{any_of(values)}|") for label in labels] if values and all(values) else []


def _places(services: Sequence[Identity], streams: Streams, namespaces: Labels, clusters: Labels) -> str:
    """A selector for shop/pay and bank/web takes bank/pay too. This filter holds each name to its own place."""

    def at(labels: Labels, value: str) -> Iterator[str]:
        if labels and value:  # Not a pattern: in a filter, Loki drops the empty choice from `shop|`.
            unsaid = " and ".join(_match(label, "=", "") for label in labels)
            yield f"({' or '.join(_match(label, '=', value) for label in labels)} or ({unsaid}))"

    choices, narrows = [], False
    for place in sorted({service.place for service in services}):
        names = _match(streams.label, "=~", streams.naming(place))
        where = [*at(clusters, place[0]), *at(namespaces, place[1])]
        choices.append(f"({' and '.join((names, *where))})")
        narrows |= bool(where)
    text = f" | {' or '.join(choices)}"
    return text if narrows and len(text) <= _MAX_FILTER else ""


def _filters(query: LogQuery, labels: StreamLayout) -> Iterator[list[str]]:
    """For each thing that a line must have, the filters that find it."""
    if query.phrases:
        yield [_line_filter(f"(?i){any_of(query.phrases)}")]
    if query.errors_only:  # Not by `detected_level`, which is a guess from the same text, and may be turned off.
        levels = [_match(label, "=~", _ERROR_LEVELS) for label in labels.level]
        levels += [_match(label, "=~", "1[7-9]|2[0-4]") for label in labels.level_number]
        levels += [_match(label, "!=", "") for label in labels.attributes.get("exception.type", ())]
        yield [_line_filter(_ERROR_TEXT), *([f" | {' or '.join(levels)}"] if levels else [])]
    if query.trace_ids:
        # The second half finds an id that was logged in 64 bits too, and halves the length of the request.
        halves = any_of(trace_id[-16:] for trace_id in query.trace_ids)
        merged = f" | {' or '.join(_match(label, '=~', f'.*({halves})') for label in labels.trace_id)}"
        yield [_line_filter(halves), *([merged] if labels.trace_id else [])]


def _line_filter(pattern: str) -> str:
    return f' |~ "{quoted(pattern)}"'


def _match(label: str, operator: str, value: str) -> str:
    return f'{label}{operator}"{quoted(value)}"'
