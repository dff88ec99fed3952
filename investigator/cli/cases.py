"""A case from a recording, or from the service's database."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from connectors.core.errors import InputError
from investigator.cli.supervisor import WorkerProcess
from investigator.domain.alert import ended_at
from investigator.domain.case import Case
from investigator.domain.settings import Settings
from investigator.domain.time_limit import OnStage, time_limit
from investigator.incidents.history.runbook_fit import runbook_for
from investigator.infra.db.data_dir import restrict_data_dir
from investigator.infra.db.database import Database


def supervised_case(path: str, settings: Settings) -> Case:
    with closing(WorkerProcess()) as worker:
        return worker.run(partial(case_of_recording, path, settings))


def case_of_recording(path: str, settings: Settings, on_stage: OnStage | None = None) -> Case:
    from investigator.engine.api import open_recording, replay

    with time_limit(settings.limits.max_seconds):
        recording = open_recording(Path(path), settings)
        report = replay(path.rstrip("/") or path, recording, settings, on_stage, with_visuals=True)
    runbook = runbook_for(report, recording.alerts, settings.runbooks) if settings.runbooks else None
    case = Case.of_recording(report, recording.alerts, ended_at(recording.alerts))
    return case.model_copy(update={"runbook": runbook})


@contextmanager
def stored(settings: Settings) -> Iterator[sa.Connection]:
    with closing(Database(settings.database)) as database:
        if not database.exists:
            raise InputError.at(database, None, "no database there; use the settings that the service runs with")
        restrict_data_dir(settings.data_dir)
        database.migrate()
        with database.reading() as connection:
            yield connection
