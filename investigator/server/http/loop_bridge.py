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
        self._is_scheduled = False

    async def result(self, work: Future[Result]) -> Result:
        loop = asyncio.get_running_loop()
        ended: asyncio.Future[None] = loop.create_future()

        def on_done(_: object) -> None:
            self._ended.append(ended)
            if not self._is_scheduled:
                self._is_scheduled = True
                loop.call_soon_threadsafe(self._complete)

        work.add_done_callback(on_done)
        await ended
        return work.result()

    def _complete(self) -> None:
        self._is_scheduled = False  # First, so that one which ends meanwhile schedules another call.
        while self._ended:
            if not (ended := self._ended.popleft()).cancelled():
                ended.set_result(None)
