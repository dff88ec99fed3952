"""Undoing a change to a text, a small part at a time, in a later version of that text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

_TOKEN = re.compile(rb"\w+|\s+|.", re.DOTALL)
# Text and comments are passed over whole, since a word in them is no name.
_NAME_OR_TEXT = re.compile(rb"\"(?:\\.|[^\"\\\n])*\"|'(?:\\.|[^'\\\n])*'|(?:#|//).*|([A-Za-z_]\w*)")
_ALIKE = 0.6
_MOST_NARROWED = 12
_MOST_PAIRS = 2500  # Of lines that are compared with each other.

Lines = Sequence[bytes]


@dataclass(frozen=True)
class Edit:
    """Put `lines` in place of those from `start` up to `end`."""

    start: int
    end: int
    lines: tuple[bytes, ...]

    def narrower(self) -> Iterator["Edit"]:
        """The same lines in place of fewer, since what is beside a fault may be a feature."""
        if self.lines and self.end - self.start <= _MOST_NARROWED:
            yield from (Edit(start, self.end, self.lines) for start in reversed(range(self.start + 1, self.end)))
            yield from (Edit(self.start, end, self.lines) for end in range(self.start + 1, self.end))


def edits_between(old: Lines, new: Lines) -> list[Edit]:
    """As small as they can be while each still means something."""
    blocks = (opcode[1:] for opcode in _matcher(old, new).get_opcodes() if opcode[0] != "equal")
    return [edit for start, end, first, last in blocks for edit in _split(old, start, end, new[first:last])]


def applied(lines: Lines, edits: Sequence[Edit]) -> bytes:
    result = list(lines)
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end))[::-1]:
        result[edit.start : edit.end] = edit.lines
    return b"".join(result)


class EditRebaser:
    """Carries edits of one version of a text to a later one, and keeps what was done in between."""

    def __init__(self, then: Lines, now: Lines) -> None:
        self._then, self._now = then, now
        self._since = edits_between(then, now)
        self._renamed = _renames(then, now, self._since)

    def carry(self, edit: Edit) -> Edit | None:
        """None where later work changed the very same words."""
        touching = [other for other in self._since if _overlap(edit, other)]
        start, end = min(part.start for part in (edit, *touching)), max(part.end for part in (edit, *touching))
        earlier = (other for other in self._since if other.end <= start and other not in touching)
        at = start + sum(map(_growth, earlier))
        if not touching:
            return Edit(at, at + end - start, tuple(_with_names(line, self._renamed) for line in edit.lines))
        region = self._then[start:end]
        wanted, later = (applied(region, [_moved(part, -start) for part in side]) for side in ([edit], touching))
        merged = _merged(*(_TOKEN.findall(text) for text in (b"".join(region), wanted, later)), renamed=self._renamed)
        if merged is None or merged == later:
            return None
        count = end - start + sum(map(_growth, touching))
        return Edit(at, at + count, tuple(_with_names(merged, self._renamed).splitlines(keepends=True)))


def found_in(lines: Lines, then: Lines, edit: Edit) -> list[Edit]:
    """The edit, at each place to which its lines have been moved."""
    start, end = (edit.start, edit.end) if edit.end > edit.start else (max(0, edit.start - 1), edit.end + 1)
    wanted = list(then[start:end])
    places = (index for index, line in enumerate(lines) if [line] == wanted[:1])
    whole = (index for index in places if list(lines[index : index + len(wanted)]) == wanted)
    return [_moved(edit, index - start) for index in whole] if b"".join(wanted).strip() else []


def _growth(edit: Edit) -> int:
    return len(edit.lines) - (edit.end - edit.start)


def _split(old: Lines, start: int, end: int, new: Lines) -> Iterator[Edit]:
    """At the two lines that are most alike, and where nothing is put back, between paragraphs."""
    pairs = (
        [(a, b) for a in range(start, end) for b in range(len(new))] if (end - start) * len(new) <= _MOST_PAIRS else []
    )
    ratios = {(a, b): _ratio(old[a], new[b]) for a, b in pairs}
    if ratios and max(ratios.values()) >= _ALIKE:
        a, b = max(ratios, key=ratios.__getitem__)
        yield from _split(old, start, a, new[:b])
        yield from [Edit(a, a + 1, (new[b],))] if old[a] != new[b] else []
        yield from _split(old, a + 1, end, new[b + 1 :])
    elif end > start or new:
        gaps = (index for index in range(start + 1, end) if old[index - 1].strip() and not old[index].strip())
        cuts = [start, *(gaps if all(map(bytes.strip, new)) else ()), end]
        yield from (Edit(cuts[n], cuts[n + 1], () if n else tuple(new)) for n in range(len(cuts) - 1))


def _ratio(first: bytes, second: bytes) -> float:
    words = ([token for token in _TOKEN.findall(line[:400]) if token.strip()] for line in (first, second))
    return _matcher(*words).ratio() if first.strip() else 0


def _merged(base: Lines, ours: Lines, theirs: Lines, *, renamed: Mapping[bytes, bytes]) -> bytes | None:
    one, other = (
        [Edit(a, b, tuple(side[c:d])) for tag, a, b, c, d in _matcher(base, side).get_opcodes() if tag != "equal"]
        for side in (ours, theirs)
    )
    # A name that was changed later, within what is undone, comes back under its new spelling.
    other = [b for b in other if not (_is_a_rename(base, b, renamed) and any(_overlap(a, b) for a in one))]
    return None if any(_overlap(a, b) for a in one for b in other) else applied(base, [*one, *other])


def _is_a_rename(tokens: Lines, edit: Edit, renamed: Mapping[bytes, bytes]) -> bool:
    return edit.end - edit.start == 1 and edit.lines == (renamed.get(tokens[edit.start]),)


def _renames(then: Lines, now: Lines, edits: Sequence[Edit]) -> dict[bytes, bytes]:
    """Names that are gone, each with the new one that took its place."""
    before, left, found = set(_names(b"".join(then))), set(_names(b"".join(now))), dict[bytes, bytes]()
    for edit in (edit for edit in edits if edit.end - edit.start == len(edit.lines) == 1):
        old, new = _names(then[edit.start]), _names(edit.lines[0])
        if len(old) == len(new):
            found |= {a: b for a, b in zip(old, new, strict=True) if a not in left and b not in before}
    return found


def _names(text: bytes) -> list[bytes]:
    return list(filter(None, _NAME_OR_TEXT.findall(text)))


def _with_names(text: bytes, renamed: Mapping[bytes, bytes]) -> bytes:
    return _NAME_OR_TEXT.sub(lambda found: renamed.get(found[1], found[0]), text)


def _overlap(first: Edit, second: Edit) -> bool:
    return first.start < second.end and second.start < first.end


def _moved(edit: Edit, by: int) -> Edit:
    return Edit(edit.start + by, edit.end + by, edit.lines)


def _matcher(first: Lines, second: Lines) -> SequenceMatcher[bytes]:
    return SequenceMatcher(None, first, second, autojunk=len(second) > _MOST_PAIRS)
