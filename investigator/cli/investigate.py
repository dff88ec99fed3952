"""`investigator investigate`, on recordings."""

import sys
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from connectors.core.errors import InputError
from connectors.core.system.private_files import write_private, writing_to
from investigator.cli.batch import investigate_each
from investigator.cli.model import show
from investigator.cli.output import Output, counting, print_error, progress
from investigator.cli.supervisor import WorkerProcess
from investigator.domain.report import Report
from investigator.domain.settings import Settings


def investigate_recordings(paths: Sequence[str], settings: Settings, output: Output) -> bool:
    """Whether all could be read. One that cannot does not stop the rest."""
    if len(paths) == 1:
        with progress(paths[0]) as on_stage:
            results = iter(list(investigate_each(paths, settings, on_stage)))
    else:
        results = investigate_each(paths, settings)
    errors: set[str] = set()
    for number in range(1, len(paths) + 1):
        with counting(number, len(paths)):
            result = next(results).result
        if isinstance(result, InputError):
            if str(result) not in errors:  # A mistake in a playbook stops each of them alike.
                print_error(result)
            errors.add(str(result))
        else:
            show(result, paths[number - 1], settings, output)
    return not errors


def investigate_into_copy(path: str, folder: Path, settings: Settings, output: Output) -> None:
    """A recording is never changed, so the model's replies are saved with a copy."""
    from investigator.analysis.gather.recording import Recording, prepare_folder, unpack
    from investigator.engine.api import investigate_recording

    if settings.model is None:
        raise InputError("--save keeps a model's replies with a copy of the recording, and no model is set up")
    prepare_folder(folder)
    with closing(WorkerProcess()) as worker, progress(path) as on_stage:
        report = worker.run(partial(investigate_recording, path, settings), on_stage)
    unpack((show(report, path, settings, output) or Recording.open(Path(path), settings.masker)).pack(), folder)


def write_page(recording: str, file: Path, settings: Settings) -> Report:
    from investigator.cli.cases import supervised_case
    from investigator.render.html.incident import incident_page

    case = supervised_case(recording, settings)
    with writing_to(file):
        write_private(file, incident_page(case).encode())
    print(f"The page is in {file}", file=sys.stderr)
    assert case.report is not None
    return case.report
