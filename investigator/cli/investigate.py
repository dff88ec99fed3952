"""`investigator investigate`, on recordings."""

from collections.abc import Sequence

from connectors.core.errors import InputError
from investigator.cli.batch import investigate_each
from investigator.cli.output import Output, print_error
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
