"""Finding out which labels name the services in a Loki."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from connectors.core.queries import Window
from connectors.loki.api import LokiApi, bounds
from connectors.loki.layouts import StreamLayout
from connectors.loki.logql import Streams

_MARGIN = timedelta(hours=1)  # So that one look serves all the queries of an investigation.
_FRESH_SECONDS = 60


@dataclass(frozen=True)
class Discovered:
    window: Window
    streams: tuple[Streams, ...]
    indexed: frozenset[str] | None  # The stream labels in use. None behind a proxy that serves only queries.


class Discovery:
    def __init__(self, api: LokiApi, layouts: Sequence[StreamLayout]) -> None:
        self._api = api
        self._layouts = layouts
        self._known: list[Discovered] = []
        self._since = time.monotonic()
        self._looking = threading.Lock()

    def around(self, window: Window) -> Discovered:
        """Raises SourceError."""
        with self._looking:
            if time.monotonic() - self._since > _FRESH_SECONDS:
                self._known, self._since = [], time.monotonic()
            for known in self._known:
                if window.start in known.window and window.end in known.window:
                    return known
            self._known.append(self.within(Window(start=window.start - _MARGIN, end=window.end + _MARGIN)))
            return self._known[-1]

    def within(self, window: Window) -> Discovered:
        """Raises SourceError."""
        labels = self._api.labels(window)
        found: list[Streams] = []
        for layout in self._layouts:
            if layout.service and (labels is None or layout.service in labels):
                streams = Streams(layout, layout.service, tuple(found))
                values = None if labels is None else self._api.values(streams.label, streams.selector(), window)
                if values or (values is None and self._has_lines(streams, window)):
                    found.append(streams)
        return Discovered(window, tuple(found), None if labels is None else frozenset(labels))

    def _has_lines(self, streams: Streams, window: Window) -> bool:
        return bool(self._api.lines(streams.selector(), *bounds(window), limit=1).lines)
