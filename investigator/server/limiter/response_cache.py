"""One backend's latest replies, which investigations share."""

from investigator.server.limiter.protocol import SHARED_SECONDS

_MOST_BYTES = 8 * 2**20  # Compressed.


class ResponseCache:
    def __init__(self) -> None:
        self._replies: dict[bytes, tuple[float, bytes]] = {}  # With when each was asked for. Oldest first.

    def get(self, digest: bytes, not_before: float) -> bytes | None:
        kept = self._replies.get(digest)
        return kept[1] if kept and kept[0] >= not_before else None

    def put(self, digest: bytes, asked_at: float, reply: bytes | None) -> None:
        if reply is not None and len(reply) <= _MOST_BYTES:
            self._replies.pop(digest, None)
            self._replies[digest] = asked_at, reply

    def evict(self, now: float) -> None:
        size = sum(len(reply) for _, reply in self._replies.values())
        for digest, (asked_at, reply) in list(self._replies.items()):
            if size > _MOST_BYTES or now - asked_at > SHARED_SECONDS:
                size -= len(reply)
                del self._replies[digest]
