"""The one identity by which services, nodes, databases and third parties are known."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, order=True, slots=True)
class Identity:
    """An empty namespace or cluster means that the source did not say."""

    name: str
    namespace: str = ""
    cluster: str = ""

    @classmethod
    def parse(cls, text: str) -> "Identity":
        """Raises ValueError."""
        parts = text.strip().split("/")
        if not all(parts) or len(parts) > 3:
            raise ValueError("expected NAME, NAMESPACE/NAME or CLUSTER/NAMESPACE/NAME")
        return cls(*reversed(parts))

    @property
    def place(self) -> tuple[str, str]:
        return self.cluster, self.namespace

    def may_be(self, other: "Identity") -> bool:
        """Whether the two agree on every part that both know."""
        return (
            self.name == other.name
            and (not self.namespace or not other.namespace or self.namespace == other.namespace)
            and (not self.cluster or not other.cluster or self.cluster == other.cluster)
        )

    def may_be_beside(self, other: "Identity") -> bool:
        """Whether the two may be in one cluster and namespace."""
        return self.may_be(Identity(self.name, other.namespace, other.cluster))

    def may_be_in(self, cluster: str) -> bool:
        return not cluster or self.cluster in ("", cluster)

    def within(self, other: "Identity") -> "Identity":
        """With the other's namespace and cluster, where it has none of its own."""
        return Identity(self.name, self.namespace or other.namespace, self.cluster or other.cluster)

    def is_vaguer_than(self, other: "Identity") -> bool:
        """Whether it is the other, with some of its place left out."""
        same_or_unknown = all(part in ("", known) for part, known in zip(self.place, other.place, strict=True))
        return self != other and self.name == other.name and same_or_unknown

    def __str__(self) -> str:
        return "/".join(filter(None, (self.cluster, self.namespace, self.name)))


class IdentityIndex:
    """Looks identities up by what is known of them, quickly even where hundreds of namespaces share a name."""

    def __init__(self, identities: Iterable[Identity]) -> None:
        self._places: dict[str, dict[str, list[Identity]]] = defaultdict(lambda: defaultdict(list))
        for identity in sorted(set(identities)):
            self._places[identity.name][identity.namespace].append(identity)

    def matching(self, named: Identity) -> list[Identity]:
        places = self._places.get(named.name, {})
        namespaces = ("", named.namespace) if named.namespace else places
        return [known for namespace in namespaces for known in places.get(namespace, ()) if named.may_be(known)]

    def meanings(self, named: Identity) -> list[Identity]:
        """What a name may stand for, each as fully placed as it is known."""
        matches = self.matching(named)
        vague = [match for match in matches if not all(match.place)] if len(matches) > 1 else []
        covered = {match for match in vague if any(map(match.is_vaguer_than, self.matching(match)))}
        return [match for match in matches if match not in covered] or [named]

    def resolve(self, named: Identity) -> Identity:
        meanings = self.meanings(named)
        return meanings[0] if len(meanings) == 1 and not meanings[0].is_vaguer_than(named) else named
