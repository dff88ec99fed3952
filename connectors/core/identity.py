"""The one identity by which services, nodes, databases and third parties are known."""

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

    def is_vaguer_than(self, other: "Identity") -> bool:
        """Whether it is the other, with some of its place left out."""
        same_or_unknown = all(part in ("", known) for part, known in zip(self.place, other.place, strict=True))
        return self != other and self.name == other.name and same_or_unknown

    def __str__(self) -> str:
        return "/".join(part for part in (self.cluster, self.namespace, self.name) if part)
