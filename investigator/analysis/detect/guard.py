"""A part of the analysis that breaks on strange data costs its own answer, and not the report."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from investigator.domain.report import Gap

_log = logging.getLogger(__name__)


@contextmanager
def guarded(what: str, gaps: list[Gap]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        gap = Gap(source="analysis", reason=f"{what} failed on this data ({type(error).__name__})")
        if gap not in gaps:
            _log.warning("%s. Please report this, with the recording.", gap.reason, exc_info=True)
            gaps.append(gap)
