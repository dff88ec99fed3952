"""The files that one process leaves. What grows with the run is appended, so memory stays small.

Functions are imported by name, since the program may patch `open` or `os`.
"""

from array import array
from collections.abc import Iterable
from io import FileIO
from json import dumps
from os import replace

from .job import Reading
from .stream import Stream


class Output:
    def __init__(self, folder: str) -> None:
        self.digests = array("I")  # Pairs of an event and its digest.
        self.clock: list[Reading] = []
        self._folder = folder
        self._lengths: dict[int, int] = {}

    def flush(self, streams: Iterable[Stream]) -> None:
        for stream in streams:
            events, resumed = stream.take()
            if events or stream.number not in self._lengths:
                self._lengths[stream.number] = self._append(f"{stream.number}.events", events) // 4
                self._append("resumed", resumed)
        digests, clock = self.digests[:], self.clock[:]  # The main thread may add more meanwhile.
        del self.digests[: len(digests)], self.clock[: len(clock)]
        self._append("digests", digests.tobytes())
        self._append("clock", f"{dumps(clock)}\n".encode())

    def summarize(self, summary: dict[str, object]) -> None:
        """Only the events that were flushed by now count."""
        with FileIO(f"{self._folder}/partial", "w") as file:
            file.write(dumps(summary | {"lengths": list(self._lengths.values())}).encode())
        replace(f"{self._folder}/partial", f"{self._folder}/summary.json")

    def _append(self, name: str, content: bytes) -> int:
        """Returns the file's size."""
        with FileIO(f"{self._folder}/{name}", "a") as file:
            file.write(content)
            return file.tell()
