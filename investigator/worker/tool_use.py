"""One use of a tool on a stored recording. This runs in a worker process, which keeps the latest tapes at hand."""

from collections import OrderedDict
from contextlib import closing

from connectors.core.errors import InputError
from investigator.api import tape_of
from investigator.domain.bookmark import Position
from investigator.gather.recording import Recording
from investigator.store import incidents
from investigator.store.database import Database
from investigator.tools.catalog import TOOLS
from investigator.tools.reply import Reply
from investigator.tools.sights import Sights
from investigator.worker.job import ToolUse

_AT_HAND = 2
_open: OrderedDict[tuple[str, int], Sights] = OrderedDict()


def use_tool(job: ToolUse) -> Reply:
    """Raises InputError."""
    if (key := (job.incident_id, job.number)) not in _open:
        while len(_open) >= _AT_HAND:
            _open.popitem(last=False)
        with closing(Database(job.settings.database)) as database, database.reading() as connection:
            packed = incidents.get_recording(connection, *key)
        if packed is None:
            raise InputError(f"there is no recording of look {job.number} at incident {job.incident_id}")
        recording = Recording.of_packed(packed, job.settings.masker)
        _open[key] = Sights(tape_of(job.incident_id, recording, job.settings)[1])
    _open.move_to_end(key)
    sights = _open[key]
    return TOOLS[job.tool].use(sights, Position.parse(job.at) if job.at else sights.tape.start, job.arguments)
