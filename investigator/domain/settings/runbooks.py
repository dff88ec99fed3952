"""Where the team's runbooks are."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel

from connectors.core.config.paths import FullPath
from connectors.core.http.settings import BaseUrl


def _is_a_folder(path: Path) -> Path:
    if not os.path.isdir(path):  # noqa: PTH112 (Path raises on a closed folder)
        raise ValueError("expected a folder of Markdown files")
    return path


class RunbookSettings(BaseModel, frozen=True, extra="forbid"):
    folder: Annotated[FullPath, AfterValidator(_is_a_folder)]
    """A folder of Markdown files."""
    url: BaseUrl | None = None
    """Where browsers find the same folder. By default, the service shows the files."""
