"""What a rollback undoes, pinned so that it cannot hit anything else."""

from pydantic import BaseModel


class RollbackTarget(BaseModel, frozen=True):
    namespace: str
    deployment: str
    uid: str
    from_revision: int
    to_revision: int
    cluster: str = ""
    # The cluster and namespace of each alert that its report knew of. A measured call may lead here from them.
    alert_places: tuple[tuple[str, str], ...] = ()


class StaleTarget(Exception):
    """The workload is no longer as it was when the rollback was suggested, or may not be rolled back."""
