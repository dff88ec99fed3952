"""Finding a stack's frames among a commit's files. A deployed program's paths end as the repository's do."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote

from connectors.core.grouping import group_by
from connectors.core.parsing.logs.stacks import Frame
from connectors.git.repository import Repository, TreeEntry
from investigator.domain.source_context import CodeLocation

_ON_THE_JVM = (".java", ".kt", ".scala", ".groovy")
_VENDORED = re.compile(r"(^|/)(vendor|node_modules|third_party|site-packages)/")
_MOST_FRAMES, _MOST_TWINS = 12, 20
_NO_NAME = re.compile(r"anonymous|module|init|clinit|lambda|ctor|\w+comp|genexpr|func\d+|\d+|MoveNext|Object|new")
_KEYWORD = re.compile(r"\s*(return|await|yield|throw|raise|if|elif|else|while|for|with|assert|switch|defer|go|new)\b")


@dataclass(frozen=True)
class Snapshot:
    """One commit's files."""

    repository: Repository
    commit: str
    folder: str = ""  # The service's own, which wins where a name is found twice.

    @cached_property
    def files(self) -> dict[str, TreeEntry]:
        return self.repository.files(self.commit)

    def lines(self, path: str) -> list[str]:
        return self.repository.read(self.files[path]).decode(errors="replace").replace("\r\n", "\n").split("\n")

    def places(self, frames: Iterable[Frame]) -> list[CodeLocation]:
        """Those that are the repository's own, and that fit its files."""
        own = (frame for frame in dict.fromkeys(frames) if frame.line.isdecimal() and not frame.is_library)
        found = (self._place(frame) for frame in list(own)[:_MOST_FRAMES])
        return list({str(place): place for place in found if place}.values())

    def _place(self, frame: Frame) -> CodeLocation | None:
        parts, line, name = _parts(frame), int(frame.line[:9]), short_name(frame.function)
        twins = [(_shared_end(parts, path.split("/")), path) for path in self._by_name.get(parts[-1], ())]
        # Folders that contradict each other make it another file of the same name, unless it has the function.
        fitting = [
            (shared, path.startswith(f"{self.folder}/"), path)
            for shared, path in sorted(twins, reverse=True)[:_MOST_TWINS]
            if line <= len(text := self.lines(path))
            and (
                any(re.search(rf"\b{re.escape(name)}\b", source_line) for source_line in text[:line])
                if name
                else shared >= min(2, len(parts), path.count("/") + 1)
            )
        ]
        best = sorted(fitting, key=lambda fit: (fit[1], fit[0]), reverse=True)
        if not best or (best[1:] and best[0][:2] == best[1][:2]):
            return None
        return CodeLocation(file=best[0][2], line=line, function=name)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        own = (path for path, entry in self.files.items() if entry.is_plain and not _VENDORED.search(path))
        return group_by(own, lambda path: path.rpartition("/")[2])


def short_name(function: str) -> str:
    """As the source spells it: `total` for `com.shop.Cart.lambda$total$0` or `Shop.Cart.<Total>d__3.MoveNext`."""
    function = re.sub(r" \[as .*|\[[^]]*\]|`\d+", "", function)
    if generated := re.search(r"<(\w+)>[a-z]__", function):
        return generated[1]
    last = function.rpartition("/")[2]
    words = re.findall(r"[^\W\d]\w*", last.rpartition(".")[2] if "<" in last else last)
    return next((word for word in reversed(words) if not _NO_NAME.fullmatch(word)), "")


def function_around(lines: list[str], line: int, name: str) -> range:
    """The numbers of its lines, told by indentation. Only the line itself, if the function is not found."""
    head = re.compile(rf"\b{re.escape(name)}\s*(\(|<|\[|[=:]\s*(async\b|function\b|\(|\w+\s*=>))")
    least = _depth(lines[line - 1]) + 1
    for number in range(line, 0, -1) if name else ():
        text = lines[number - 1]
        if text.strip() and _depth(text) < least:
            if head.search(text) and not _KEYWORD.match(text) and (number < line or not _depth(text)):
                return range(number, _end_of(lines, number) + 1)
            least = _depth(text) + text.lstrip().startswith((")", "{", "}"))
    return range(line, line + 1)


def _end_of(lines: list[str], start: int) -> int:
    depth, last = _depth(lines[start - 1]), start
    for number, text in enumerate(lines[start:], start + 1):
        if not text.strip():
            continue
        if _depth(text) <= depth and not text.lstrip().startswith((")", "{")):
            return number if text.lstrip().startswith("}") else last
        last = number
    return last


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _parts(frame: Frame) -> list[str]:
    path = unquote(frame.file) if frame.file.startswith("file:") else frame.file
    parts = [part for part in re.split(r"[/\\]", path) if part not in ("", ".", "..")] or [""]
    is_bare = len(parts) == 1 and path.endswith(_ON_THE_JVM)
    return [*frame.function.split(".")[:-2], *parts] if is_bare else parts


def _shared_end(first: list[str], second: list[str]) -> int:
    pairs = list(zip(reversed(first), reversed(second), strict=False))
    return next((count for count, (one, other) in enumerate(pairs) if one != other), len(pairs))
