"""Paths in settings. Worker processes get them too, so they must not depend on the current folder."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

_NOT_A_NAME = "holds a character that no file's name can"


def _full_path(path: Path) -> Path:
    try:
        if b"\0" in os.fsencode(path):
            raise ValueError(_NOT_A_NAME)
        return path.expanduser().absolute()
    except UnicodeEncodeError:
        raise ValueError(_NOT_A_NAME) from None
    except RuntimeError:
        raise ValueError("starts with ~ and the name of no known user") from None


FullPath = Annotated[Path, AfterValidator(_full_path)]
