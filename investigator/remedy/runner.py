"""The graph, joined to the real checkpointer and the real cluster."""

from connectors.core.errors import SourceError
from connectors.kubernetes.rollback import roll_back
from connectors.kubernetes.target import RollbackTarget
from investigator.remedy.checkpoints import checkpointer, set_up
from investigator.remedy.graph import advance
from investigator.remedy.steps import Steps
from investigator.settings import Settings
from investigator.store.database import Database


class Runner:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._kubernetes = database, settings.kubernetes
        self._steps = Steps(database, settings, self._roll_back)
        set_up(database)

    def run(self, rollback_id: str) -> None:
        with checkpointer(self._database) as saver:
            advance(self._steps, saver, rollback_id)

    def _roll_back(self, target: RollbackTarget, rollback_id: str) -> None:
        if self._kubernetes is None:
            raise SourceError("is not set up")
        roll_back(self._kubernetes, target, rollback_id)
