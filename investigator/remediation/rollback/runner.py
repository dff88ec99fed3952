"""The graph, joined to the real checkpointer and the real cluster."""

from connectors.core.errors import SourceError
from connectors.kubernetes.rollback import roll_back
from connectors.kubernetes.target import RollbackTarget
from investigator.domain.settings import Settings
from investigator.infra.db.database import Database
from investigator.remediation.rollback.checkpoints import checkpointer, set_up
from investigator.remediation.rollback.graph import advance
from investigator.remediation.rollback.steps import RollbackSteps


class RollbackRunner:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._kubernetes = database, settings.kubernetes
        self._steps = RollbackSteps(database, settings, self._roll_back)
        set_up(database)

    def run(self, rollback_id: str) -> None:
        with checkpointer(self._database) as saver:
            advance(self._steps, saver, rollback_id)

    def _roll_back(self, target: RollbackTarget, rollback_id: str) -> None:
        if self._kubernetes is None:
            raise SourceError("is not set up")
        roll_back(self._kubernetes, target, rollback_id)
