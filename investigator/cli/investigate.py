"""`investigator investigate`, on recordings."""

import sys
from collections.abc import Sequence
from pathlib import Path

from connectors.core.errors import InputError
from investigator.cli.batch import investigate_each
from investigator.cli.output import Output, print_error
from investigator.domain.report import Report
from investigator.settings import Settings


def investigate_recordings(paths: Sequence[str], settings: Settings, output: Output) -> bool:
    """Whether all could be read. One that cannot does not stop the rest."""
    if len(paths) == 1:
        with output.progress(paths[0]) as on_stage:
            results = iter(list(investigate_each(paths, settings, on_stage)))
    else:
        results = investigate_each(paths, settings)
    told: set[str] = set()
    for number in range(1, len(paths) + 1):
        with output.counting(number, len(paths)):
            result = next(results).result
        if isinstance(result, InputError):
            if str(result) not in told:  # A mistake in a playbook stops each of them alike.
                print_error(result)
            told.add(str(result))
        else:
            output.report(result)
    return not told


def write_page(recording: str, file: Path, settings: Settings) -> Report:
    from investigator.cli.cases import case_of_recording
    from investigator.page.incident import incident_page

    case = case_of_recording(recording, settings)
    try:
        file.write_text(incident_page(case), encoding="utf-8")
    except OSError as error:
        raise InputError.at(file, None, f"cannot write there: {error.strerror}") from None
    print(f"The page is in {file}", file=sys.stderr)
    assert case.report is not None
    return case.report
