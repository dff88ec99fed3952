"""What the models of the API's objects have in common."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from kubernetes.utils.quantity import parse_quantity
from pydantic import AwareDatetime

from connectors.core.telemetry.cluster_objects import Condition, ObjectRef, Provenance
from connectors.kubernetes.objects import ApiModel, at

_LONGEST_MESSAGE = 2000


def amount(quantity: object) -> float | None:
    """`500m` as 0.5, and `1Ki` as 1024."""
    with suppress(ValueError):
        return None if quantity is None else float(parse_quantity(quantity))  # type: ignore[no-untyped-call]
    return None


def shortened(message: str) -> str:
    """Half of a secret could no longer be recognised and hidden, so it is cut between words."""
    return message if len(message) <= _LONGEST_MESSAGE else message[:_LONGEST_MESSAGE].rpartition(" ")[0] + "…"


class WireCondition(ApiModel, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: AwareDatetime | None = None

    def to_domain(self) -> Condition:
        return Condition(
            reason=self.reason or self.type, message=shortened(self.message), since=self.last_transition_time
        )


class _Owner(ApiModel, frozen=True):
    kind: str
    name: str
    controller: bool = False


class WireObject(ApiModel, frozen=True):
    name: str = at("metadata", "name", default="")
    namespace: str = at("metadata", "namespace", default="")
    labels: dict[str, str] = at("metadata", "labels", default={})
    created: AwareDatetime | None = at("metadata", "creationTimestamp")
    deleted: AwareDatetime | None = at("metadata", "deletionTimestamp")
    owners: Sequence[_Owner] = at("metadata", "ownerReferences", default=())
    conditions: Sequence[WireCondition] | None = at("status", "conditions")

    def ref(self, kind: str) -> ObjectRef:
        return ObjectRef(kind, self.name, self.namespace)

    def base_fields(self, kind: str) -> dict[str, Any]:
        place = f" --namespace={self.namespace}" if self.namespace else ""
        origin = Provenance(source="kubernetes", query=f"kubectl describe {kind}/{self.name}{place}")
        return {"ref": self.ref(kind), "origin": origin}

    def owned(self, kind: str) -> tuple[tuple[ObjectRef, ObjectRef], ...]:
        ref = self.ref(kind)
        return tuple((ref, ref.owner(owner.kind, owner.name)) for owner in self.owners if owner.controller)

    def condition(self, type: str, *statuses: str) -> Condition | None:
        return next(
            (item.to_domain() for item in self.conditions or () if item.type == type and item.status in statuses), None
        )
