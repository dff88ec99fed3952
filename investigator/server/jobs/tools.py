"""One use of a tool on a stored recording. This runs in a worker process, which keeps the latest indexes open."""

from collections import OrderedDict

from connectors.core.errors import InputError
from investigator.analysis.gather.recording import Recording
from investigator.domain.bookmark import Position
from investigator.engine.api import index_recording
from investigator.engine.tools.bookmarks import BookmarkResolver
from investigator.engine.tools.catalog import TOOLS
from investigator.engine.tools.reply import ToolReply
from investigator.infra.db import incidents
from investigator.infra.db.database import Database
from investigator.server.jobs.models import ToolJob

_MOST_OPEN = 2
_open: OrderedDict[tuple[str, int], BookmarkResolver] = OrderedDict()


def use_tool(job: ToolJob, database: Database) -> ToolReply:
    """Raises InputError."""
    if (key := (job.incident_id, job.number)) not in _open:
        while len(_open) >= _MOST_OPEN:
            _open.popitem(last=False)
        if (packed := database.read(incidents.get_recording, *key)) is None:
            raise InputError(f"there is no recording of revision {job.number} at incident {job.incident_id}")
        recording = Recording.of_packed(packed, job.settings.masker)
        _open[key] = BookmarkResolver(index_recording(job.incident_id, recording, job.settings)[1])
    _open.move_to_end(key)
    resolver = _open[key]
    return TOOLS[job.tool].use(resolver, Position.parse(job.at) if job.at else resolver.recording.start, job.arguments)
