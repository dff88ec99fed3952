"""The language model, from the command line."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from connectors.core.errors import InputError
from investigator.cli.output import Output, print_rich, print_warning, progress
from investigator.domain.overrun import TIMEOUT
from investigator.domain.report import Report
from investigator.domain.settings import Settings

if TYPE_CHECKING:
    from investigator.analysis.gather.recording import Recording
    from investigator.engine.agents.live import LiveModel, Purpose

_log = logging.getLogger(__name__)


@contextmanager
def command_model(settings: Settings, purpose: "Purpose") -> Iterator["LiveModel"]:
    """Its use is counted in the service's database, so the limit for a day holds for both. Raises InputError."""
    from investigator.engine.agents.live import LiveModel
    from investigator.infra.db.database import Database
    from investigator.infra.observability.traces import InvestigationTrace

    with closing(Database(settings.database)) as database:
        database.migrate()
        account = f"command {secrets.token_hex(8)}"
        yield LiveModel(settings, database, account, purpose, InvestigationTrace())


def show(report: Report, path: str, settings: Settings, output: Output, live: bool = False) -> "Recording | None":
    """Print a recording's report, and what the model adds. Returns the recording with its replies, if it was asked."""
    if settings.model is None or report.model:
        output.report(report)
        return None
    if not live and any(gap.source == TIMEOUT for gap in report.gaps):  # Its replay would be stuck in the same place.
        output.report(report)
        print_warning("the model was not asked: the investigation ran out of time")
        return None
    if output.form == "text":  # A person reads it while the model works. A program gets one report, at the end.
        output.report(report)
    enriched, recording = report, None
    try:
        from investigator.analysis.gather.recording import Recording
        from investigator.engine.live_enrichment import can_enrich, enrich

        with progress(path) as on_stage:
            if can_enrich(opened := Recording.open(Path(path), settings.masker)):
                with command_model(settings, "report") as model:
                    enriched, recording = enrich(
                        report.recording, opened, settings, model, live=live, on_stage=on_stage
                    )
    except InputError as error:
        print_warning(f"the model was not asked: {error}")
    except Exception:  # The report must still be printed.
        _log.exception("The model's part failed. Please report this, with the recording.")
    if output.form != "text":
        output.report(enriched)
    elif enriched.model:
        from investigator.render import terminal

        print_rich(terminal.additions(enriched, report))
    return recording
