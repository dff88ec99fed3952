"""Finding out which labels name the services in a Loki, so that no query asks for streams that are not there."""

import re
import threading
import time
from collections.abc import Sequence
from datetime import timedelta

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import Window
from connectors.loki.api import LokiApi, bounds
from connectors.loki.layouts import StreamLayout
from connectors.loki.logql import Streams

_MARGIN = timedelta(hours=1)  # So that one lookup serves all the queries of an investigation.
_FRESH_SECONDS = 60


class DiscoveredStreams:
    """What a Loki holds in one window. Everything here raises SourceError."""

    def __init__(self, api: LokiApi, layouts: Sequence[StreamLayout], window: Window) -> None:
        self._api, self.window = api, window
        self._answers: dict[str, list[str] | None] = {}
        self._locks: dict[str, threading.Lock] = {}
        labels = api.labels(window)
        # The stream labels in use. None behind a proxy that serves only queries.
        self.indexed = None if labels is None else frozenset(labels)
        named = (Streams(layout, layout.service) for layout in layouts if layout.service)
        self.named = [item for item in named if (labels is None or item.label in labels) and self._values(item) != []]

    def containing(self, services: Sequence[Identity] = ()) -> list[Streams]:
        """Between them, all the streams of these services, or of all. Most often, the first label finds them all."""
        found: list[Streams] = []
        for candidate in self.named:
            streams = Streams(candidate.layout, candidate.label, tuple(services), tuple(found))
            values = self._values(candidate)
            if values and not any(map(re.compile(streams.naming()).fullmatch, values)):
                continue
            if (not found and (values or len(self.named) == 1)) or self._values(streams) != []:
                found.append(streams)
        return found

    def _values(self, streams: Streams) -> list[str] | None:
        """Of their label. None if there are some, but the server would not list them."""
        selector = streams.selector()
        with self._locks.setdefault(selector, threading.Lock()):
            if selector not in self._answers:
                values = None if self.indexed is None else self._api.values(streams.label, selector, self.window)
                if values is None and not self._api.lines(selector, *bounds(self.window), limit=1).lines:
                    values = []
                self._answers[selector] = values
            return self._answers[selector]


class Discovery:
    def __init__(self, api: LokiApi, layouts: Sequence[StreamLayout]) -> None:
        self._api = api
        self._layouts = layouts
        self._known: list[DiscoveredStreams] = []
        self._since = time.monotonic()
        self._lock = threading.Lock()

    def around(self, window: Window) -> DiscoveredStreams:
        """Raises SourceError."""
        with self._lock:
            if time.monotonic() - self._since > _FRESH_SECONDS:
                self._known, self._since = [], time.monotonic()
            for known in self._known:
                if window.start in known.window and window.end in known.window:
                    return known
            self._known.append(self.within(Window(start=window.start - _MARGIN, end=window.end + _MARGIN)))
            return self._known[-1]

    def within(self, window: Window) -> DiscoveredStreams:
        """Raises SourceError."""
        return DiscoveredStreams(self._api, self._layouts, window)
