"""Limiting how fast a token can be guessed.

A late refusal limits nothing, since a guesser need not wait for it. So a request waits before its token is compared,
whether that turns out right or wrong. A webhook may not wait, and there only the refusal is late.
"""

import asyncio
import hashlib
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from fastapi import HTTPException

_log = logging.getLogger(__name__)

Found = TypeVar("Found")

BURST = 20  # Wrong guesses that cost no time.
SECONDS_PER_GUESS = 1.0
MAX_WAITING = 8  # So the longest wait ends within the 10 s that a stop gives to open requests.
_MAX_HELD = 256  # Each keeps a socket open, and webhooks need sockets too.
_MAX_ADDRESSES = 64
_MAX_REMEMBERED = 64
_WARN_EVERY_SECONDS = 60


class _LeakyBucket:
    """A leaky bucket of wrong guesses, and the requests that wait for room in it."""

    def __init__(self) -> None:
        self._empty_at, self._lock = 0.0, asyncio.Lock()
        self.waiting = 0

    @property
    def is_idle(self) -> bool:
        return not self.waiting and self._empty_at <= time.monotonic()

    def add(self) -> None:
        self._empty_at = max(self._empty_at, time.monotonic()) + SECONDS_PER_GUESS

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        self.waiting += 1
        try:
            async with self._lock:
                if (wait := self._empty_at - time.monotonic() - (BURST - 1) * SECONDS_PER_GUESS) > 0:
                    await asyncio.sleep(wait)
                yield
        finally:
            self.waiting -= 1


class Throttle:
    """For the event loop alone. No wait takes a thread, since large webhooks need those."""

    def __init__(self) -> None:
        # Strangers share one bucket, so that more addresses, real or forged, buy no more guesses.
        self._strangers, self._refusals = _LeakyBucket(), _LeakyBucket()
        self._known: dict[str, _LeakyBucket] = {}
        self._wrong: deque[bytes] = deque(maxlen=_MAX_REMEMBERED)
        self._held, self._quiet_until = 0, 0.0

    async def check(self, address: str, given: str, match: Callable[[str], Found | None]) -> Found | None:
        """What `match` makes of the token, in its turn. Raises 429, without asking `match`, if too many wait."""
        digest = hashlib.sha256(given.encode()).digest()
        if digest in self._wrong:  # A client that still has an old token learns nothing, and must hold up no one.
            await self.delay_refusal()
            return None
        bucket = self._known.get(address, self._strangers)
        await self._refuse_if_crowded(bucket)
        async with bucket.turn():
            if (found := match(given)) is None:
                bucket.add()
                self._wrong.append(digest)
            elif address not in self._known:
                self._remember(address)
        return found

    async def delay_refusal(self) -> None:
        """For a credential that has been found wrong. Raises 429 if too many wait."""
        await self._refuse_if_crowded(self._refusals)
        async with self._refusals.turn():
            self._refusals.add()

    def _remember(self, address: str) -> None:
        """Only an idle bucket makes way, or a new address would wipe out the count of an old one."""
        if len(self._known) >= _MAX_ADDRESSES:
            if (idle := next((known for known, bucket in self._known.items() if bucket.is_idle), None)) is None:
                return
            del self._known[idle]
        self._known[address] = _LeakyBucket()

    async def _refuse_if_crowded(self, bucket: _LeakyBucket) -> None:
        if bucket.waiting < MAX_WAITING:
            return
        if (now := time.monotonic()) >= self._quiet_until:
            self._quiet_until = now + _WARN_EVERY_SECONDS
            _log.warning("Many wrong tokens or signatures are arriving. All but valid webhooks may get 429.")
        if self._held < _MAX_HELD:  # A client that asks again at once would keep the loop from the webhooks.
            self._held += 1
            try:
                await asyncio.sleep(SECONDS_PER_GUESS)
            finally:
                self._held -= 1
        detail = "too many wrong tokens or signatures are arriving; try again in a few seconds"
        raise HTTPException(429, detail, {"Retry-After": str(MAX_WAITING)})
