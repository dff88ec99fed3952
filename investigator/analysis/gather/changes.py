"""Adding the changes of the last two days to what was gathered."""

from dataclasses import replace
from functools import partial

from connectors.core.errors import SourceError
from connectors.core.telemetry.aliases import Aliases
from connectors.core.telemetry.change_source import ChangeSource, SomeChangesMissing
from connectors.core.telemetry.changes import Change
from connectors.core.telemetry.queries import Window
from investigator.analysis.gather.background import in_background
from investigator.analysis.gather.provider import Gathered
from investigator.domain.change_verdict import LOOKBACK
from investigator.domain.problem import Problem
from investigator.domain.report import Gap
from investigator.domain.settings import Settings

_DEADLINE_SECONDS = 20  # Each request has a timeout of its own, but a source may make many.


def read_changes(source: ChangeSource, window: Window) -> tuple[list[Change], str | None]:
    """With what is missing from them. Raises SourceError if nothing could be read."""
    try:
        return source.changes(window), None
    except SomeChangesMissing as error:
        return error.found, str(error)


def lookback_window(problem: Problem) -> Window:
    return Window(start=problem.fired_at - LOOKBACK, end=max(problem.window.end, problem.fired_at))


class ChangeCollector:
    def __init__(self, settings: Settings, posted: ChangeSource | None) -> None:
        self._sources, self._masker = [posted] if posted else [], settings.masker
        if settings.kubernetes:
            from connectors.kubernetes.changes import ClusterChanges  # Its client is slow to import.

            self._sources.append(ClusterChanges(settings.kubernetes))

    def add_to(self, gathered: Gathered, problem: Problem, aliases: Aliases) -> Gathered:
        found, gaps = self.within(lookback_window(problem), aliases)
        telemetry = replace(gathered.telemetry, changes=tuple(dict.fromkeys((*gathered.telemetry.changes, *found))))
        return replace(gathered, telemetry=telemetry, gaps=(*gathered.gaps, *gaps))

    def within(self, window: Window, aliases: Aliases) -> tuple[list[Change], list[Gap]]:
        futures = in_background([partial(read_changes, source, window) for source in self._sources])
        found: list[Change] = []
        gaps: list[Gap] = []
        for source, future in zip(self._sources, futures, strict=True):
            try:
                changes, missing = future.result(_DEADLINE_SECONDS)
                found += [aliases.change(change.masked(self._masker)) for change in changes]
                gaps += [Gap(source=source.name, reason=self._masker.text(missing))] if missing else []
            except TimeoutError:
                gaps.append(Gap(source=source.name, reason=str(SourceError.timed_out(_DEADLINE_SECONDS))))
            except SourceError as error:
                gaps.append(Gap(source=source.name, reason=self._masker.text(str(error))))
            except Exception as error:  # No reply, however strange, may cost the report.
                gaps.append(Gap(source=source.name, reason=f"could not be read ({type(error).__name__})"))
        return found, gaps
