"""Waiting in the event loop for another thread's results."""

import asyncio
from collections import deque
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")


class LoopBridge:
    """It wakes the loop once for all that end together. `asyncio.wrap_future` makes a system call for each."""

    def __init__(self) -> None:
        self._ended: deque[asyncio.Future[None]] = deque()
        self._has_rung = False

    async def result(self, work: Future[Result]) -> Result:
        loop = asyncio.get_running_loop()
        ended: asyncio.Future[None] = loop.create_future()

        def ring(_: object) -> None:
            self._ended.append(ended)
            if not self._has_rung:
                self._has_rung = True
                loop.call_soon_threadsafe(self._hand_over)

        work.add_done_callback(ring)
        await ended
        return work.result()

    def _hand_over(self) -> None:
        self._has_rung = False  # First, so that one which ends meanwhile rings again.
        while self._ended:
            if not (ended := self._ended.popleft()).cancelled():
                ended.set_result(None)
