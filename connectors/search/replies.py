"""What a search answers."""

import msgspec

from connectors.search.documents import Json


class SearchHit(msgspec.Struct):
    index: str = msgspec.field(name="_index", default="")
    id: str = msgspec.field(name="_id", default="")
    document: Json = msgspec.field(name="_source", default_factory=dict)
    sort: list[object] = []

    @property
    def time(self) -> int:
        """In nanoseconds, from a search that was sorted by `newest_first`."""
        return self.sort[0] if self.sort and isinstance(self.sort[0], int) else 0


class _SearchHits(msgspec.Struct):
    hits: list[SearchHit]


class _Cause(msgspec.Struct):
    reason: str | None = None


class _Failure(msgspec.Struct):
    reason: _Cause | None = None


class _Shards(msgspec.Struct):
    total: int = 1
    failed: int = 0
    failures: list[_Failure] = []


class _TermsBucket(msgspec.Struct):
    doc_count: int


class _Counts(msgspec.Struct):
    buckets: dict[str, _TermsBucket]


class SearchReply(msgspec.Struct):
    found: _SearchHits = msgspec.field(name="hits")
    timed_out: bool = False
    shards: _Shards = msgspec.field(name="_shards", default_factory=_Shards)
    aggregations: dict[str, _Counts] = {}

    @property
    def hits(self) -> list[SearchHit]:
        return self.found.hits

    @property
    def causes(self) -> list[str]:
        """Why shards failed."""
        return [failure.reason.reason for failure in self.shards.failures if failure.reason and failure.reason.reason]

    @property
    def problem(self) -> str | None:
        if self.shards.failed:
            cause = f": {self.causes[0].splitlines()[0][:200]}" if self.causes else ""
            return f"{self.shards.failed} of {self.shards.total} shards failed{cause}"
        return "the search timed out before all shards had answered" if self.timed_out else None


class FieldTypes(msgspec.Struct):
    fields: dict[str, dict[str, object]]


class MultiSearchReply(msgspec.Struct):
    responses: tuple[Json]
