"""What an investigation learnt of an incident's fault: where it begins, and whom it can reach."""

from functools import cached_property

from pydantic import BaseModel

from connectors.core.telemetry.identity import Identity, IdentityIndex
from investigator.domain.subject import Subject


class BlastRadius(BaseModel, frozen=True):
    """Each service is listed under all of its names, since the webhook knows no aliases."""

    origins: tuple[Identity, ...]  # Several where they share a cause that cannot be seen.
    first_hand: bool = False  # The anomaly began in the origin itself, whatever it calls.
    hurt: tuple[Identity, ...] = ()  # Seen to be affected by it.
    callers: tuple[Identity, ...] = ()  # Their requests depend on it.
    apart: tuple[Identity, ...] = ()  # Their calls are known, and none leads to it.

    def shares_origin_with(self, other: "BlastRadius") -> bool:
        return any(own.may_be(theirs) for own in self.origins for theirs in other.origins)

    def claims(self, about: Subject) -> bool:
        """A callee's fault spreads through requests. It fills no caller's disk."""
        hurt, callers, _ = self._indexes
        service = about.service
        return bool(service and (hurt.matching(service) or (about.topic == "requests" and callers.matching(service))))

    def disowns(self, about: Subject) -> bool:
        hurt, callers, apart = (about.service and index.matching(about.service) for index in self._indexes)
        return bool(apart and not hurt and not callers)

    @cached_property
    def _indexes(self) -> tuple[IdentityIndex, IdentityIndex, IdentityIndex]:
        return IdentityIndex((*self.origins, *self.hurt)), IdentityIndex(self.callers), IdentityIndex(self.apart)
