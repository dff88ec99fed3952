"""The one record that declares a source. The settings, the limiter, `init`, `doctor` and gathering all read it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, TypeVar

from connectors.core.http.settings import HttpSettings

if TYPE_CHECKING:  # Settings hold these records, and are loaded before Polars may be.
    from connectors.core.http.store import HttpStore

StoredSignal = Literal["traces", "logs"]
SourceSignal = Literal["metrics", StoredSignal, "changes", "probes", "rules"]
Stores = Mapping[StoredSignal, "HttpStore[Any, Any]"]

TENANT_EXAMPLE = "headers: {X-Scope-OrgID: my-tenant}"
GRAFANA_LINK_ADVICE = "Grafana's address, with grafana_datasource"


class RequestLimits(Protocol):
    """What every source's settings say."""

    @property
    def timeout_seconds(self) -> float: ...

    @property
    def max_concurrency(self) -> int: ...


Settings = TypeVar("Settings", bound=RequestLimits)
Convention = TypeVar("Convention")


@dataclass(frozen=True)
class ConnectContext:
    """What a source may need to know as it connects, beyond its own settings."""

    conventions: Sequence[object]  # Of every kind, the preferred first.
    main_signals: Collection[SourceSignal]  # Of all the sources that are set up.

    def conventions_of(self, kind: type[Convention]) -> list[Convention]:
        return [convention for convention in self.conventions if isinstance(convention, kind)]


@dataclass(frozen=True, kw_only=True)
class SourceType(Generic[Settings]):
    name: str  # Of its section in the settings, its option of `init`, and its label in our metrics.
    about: str  # `init` asks for its URL with these words, and writes them above its section.
    settings: type[Settings]
    signals: tuple[SourceSignal, ...]  # The main one first.
    # Opens its stores of traces and logs, and asks nothing yet. It imports its connector, so that settings load fast.
    connect: Callable[[Settings, ConnectContext], Stores] = lambda settings, context: {}
    # Its requests name no period, so the limiter shares no reply from before an investigation began.
    shows_the_present: bool = False
    slow_imports: tuple[str, ...] = ()  # The service's workers load these as they start, so that no alert waits.

    example_url: str | None = None  # With none, `init` does not ask for it.
    example_named_url: str | None = None  # For servers that go under names of the user's. `init` shows how to add one.
    example_settings: tuple[str, ...] = ()  # Lines that `init` writes below its URL, as comments.

    advice: str | None = None  # What `doctor` says of any failure, in place of its advice for HTTP. May hold $name.
    url_advice: str = ""  # What `doctor` adds when the URL seems wrong.
    link_advice: str | None = None  # What `link_url` should be, for a source that has no pages of its own.


@dataclass(frozen=True)
class ConfiguredSource:
    type: SourceType[Any]
    name: str  # Its place in the settings, such as `loki` or `postgres.orders`.
    settings: RequestLimits

    @property
    def address(self) -> str:
        """What its requests bear as they pass the interceptor."""
        return self.settings.base_url if isinstance(self.settings, HttpSettings) else self.name

    def connect(self, context: ConnectContext) -> Stores:
        return self.type.connect(self.settings, context)
