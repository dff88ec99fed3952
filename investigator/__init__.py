"""Incident Investigator: from an alert to its root cause, with the evidence."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from connectors.core.errors import InputError
    from investigator.domain.report import Report
    from investigator.engine.api import investigate

__all__ = ["InputError", "Report", "investigate"]

_HOMES = {
    "InputError": "connectors.core.errors",
    "Report": "investigator.domain.report",
    "investigate": "investigator.engine.api",
}


def __getattr__(name: str) -> object:
    """The names load on first use, so that the command line starts at once."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
