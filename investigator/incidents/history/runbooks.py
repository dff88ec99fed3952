"""An index of the team's Markdown runbooks. The folder is read again when a file changes."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from connectors.core.config.documents import parse_yaml
from connectors.core.errors import InputError
from connectors.core.text import read_text
from investigator.domain import wording

_log = logging.getLogger(__name__)

_MOST_FILES = 2000
_MOST_BYTES = 512 * 2**10
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)", re.DOTALL)
_FENCED = re.compile(r"^(```|~~~).*?^\1", re.DOTALL | re.MULTILINE)
_TITLE = re.compile(r"^# +(.+)$|^(.+)\n=+[ \t]*$", re.MULTILINE)


@dataclass(frozen=True)
class RunbookDocument:
    path: str
    title: str
    body: str
    heading: str  # The title and the path, as `searchable` text.
    text: str  # All of it, likewise.
    services: tuple[str, ...]  # From the front matter, as are the next two.
    alerts: tuple[str, ...]
    kinds: tuple[str, ...]


def searchable(text: str) -> str:
    """Lower-case words, each between spaces, so that `in` finds whole words and phrases."""
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])


def index(folder: Path) -> dict[str, RunbookDocument]:
    found = {}
    for file in _files(folder):
        try:
            status = file.stat()
        except OSError:
            continue  # A broken link, or a file that went away just now.
        if document := _read(file, file.relative_to(folder).as_posix(), status.st_mtime_ns, status.st_size):
            found[document.path] = document
        if len(found) >= _MOST_FILES:
            break
    return found


def _files(folder: Path) -> Iterator[Path]:
    """Hidden folders are left out: Git's own, and the second copy in a mounted ConfigMap."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
        shown = (name for name in sorted(names) if name.isprintable() and not name.startswith("."))
        yield from (Path(parent, name) for name in shown if name.lower().endswith((".md", ".markdown")))


@lru_cache(maxsize=2 * _MOST_FILES)
def _read(file: Path, path: str, modified: int, size: int) -> RunbookDocument | None:
    try:
        if size > _MOST_BYTES or not file.is_file():
            raise InputError.at(file, None, f"it is not a file of at most {_MOST_BYTES // 2**10} KiB")
        body = re.sub(r"\r\n?", "\n", read_text(file))
    except (OSError, InputError) as error:
        _log.warning("A runbook is left out: %s", wording.one_line(str(error), 300))
        return None
    fields, body = _front_matter(body, file)
    heading = _TITLE.search(_FENCED.sub("", body))
    title = (
        next(iter(_listed(fields.get("title"), "\n")), None) or (heading and (heading[1] or heading[2])) or file.stem
    )
    heading_text = f"{title} {path.rpartition('.')[0]}"
    services, alerts, kinds = (
        _listed(fields.get(f"{name}s") or fields.get(name), ",") for name in ("service", "alert", "kind")
    )
    title, text = wording.one_line(title.strip(" #"), 120), searchable(f"{heading_text} {body}")
    return RunbookDocument(path, title, body, searchable(heading_text), text, services, alerts, kinds)


def _front_matter(text: str, file: Path) -> tuple[dict[str, object], str]:
    if not (found := _FRONT_MATTER.match(text)):
        return {}, text
    try:
        fields = parse_yaml(f"\n{found[1]}", file)
    except InputError as error:
        _log.warning("A runbook's front matter is left out: %s", wording.one_line(str(error), 300))
        return {}, text
    if not isinstance(fields, dict):
        return {}, text  # Only a rule above and below a paragraph.
    return {str(name).lower(): value for name, value in fields.items()}, text[found.end() :]


def _listed(value: object, separator: str) -> tuple[str, ...]:
    items = value.split(separator) if isinstance(value, str) else value if isinstance(value, list) else []
    return tuple(item.strip() for item in items if isinstance(item, str) and item.strip())
