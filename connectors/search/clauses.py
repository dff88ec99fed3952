"""Clauses of a search that hold however a field is mapped, and that leave out fields which no index has."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from connectors.core.grouping import group_by
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import Window
from connectors.core.telemetry.tables import to_nanoseconds
from connectors.search.documents import Json

EVERYTHING: Json = {"match_all": {}}
NOTHING: Json = {"match_none": {}}
MAX_PLACES = 16  # Each adds up to fifty clauses to a search, and a server takes 1,024.

_KEYWORDS = frozenset({"keyword", "constant_keyword", "wildcard"})
_TEXTS = frozenset({"text", "match_only_text", "pattern_text"})
_ANY_TYPE = frozenset({"keyword", "text", "long"})
_MAX_ALTERNATIVES = 800  # In characters. A server takes a regular expression of up to 1,000.
_ID_SUFFIX_LENGTH = 8  # Enough of an id to find it by. Whole ones make an expression slow to compile.


def all_of(*clauses: Json) -> Json:
    kept = [clause for clause in clauses if clause != EVERYTHING]
    if NOTHING in kept:
        return NOTHING
    return {"bool": {"filter": kept}} if len(kept) > 1 else next(iter(kept), EVERYTHING)


def any_of(*clauses: Json) -> Json:
    kept = [clause for clause in clauses if clause != NOTHING]
    if EVERYTHING in kept:
        return EVERYTHING
    return {"bool": {"should": kept, "minimum_should_match": 1}} if len(kept) > 1 else next(iter(kept), NOTHING)


def none_of(*clauses: Json) -> Json:
    kept = [clause for clause in clauses if clause != NOTHING]
    if EVERYTHING in kept:
        return NOTHING
    return {"bool": {"must_not": kept}} if kept else EVERYTHING


def by_place(services: Sequence[Identity]) -> list[tuple[set[str], set[str], set[str]]]:
    """Names, with their clusters and namespaces. Past `MAX_PLACES`, places share a group, which may match more."""
    places = {place: number % MAX_PLACES for number, place in enumerate(dict.fromkeys(s.place for s in services))}
    groups = group_by(services, lambda service: places[service.place])
    return [({s.name for s in g}, {s.cluster for s in g}, {s.namespace for s in g}) for g in groups.values()]


def newest_first(time: str) -> list[Json]:
    """Indices differ in the unit of their dates. Documents of one moment come in the reverse of their arrival."""
    return [{time: {"order": "desc", "unmapped_type": "date", "numeric_type": "date_nanos"}}, {"_doc": "desc"}]


def quoted(text: str) -> str:
    """In Lucene's query syntax."""
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def alternatives(texts: Iterable[str]) -> Iterator[str]:
    """Regular expressions that, between them, match just these texts."""
    group = ""
    for text in sorted(texts):
        escaped = re.sub(r"[^\w-]", r"\\\g<0>", text)
        if group and len(group) + len(escaped) > _MAX_ALTERNATIVES:
            yield f"({group})"
            group = ""
        group += f"|{escaped}" if group else escaped
    if group:
        yield f"({group})"


@dataclass(frozen=True)
class Fields:
    """The types that each field has in one index or another. None where the server would not say."""

    types: Mapping[str, frozenset[str]] | None
    cheap: bool = False  # The server refuses patterns. Clauses then find whole words and values only.
    nested: frozenset[str] = frozenset()

    def has(self, name: str) -> bool:
        return bool(self._types(name))

    def present(self, names: Iterable[str]) -> Json:
        return any_of(*({"exists": {"field": name}} for name in names if self.has(name)))

    def inside(self, path: str, clause: Json) -> Json:
        """For a clause on the objects of a list, which an index's template may nest."""
        if clause == NOTHING or path not in self.nested:
            return clause
        return any_of(clause, {"nested": {"path": path, "query": clause, "ignore_unmapped": True}})

    def absent(self, names: Iterable[str]) -> Json:
        return none_of(self.present(names))

    def between(self, name: str, start: int, end: int) -> Json:
        """Times in nanoseconds, widened to whole milliseconds."""
        limits = {"gte": start // 1_000_000, "lte": end // 1_000_000, "format": "epoch_millis"}
        return {"range": {name: limits}} if self.has(name) else NOTHING

    def within(self, name: str, window: Window) -> Json:
        return self.between(name, to_nanoseconds(window.start), to_nanoseconds(window.end))

    def unanalysed(self, names: Iterable[str]) -> list[str]:
        """Those that may have no words to search by."""
        return [name for name in names if self._types(name) & _KEYWORDS]

    def at_least(self, names: Iterable[str], number: int) -> Json:
        return any_of(*({"range": {name: {"gte": number}}} for name in names if self.has(name)))

    def one_of(self, names: Iterable[str], values: Iterable[str], *, maybe_numbers: bool = False) -> Json:
        listed = sorted(set(values))

        def clause(name: str) -> Json:
            types = self._types(name)
            if types <= _KEYWORDS or (self.types is None and not maybe_numbers):
                return {"terms": {name: listed}}
            # Terms would find nothing in analysed text, and would fail on a shard where the field is a number.
            return {"query_string": {"query": " OR ".join(map(quoted, listed)), "fields": [name], "lenient": True}}

        return self._whole(names, clause) if listed else NOTHING

    def matching(self, names: Iterable[str], patterns: Iterable[str]) -> Json:
        listed = list(patterns)
        return self._whole(names, lambda name: any_of(*(self._regexp(name, pattern) for pattern in listed)))

    def with_part(self, names: Iterable[str], parts: Sequence[str], patterns: Sequence[str]) -> Json:
        """Text that holds one of a few parts, even inside a word, or whose whole or a word of it fits a pattern."""
        words = [part for part in parts if " " not in part]
        clauses: list[Json] = []
        for name in self._strings(names):
            keyword = bool(self._types(name) & _KEYWORDS)
            inside = (f".*{alternative}.*" for alternative in alternatives(parts if keyword else words))
            clauses += [self._regexp(name, regexp, any_case=keyword) for regexp in (*inside, *patterns)]
            clauses.append(self.with_wording([name], parts if self.cheap else [p for p in parts if p not in words]))
        return any_of(*clauses)

    def with_pattern(self, names: Iterable[str], patterns: Sequence[str]) -> Json:
        """A keyword with a stretch that fits a pattern, in any case."""
        return any_of(
            *(self._regexp(name, f".*{pattern}.*", True) for name in self.unanalysed(names) for pattern in patterns)
        )

    def with_wording(self, names: Iterable[str], phrases: Iterable[str]) -> Json:
        """Analysed text with the words of one of these phrases in a row."""
        listed = sorted(phrases)
        return any_of(*({"match_phrase": {name: phrase}} for name in self._analysed(names) for phrase in listed))

    def with_each(self, names: Iterable[str], *choices: Sequence[str]) -> Json:
        """Analysed text with a word from each of these lists, which are in lower case."""
        return any_of(*(all_of(*({"terms": {name: list(c)}} for c in choices)) for name in self._analysed(names)))

    def with_word(self, names: Iterable[str], words: Sequence[str], glued_to: Sequence[str] = ()) -> Json:
        """Text that may hold one of these words, which are in lower case, alone or straight after one of `glued_to`."""
        clauses: list[Json] = []
        for name in self._strings(names):
            if self._types(name) & _TEXTS:
                clauses.append({"terms": {name: [start + word for start in ("", *glued_to) for word in words]}})
            if self._types(name) & _KEYWORDS:  # This reads every value, so it is kept from fields that have words.
                ends = alternatives({word[-_ID_SUFFIX_LENGTH:] for word in words})
                clauses += [self._regexp(name, f".*{end}.*", any_case=True) for end in ends]
        return any_of(*clauses)

    def with_phrase(self, names: Iterable[str], phrases: Sequence[str]) -> Json:
        """A phrase query finds whole words in an analysed field. A wildcard finds part of a word, or of a keyword."""
        clauses: list[Json] = []
        for phrase in phrases:
            pattern = {"value": "*" + re.sub(r"[\\*?]", r"\\\g<0>", phrase) + "*", "case_insensitive": True}
            for name in self._strings(names):
                clauses.append({"match_phrase": {name: phrase}})
                if not self.cheap:
                    clauses += [{"wildcard": {key: pattern}} for key in (name, f"{name}.keyword") if self.has(key)]
        return any_of(*clauses)

    def _whole(self, names: Iterable[str], clause: Callable[[str], Json]) -> Json:
        """A field is a keyword under an index template, and has a `.keyword` twin under dynamic mapping.

        Where the twin exists it alone decides, or lines of `payment-gateway` would use up the limit for `payment`.
        """
        clauses = []
        for name in filter(self.has, names):
            twin = f"{name}.keyword"
            if self.has(twin):
                clauses.append(clause(twin))
            if not self.has(twin) or self._types(name) - _TEXTS:
                clauses.append(all_of(clause(name), self.absent([twin])))
        return any_of(*clauses)

    def _regexp(self, name: str, pattern: str, any_case: bool = False) -> Json:
        """Without `exists` beside it, a shard compiles the expression even for a field that it does not have."""
        wanted = {"value": pattern} | ({"case_insensitive": True} if any_case else {})
        return NOTHING if self.cheap else all_of({"exists": {"field": name}}, {"regexp": {name: wanted}})

    def _analysed(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self._types(name) & _TEXTS]

    def _strings(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self._types(name) & (_KEYWORDS | _TEXTS)]

    def _types(self, name: str) -> frozenset[str]:
        if self.types is None:
            return frozenset({"keyword"}) if name.endswith(".keyword") else _ANY_TYPE
        return self.types.get(name, frozenset())
