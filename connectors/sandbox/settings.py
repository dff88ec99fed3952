"""What a command in the sandbox may use."""

from typing import Annotated

from pydantic import BaseModel, Field

from connectors.core.config.paths import FullPath
from connectors.core.errors import shaped

_Name = Annotated[str, shaped(r"[A-Za-z_]\w*", "a variable's name")]


class SandboxSettings(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    seconds: float = Field(default=600, gt=0, le=86_400)
    """The most time."""
    memory_megabytes: int = Field(default=4096, ge=16)
    """The most memory."""
    processes: int = Field(default=256, ge=4)
    """The most processes."""
    output_megabytes: float = Field(default=16, gt=0, le=1024)
    """The most output."""
    file_megabytes: int = Field(default=2048, ge=1)
    """The largest file."""
    readable: tuple[FullPath, ...] = ()
    """More paths to read, besides the system's programs and those on `PATH`."""
    environment: dict[_Name, Annotated[str, shaped(r"[^\x00]*", "text with no NUL")]] = {}
    """Environment variables for every command."""
    setup_variables: tuple[_Name, ...] = ()
    """Names of the service's own variables that `setup` gets, besides the proxy's."""
