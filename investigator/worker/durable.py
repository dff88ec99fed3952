"""What the service's DBOS workflows share."""

import sqlalchemy as sa
from dbos import EnqueueOptions

APPLICATION_VERSION = "1"  # It is stored with unfinished work. Changing it would strand that work at an upgrade.
OUTAGE_RETRY_SECONDS = 3
DATABASE_OUTAGES = (sa.exc.OperationalError, sa.exc.TimeoutError)


class Interrupted(BaseException):
    """Not an Exception, which DBOS would record as the step's result. The step stays pending for the next start."""


def enqueue_options(queue: str, workflow: str, workflow_id: str, delay_seconds: float = 0) -> EnqueueOptions:
    options: EnqueueOptions = {
        "workflow_name": workflow,
        "queue_name": queue,
        "workflow_id": workflow_id,
        "app_version": APPLICATION_VERSION,
    }
    if delay_seconds:
        options["delay_seconds"] = delay_seconds
    return options
