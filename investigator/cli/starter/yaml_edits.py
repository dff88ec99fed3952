"""Adding to a YAML file as text. Loading and dumping it would lose its comments, anchors and layout."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import yaml


@dataclass(frozen=True)
class Edit:
    start: int
    end: int
    text: str  # What takes the place of that range.
    indents_by: int = 0  # Where the text is the same lines, moved by so many spaces.


class _Positions(yaml.SafeLoader):
    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """An alias would otherwise have the position of its anchor."""
        if not self.check_event(yaml.AliasEvent):
            return super().compose_node(parent, index)
        alias = self.get_event()  # type: ignore[no-untyped-call]
        return yaml.ScalarNode("alias", alias.anchor, alias.start_mark, alias.end_mark)


class YamlDocument:
    """Items are given as the YAML of a block list, and take the style and the indentation of where they go."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.root = yaml.compose(text, _Positions)
        self._newline = "\r\n" if "\r\n" in text else "\n"

    def entry(self, mapping: yaml.Node | None, name: str) -> tuple[yaml.Node, yaml.Node] | None:
        pairs = mapping.value if isinstance(mapping, yaml.MappingNode) else ()
        return next(((key, value) for key, value in pairs if key.value == name), None)

    def start_list(self, mapping: yaml.MappingNode, name: str, items: str) -> list[Edit]:
        """Where the key is missing, null or an empty list."""
        first, found = mapping.value[0][0].start_mark, self.entry(mapping, name)
        if found is None:
            if mapping.flow_style:
                return [Edit(first.index, first.index, f'"{name}": [{_flow(items)}], ')]
            return [self._lines_after(mapping, f"{name}:\n{textwrap.indent(items, '  ')}", first.column)]
        start, end = found[1].start_mark.index, found[1].end_mark.index
        if mapping.flow_style:
            return [Edit(start, end, f" [{_flow(items)}]")]
        emptied = [Edit(len(self.text[:start].rstrip(" ")), end, "")] if end > start else []
        return [*emptied, self._lines_after(found[1], items, first.column + 2)]

    def insert(self, key: yaml.Node, sequence: yaml.Node, index: int, items: str) -> list[Edit]:
        """Into a list that has items."""
        if not _is_flow(sequence):
            return [self._lines_after([key, *sequence.value][index], items, self._dash_column(key))]
        if index == 0:
            at = sequence.value[0].start_mark.index
            return [Edit(at, at, f"{_flow(items)}, ")]
        at = sequence.value[index - 1].end_mark.index
        return [Edit(at, at, f", {_flow(items)}")]

    def nest(self, key: yaml.Node, sequence: yaml.Node, index: int, name: str, comment: str) -> list[Edit]:
        """Make the items from `index` on the list `name` of one new item."""
        if _is_flow(sequence):
            start, end = sequence.value[index].start_mark.index, sequence.value[-1].end_mark.index
            return [Edit(start, start, f'{{"{name}": ['), Edit(end, end, "]}")]
        opening = self._lines_after([key, *sequence.value][index], f"{comment}- {name}:\n", self._dash_column(key))
        start, end = opening.start, self._line_end(sequence)
        return [opening, Edit(start, end, re.sub(r"(?m)^(?=[^\r\n])", "    ", self.text[start:end]), indents_by=4)]

    def edited(self, edits: Sequence[Edit]) -> str:
        parts, done = [], 0
        for edit in sorted(edits, key=lambda edit: edit.start):
            parts += [self.text[done : edit.start], edit.text]
            done = edit.end
        return "".join([*parts, self.text[done:]])

    def in_words(self, edits: Sequence[Edit]) -> Iterator[str]:
        """Never quotes the file, which holds secrets."""
        for edit in _joined(edits):
            line, column = self._line(edit.start), edit.start - self.text.rfind("\n", 0, edit.start)
            if edit.indents_by:
                yield f"Indent lines {line} to {self._line(edit.end - 1)} by {edit.indents_by} more spaces."
            elif edit.text.endswith("\n"):
                lines = edit.text.replace("\r", "").strip("\n")
                yield f"After line {self._line(edit.start - 1)}, add:\n\n{lines}"
            elif edit.end > edit.start:
                new = f", and put there:\n\n{edit.text}" if edit.text else "."
                yield f"On line {line}, delete `{self.text[edit.start : edit.end].strip()}`{new}"
            else:
                yield f"On line {line}, before column {column}, add:\n\n{edit.text}"

    def _lines_after(self, node: yaml.Node, lines: str, column: int) -> Edit:
        at = self._line_end(node)
        unended = "" if self.text[at - 1] == "\n" else "\n"
        return Edit(at, at, (unended + textwrap.indent(lines, " " * column)).replace("\n", self._newline))

    def _line_end(self, node: yaml.Node) -> int:
        """A block's own end lies past the comments that belong to what follows it."""
        while isinstance(node, yaml.CollectionNode) and not node.flow_style:
            node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
        return self.text.find("\n", node.end_mark.index - 1) + 1 or len(self.text)

    def _dash_column(self, key: yaml.Node) -> int:
        dash = re.compile(r"^( *)-", re.MULTILINE).search(self.text, key.end_mark.index)
        return len(dash[1]) if dash else 0

    def _line(self, index: int) -> int:
        return self.text.count("\n", 0, index) + 1


def _joined(edits: Sequence[Edit]) -> list[Edit]:
    """Two additions at one place become one, since a person could make them in either order."""
    joined: list[Edit] = []
    for edit in sorted(edits, key=lambda edit: edit.start):
        if joined and (last := joined[-1]).start == edit.end:
            joined[-1] = Edit(last.start, last.end, last.text + edit.text)
        else:
            joined.append(edit)
    return joined


def _is_flow(node: yaml.Node) -> bool:
    return isinstance(node, yaml.CollectionNode) and bool(node.flow_style)


def _flow(items: str) -> str:
    """As JSON, so that a file that is JSON stays so."""
    return ", ".join(map(json.dumps, yaml.safe_load(items)))
