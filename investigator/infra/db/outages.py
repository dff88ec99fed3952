"""Waiting out an outage of the database."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from tenacity import retry, retry_if_exception_type, stop_never
from tenacity.stop import StopBaseT
from tenacity.wait import wait_base

from investigator.infra.db.database import OUTAGES

Work = TypeVar("Work", bound=Callable[..., Any])


class Interrupted(BaseException):
    """The service is stopping. Not an Exception, which DBOS would record as the result of a step that is to resume."""


def outlasting_outages(
    work: Work, wait: wait_base, stop: StopBaseT = stop_never, stopping: threading.Event | None = None
) -> Work:
    """`work`, repeated while the database is away. At `stop` it raises the outage, and at `stopping` Interrupted."""

    def sleep(seconds: float) -> None:
        if stopping and stopping.wait(seconds):
            raise Interrupted

    options: dict[str, Any] = {"sleep": sleep} if stopping else {}  # Tenacity's own also serves a coroutine.
    retried: Work = retry(retry=retry_if_exception_type(OUTAGES), wait=wait, stop=stop, reraise=True, **options)(work)
    return retried
