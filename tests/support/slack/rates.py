"""Slack's rate limits, at the least that it promises."""

import math
from collections import defaultdict

# So many calls in so many seconds. Messages are counted for each channel.
LIMITS = {"message": (3, 3), "chat.update": (50, 60), "chat.postEphemeral": (100, 60), "views.open": (100, 60)}


class Throttled(Exception):
    def __init__(self, seconds):
        super().__init__(seconds)
        self.seconds = seconds


class Rates:
    def __init__(self):
        self._calls = defaultdict(list)

    def spend(self, now, kind, channel=None):
        most, window = LIMITS[kind]
        calls = self._calls[kind, channel]
        calls[:] = [then for then in calls if now - then < window]
        if len(calls) >= most:
            raise Throttled(math.ceil(calls[0] + window - now))
        calls.append(now)
