"""Where the team's runbooks are."""

import os
from typing import Annotated

from pydantic import BaseModel

from connectors.core.config.paths import FullPath
from connectors.core.errors import requiring
from connectors.core.http.settings import BaseUrl


class RunbookSettings(BaseModel, frozen=True, extra="forbid"):
    # Path.is_dir would raise on a closed folder.
    folder: Annotated[FullPath, requiring(os.path.isdir, "expected a folder of Markdown files")]
    """A folder of Markdown files."""
    url: BaseUrl | None = None
    """Where browsers find the same folder. By default, the service shows the files."""
