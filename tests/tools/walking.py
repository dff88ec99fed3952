"""A cursor over a recording, which opens every bookmark that it is given."""

from functools import cache

from investigator.api import tape_of
from investigator.domain.bookmark import Position
from investigator.gather.recording import Recording
from investigator.settings import Settings
from investigator.tools.catalog import TOOLS
from investigator.tools.sights import Sights


@cache
def sights_of(folder):
    settings = Settings()
    return Sights(tape_of(folder.name, Recording.open(folder, settings.masker), settings)[1])


class Cursor:
    def __init__(self, folder):
        self.sights = sights_of(folder)
        self.at = self.sights.tape.start

    def __call__(self, tool, at=None, **arguments):
        reply = TOOLS[tool].use(self.sights, Position.parse(at) if at else self.at, arguments)
        self.at = Position.parse(reply.at)
        for each in reply.bookmarks:
            assert self.sights.open(Position.parse(each.id)).summary == each.summary
        return reply

    def to_the_origin(self):
        replies = [self("step_to_cause")]
        while not replies[-1].origin:
            assert len(replies) < 12, "it goes in circles"
            replies.append(self("step_to_cause"))
        return replies


def told(reply):
    return "\n".join([reply.note, *(each.summary for each in reply.bookmarks), reply.detail or ""])
