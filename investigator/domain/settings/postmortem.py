from pydantic import BaseModel

from connectors.core.config.paths import FullPath


class PostmortemSettings(BaseModel, frozen=True, extra="forbid"):
    template: FullPath | None = None
    """Your own Jinja template."""
