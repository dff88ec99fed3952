"""The call graph, laid out for a phone: callers above their callees, and the path of the fault down the middle."""

import textwrap
from dataclasses import dataclass
from itertools import pairwise

from investigator.domain.visuals import CallMap, MapNode

WIDTH, BOX_WIDTH, BOX_HEIGHT = 360, 112, 46
_COLUMNS = (180, 58, 302)  # In the order in which they fill.
_ROW, _MARGIN, _BEND = 78, 6, 70
_CHARACTERS = 17


@dataclass(frozen=True)
class Box:
    node: MapNode
    x: int  # Of its middle.
    y: int
    lines: list[str]


@dataclass(frozen=True)
class Arrow:
    path: str
    on_the_path: bool


@dataclass(frozen=True)
class Diagram:
    boxes: list[Box]
    arrows: list[Arrow]
    height: int


def diagram_of(calls: CallMap) -> Diagram | None:
    if not calls.calls:
        return None
    rows = _rows(calls)
    places = {
        node: (x, _MARGIN + BOX_HEIGHT // 2 + _ROW * number)
        for number, row in enumerate(rows)
        for x, node in zip(_COLUMNS, row, strict=False)
        if node is not None
    }
    steps = {frozenset(pair) for pair in pairwise(calls.path)}
    arrows = [Arrow(_curve(places[a], places[b]), {a, b} in steps) for a, b in calls.calls]
    labels = [_wrapped(node) for node in calls.nodes]
    # Names that are alike as far as they are shown must differ at their ends.
    labels = [
        _wrapped(node, end=True) if labels.count(own) > 1 else own
        for node, own in zip(calls.nodes, labels, strict=True)
    ]
    boxes = [Box(node, *places[index], labels[index]) for index, node in enumerate(calls.nodes)]
    height = 2 * _MARGIN + BOX_HEIGHT + _ROW * (len(rows) - 1)
    return Diagram(boxes, sorted(arrows, key=lambda arrow: arrow.on_the_path), height)


def _rows(calls: CallMap) -> list[list[int | None]]:
    """The middle is kept for the path, so that nothing seems to lie on it."""
    depths = _depths(calls)
    rows: list[list[int | None]] = []
    for depth in sorted(set(depths)):
        level = [node for node, own_depth in enumerate(depths) if own_depth == depth]
        level.sort(key=lambda node: node not in calls.path)
        passed = {depths[node] > depth for node in calls.path} == {True, False}  # The path crosses this level.
        while level:
            middle: list[int | None] = [None] if passed and level[0] not in calls.path else []
            room = len(_COLUMNS) - len(middle)
            rows.append([*middle, *level[:room]])
            level = level[room:]
    return rows


def _depths(calls: CallMap) -> list[int]:
    """The longest chain of callers above each node. A call that would close a cycle is left out of that."""
    on_the_path = {frozenset(pair) for pair in pairwise(calls.path)}
    below: list[set[int]] = [set() for _ in calls.nodes]
    kept = []
    for caller, callee in sorted(calls.calls, key=lambda call: frozenset(call) not in on_the_path):
        if caller not in below[callee]:
            kept.append((caller, callee))
            for node, reached in enumerate(below):
                if node == caller or caller in reached:
                    reached |= {callee, *below[callee]}
    depths = [0] * len(calls.nodes)
    for _ in calls.nodes:
        for caller, callee in kept:
            depths[callee] = max(depths[callee], depths[caller] + 1)
    return depths


def _curve(start: tuple[int, int], end: tuple[int, int]) -> str:
    (x1, y1), (x2, y2) = start, end
    if y1 == y2:
        side = BOX_WIDTH // 2 * (1 if x2 > x1 else -1)
        return f"M{x1 + side} {y1}L{x2 - side} {y2}"
    half = BOX_HEIGHT // 2 * (1 if y2 > y1 else -1)
    if x1 == x2 and (abs(y2 - y1) > _ROW or y2 < y1):  # Around whatever lies between.
        side, bend = (BOX_WIDTH // 2, _BEND) if x1 <= WIDTH // 2 else (-BOX_WIDTH // 2, -_BEND)
        return f"M{x1 + side} {y1}C{x1 + bend} {y1} {x2 + bend} {y2} {x2 + side} {y2}"
    if x1 == _COLUMNS[0] and abs(y2 - y1) > _ROW:  # Out of its side, to pass the next in the middle.
        return f"M{x1 + BOX_WIDTH // 2 * (1 if x2 > x1 else -1)} {y1}Q{x2} {y1} {x2} {y2 - half}"
    x1 += (x2 - x1) // 4
    middle = (y1 + y2) // 2
    return f"M{x1} {y1 + half}C{x1} {middle} {x2} {middle} {x2} {y2 - half}"


def _wrapped(node: MapNode, end: bool = False) -> list[str]:
    """A box has three lines, and one goes to the node's part in the incident if it has one."""
    room = 2 if node.alerting or node.part != "well" else 3
    lines = textwrap.wrap(node.name, _CHARACTERS)
    if len(lines) > room:
        lines = textwrap.wrap(node.name, _CHARACTERS, break_on_hyphens=False)
    if len(lines) <= room:
        return lines
    last = f"…{node.name[1 - _CHARACTERS :]}" if end else f"{lines[room - 1][: _CHARACTERS - 1]}…"
    return [*lines[: room - 1], last]
