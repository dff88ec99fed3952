"""Loading conventions: what a stack calls its metrics and its log fields."""

from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

from pydantic import BaseModel

from connectors.core.conventions import MetricConvention
from connectors.core.errors import InputError
from connectors.core.located import decode_text, parse_yaml, validate
from connectors.loki.layouts import StreamLayout
from connectors.search.layouts import LogLayout

FOLDER = "conventions"


class Conventions(BaseModel, frozen=True, extra="forbid"):
    """In each list, an earlier entry is preferred."""

    metrics: tuple[MetricConvention, ...] = ()
    logs: tuple[LogLayout, ...] = ()
    streams: tuple[StreamLayout, ...] = ()

    def ahead_of(self, others: "Conventions") -> "Conventions":
        """An entry takes the place of another's of the same name."""
        merged = {}
        for kind, own in self:
            names = {each.name for each in own}
            merged[kind] = (*own, *(each for each in getattr(others, kind) if each.name not in names))
        return self.model_copy(update=merged)


@cache
def shipped_conventions() -> Conventions:
    return _read_folder(files("playbooks") / FOLDER)


def load_conventions(playbooks: Path | None) -> Conventions:
    """The user's own, ahead of the shipped ones. Raises InputError, naming the file and the line."""
    if playbooks is None or not (playbooks / FOLDER).is_dir():
        return shipped_conventions()
    return _read_folder(playbooks / FOLDER).ahead_of(shipped_conventions())


def read_conventions(file: Traversable) -> Conventions:
    try:
        text = decode_text(file.read_bytes(), file)
    except OSError as error:
        raise InputError.at(file, None, error.strerror or "cannot be read") from None
    return validate(Conventions, parse_yaml(text, file) or {}, text, file)


def _read_folder(folder: Traversable) -> Conventions:
    found = Conventions()
    for file in sorted(folder.iterdir(), key=lambda each: each.name):
        if file.name.lower().endswith((".yaml", ".yml")) and not file.name.startswith("."):
            found = found.ahead_of(read_conventions(file))
    return found
