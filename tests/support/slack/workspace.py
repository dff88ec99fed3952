"""What a Slack workspace holds, and a test reads."""

import itertools
import threading
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.support.slack.blocks import controls_of
from tests.support.slack.markup import decoded, echoed, is_true, pings_and_links, shown
from tests.support.slack.rates import Rates

TEAM, DOMAIN, APP, BOT, BOT_USER = "T0SHOP", "shop", "A0APP", "B0BOT", "U0BOT"


class Version(NamedTuple):
    text: str
    blocks: list

    @classmethod
    def of(cls, message):
        return cls(message.get("text") or "", message.get("blocks") or [])

    @property
    def shown(self):
        return shown(self.text, self.blocks)


class Ephemeral(NamedTuple):
    user: str
    channel: str  # The id.
    text: str  # As shown.


@dataclass(eq=False)
class Post:
    channel: str
    ts: str
    versions: list
    thread_ts: str | None = None
    broadcast: bool = False
    deleted: bool = False
    replies: list = field(default_factory=list)

    @property
    def text(self):
        return self.versions[-1].text

    @property
    def blocks(self):
        return self.versions[-1].blocks

    @property
    def shown(self):
        return self.versions[-1].shown

    @property
    def buttons(self):
        """By label; of two with one label, the first."""
        found = {}
        for control in (control for block in self.blocks for control in controls_of(block)):
            if control["type"] == "button":
                found.setdefault(decoded(control["text"]["text"]), control)
        return found

    def as_message(self):
        message = {"type": "message", "user": BOT_USER, "bot_id": BOT, "app_id": APP, "team": TEAM, "ts": self.ts}
        extra = {
            "blocks": echoed(self.blocks),
            "thread_ts": self.ts if self.replies else self.thread_ts,
            "subtype": self.broadcast and "thread_broadcast",
        }
        return message | {"text": self.text} | {key: value for key, value in extra.items() if value}


@dataclass
class Channel:
    id: str
    name: str
    private: bool = False
    member: bool = False
    archived: bool = False


class Workspace:
    def __init__(self, rate_limited, clock):
        self.rate_limited = rate_limited
        self.clock = clock
        self.ephemerals = []
        self.views = []
        self.pings = []
        self.links = []
        self.lock = threading.RLock()
        self.triggers = {}  # When each was issued, or None once it is used.
        self._channels = {}
        self._posts = []
        self._noticed = {}
        self._rates = Rates()
        self._serial = itertools.count(1)
        self.add_channel("incidents", member=True)

    def add_channel(self, name, private=False, member=False, archived=False):
        """Returns its id. A channel that exists is changed, and keeps its id and its posts."""
        name = name.removeprefix("#")
        with self.lock:
            known = self.find_channel(name)
            channel_id = known.id if known else self.new_id("D" if name.startswith("@") else "C")
            self._channels[channel_id] = Channel(channel_id, name, private, member, archived)
        return channel_id

    def posts(self, channel="#incidents"):
        """Top-level posts only: a reply, broadcast or not, is in its parent's `replies`."""
        found = self.find_channel(channel)
        assert found, f"there is no channel {channel}"
        return [post for post in self._posts if post.channel == found.id and not (post.thread_ts or post.deleted)]

    def delete(self, post):
        with self.lock:
            post.deleted = True
            if post.thread_ts:
                self.find_post(post.channel, post.thread_ts).replies.remove(post)

    def find_channel(self, name_or_id):
        with self.lock:
            named = (
                channel
                for channel in self._channels.values()
                if name_or_id in (channel.id, channel.name, f"#{channel.name}")
            )
            return next(named, None)

    def find_post(self, channel_id, ts):
        return next((post for post in self._posts if (post.channel, post.ts) == (channel_id, ts)), None)

    def new_id(self, prefix):
        return f"{prefix}{next(self._serial):010}"

    def new_ts(self):
        return f"{int(time.time())}.{next(self._serial) % 10_000:04}00"  # A trip through a float loses the zeros.

    def spend(self, kind, channel_id=None):
        if self.rate_limited:
            self._rates.spend(self.clock(), kind, channel_id)

    def publish(self, channel_id, message):
        post = Post(channel_id, self.new_ts(), [Version.of(message)])
        parent = self.find_post(channel_id, message.get("thread_ts"))
        if parent and parent.thread_ts:
            parent = self.find_post(channel_id, parent.thread_ts)
        # Without a parent, Slack posts to the channel and reports no error. Replies keep a deleted parent's place.
        if parent and (parent.replies or not parent.deleted):
            post.thread_ts, post.broadcast = parent.ts, is_true(message.get("reply_broadcast"))
            parent.replies.append(post)
        self.notice(message, post)
        self._posts.append(post)
        return post

    def edit(self, post, message):
        self.notice(message, post)
        post.versions.append(Version.of(message))

    def whisper(self, user, channel_id, message):
        self.notice(message)
        self.ephemerals.append(Ephemeral(user, channel_id, Version.of(message).shown))

    def notice(self, message, post=None):
        """An edit adds only the mentions and links that its post has not had before."""
        seen = self._noticed.setdefault(post, set()) if post else set()
        pings, links = pings_and_links(message)
        self.pings += [ping for ping in pings if ping not in seen]
        self.links += [link for link in links if link not in seen]
        seen.update(pings, links)
