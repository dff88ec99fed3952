"""Paths in settings. Worker processes get them too, so they must not depend on the current folder."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator


def _full_path(path: Path) -> Path:
    if b"\0" in os.fsencode(path):
        raise ValueError("holds a character that no file's name can")
    try:
        return path.expanduser().absolute()
    except RuntimeError:
        raise ValueError("starts with ~ and the name of no known user") from None


FullPath = Annotated[Path, AfterValidator(_full_path)]
