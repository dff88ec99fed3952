"""A cursor over a recording, which opens every bookmark that it is given."""

from functools import cache

from investigator.analysis.gather.recording import Recording
from investigator.domain.bookmark import Position
from investigator.domain.settings import Settings
from investigator.engine.api import index_recording
from investigator.engine.tools.bookmarks import BookmarkResolver
from investigator.engine.tools.catalog import TOOLS


@cache
def resolver_of(folder):
    settings = Settings()
    return BookmarkResolver(index_recording(folder.name, Recording.open(folder, settings.masker), settings)[1])


class Cursor:
    def __init__(self, folder):
        self.resolver = resolver_of(folder)
        self.at = self.resolver.recording.start

    def __call__(self, tool, at=None, **arguments):
        reply = TOOLS[tool].use(self.resolver, Position.parse(at) if at else self.at, arguments)
        self.at = Position.parse(reply.at)
        for bookmark in reply.bookmarks:
            assert self.resolver.open(Position.parse(bookmark.id)).summary == bookmark.summary
        return reply

    def to_the_origin(self):
        replies = [self("step_to_cause")]
        while not replies[-1].origin:
            assert len(replies) < 12, "it goes in circles"
            replies.append(self("step_to_cause"))
        return replies


def told(reply):
    return "\n".join([reply.note, *(bookmark.summary for bookmark in reply.bookmarks), reply.detail or ""])
