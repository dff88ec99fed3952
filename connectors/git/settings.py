"""Where a service's code is, and the commands that test it."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, field_validator, model_validator

from connectors.core.config.paths import FullPath
from connectors.core.config.spelling import OR_ONE_ITEM
from connectors.core.errors import shaped

Command = Annotated[str, AfterValidator(str.strip), shaped(r"[^\x00\ud800-\udfff]+", "a shell command")]


class Commands(BaseModel, frozen=True, extra="forbid"):
    """Each is for `sh -c`, in the sandbox."""

    setup: Command | None = None
    """Installs the dependencies. It runs once, with the network, before any patch."""
    build: Command | None = None
    """Must pass after a patch."""
    test: Command | None = None
    """Runs the whole test suite."""
    reproduce: Command | None = None
    """Fails while an incident's fault is in the code."""
    security: Command | None = None
    """Static analysis, which must find nothing new."""
    smoke: Command | None = None
    """A last check that must pass."""


class RepositorySettings(Commands, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    path: FullPath | None = None
    """A clone that you keep up to date. Set either this or `url`."""
    url: Annotated[str, shaped(r"[\w/][!-~]*", "an address that Git can fetch")] | None = None
    """An address to fetch into `data_dir`. GitHub gets `github.token`, and other hosts use Git's own settings."""
    branch: Annotated[str, shaped(r"[^\s-]\S*", "a branch's name")] | None = None
    """The branch that patches are for. By default, the repository's `HEAD`."""
    github: Annotated[str, shaped(r"[\w-]+/[\w.-]*\w", "OWNER/NAME")] | None = None
    """`OWNER/NAME` on GitHub, if the address does not show it."""
    services: dict[str, str] = {}
    """Its services, as a list or each with its folder. By default, the service `NAME`."""
    protected: Annotated[tuple[str, ...], OR_ONE_ITEM] = ()
    """More paths that no patch may touch, written as in `.gitignore`."""

    @field_validator("services", mode="before")
    @classmethod
    def _may_be_a_list(cls, given: object) -> object:
        given = [given] if isinstance(given, str) else given
        if isinstance(given, list) and all(isinstance(name, str) for name in given):
            return dict.fromkeys(given, "")
        return {name: folder or "" for name, folder in given.items()} if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _is_in_one_place(self) -> Self:
        if bool(self.path) == bool(self.url):
            raise ValueError("set either path, for a clone on this machine, or url")
        if self.url and self.url.startswith("http") and "@" in urlsplit(self.url).netloc:
            raise ValueError("url cannot hold an account; set github.token, or use one of Git's credential helpers")
        return self
