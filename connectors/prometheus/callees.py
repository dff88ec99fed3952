"""Which service is meant by a host, a gRPC service's name, or a proxy's name for a backend."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from connectors.core.telemetry.addresses import host_of, is_a_name, service_at
from connectors.core.telemetry.aliases import Aliases
from connectors.core.telemetry.callers_view import PRIVATE_DOMAINS, is_public
from connectors.core.telemetry.identity import Identity, IdentityIndex

_LONGEST = 300
_NO_CALLEE = re.compile(r"unknown|none|.*@internal", re.IGNORECASE)
_SCHEME = re.compile(r"^(\w+:///|outbound\|.*\|)")  # A gRPC target's, and that of Istio's clusters in Envoy.
_GATEWAY_ROUTE = re.compile(r"\w+route/([^/]+)/([^/]+)/rule/.*")  # Envoy Gateway's.
_GRPC_SERVICE = re.compile(r"(?:\w+\.)+([A-Z]\w*)")
_PORT_OR_HASH = re.compile(r"([-_:](\d{2,5}|[0-9a-f]{20}))+$")
_WORD = re.compile(r"[A-Z]?[a-z\d]+|[A-Z]+(?![a-z])")
# What people add to a service's name when they name its backend.
_FILLERS = frozenset(
    ("backend", "back", "be", "bk", "servers", "pool", "upstream", "cluster", "service", "svc", "http", "https", "grpc")
)


class CalleeNaming:
    def __init__(
        self, services: Collection[Identity], aliases: Aliases, known_as: Mapping[str, Collection[Identity]]
    ) -> None:
        """`services` are those that metrics name. `known_as` has those that were seen to answer to an address."""
        self._services, self._aliases, self._known_as = services, aliases, known_as

    def service(self, address: str, caller: Identity) -> Identity | None:
        """A known service, or else one named after the address. Only the place of `caller` counts."""
        if len(address) > _LONGEST or _NO_CALLEE.fullmatch(address):
            return None
        if answering := self._known_as.get(address):
            return _nearest(answering, caller)  # Where several answer, each one's own metrics must tell.
        if not (names := _names_in(address)):
            return None
        placed = [name.within(Identity("", cluster=caller.cluster)) for name in names]
        known = next(filter(None, (self._known(name, caller) for name in placed)), None)
        is_placed_by_domain = names[-1].namespace and not names[0].namespace
        if known and is_placed_by_domain and not known.namespace and known.name != names[0].name:
            known = None  # `cart.shop` and `cart.shop.internal` are cart only if cart is known to be in shop.
        return known or self._aliases.meaning(names[0] if is_public(names[0].name) else placed[0])

    def _known(self, name: Identity, caller: Identity) -> Identity | None:
        if exact := _nearest(self._index.matching(self._aliases.meaning(name)), caller):
            return exact
        alike = self._by_words.get(_words(name.name), ())
        return _nearest([service for service in alike if service.may_be_beside(name)], caller)

    @cached_property
    def _index(self) -> IdentityIndex:
        return IdentityIndex(self._services)

    @cached_property
    def _by_words(self) -> dict[tuple[str, ...], set[Identity]]:
        """Ingress controllers put the namespace before the name."""
        found: dict[tuple[str, ...], set[Identity]] = defaultdict(set)
        for service in self._services:
            for spelling in self._aliases.spellings(service):
                if words := _words(spelling.name):
                    found[words].add(service)
                    found[*_words(spelling.namespace), *words].add(service)
        return found


def _names_in(address: str) -> list[Identity]:
    """What it may be called. The first stands if none is known."""
    if route := _GATEWAY_ROUTE.fullmatch(address):
        return [Identity(route[2], route[1])]
    if grpc := _GRPC_SERVICE.fullmatch(address):
        return [Identity(address), Identity(grpc[1])]
    text = _SCHEME.sub("", address)
    if "://" in text or ("@" not in text and re.search(r"[.\[]|localhost", text)):
        return _names_of_host(host_of(text))
    text, _, provider = text.partition("@")
    name = _PORT_OR_HASH.sub("", text)
    without_project = [name.rpartition("-")[0]] * (provider == "docker")  # Traefik appends Compose's project.
    return [Identity(one) for one in (text.partition(":")[0], name, *without_project) if one and "/" not in one]


def _names_of_host(host: str) -> list[Identity]:
    if not is_a_name(host):
        return []
    if service := service_at(host):
        return [service]
    first, *domain = host.split(".")
    if not domain or domain[0] in PRIVATE_DOMAINS or (domain[0], domain[-1]) == ("service", "consul"):
        return [Identity(host), *[Identity(first)] * (not is_public(host))]
    return [Identity(host), *[Identity(first, domain[0])] * (len(domain) == 1 or domain[-1] in PRIVATE_DOMAINS)]


def _words(name: str) -> tuple[str, ...]:
    """Those that tell one service from another. A host has none, since it is only ever itself."""
    words = () if "." in name else map(str.lower, _WORD.findall(name))
    return tuple(word for word in words if word not in _FILLERS)


def _nearest(services: Iterable[Identity], caller: Identity) -> Identity | None:
    """The one beside the caller, as in cluster DNS. Namesakes elsewhere stand for each other."""
    possible = sorted({service for service in services if service.may_be_in(caller.cluster)})
    near = [service for service in possible if service.namespace == caller.namespace] or possible
    if len(near) == 1:
        return near[0]
    return Identity(near[0].name, cluster=caller.cluster) if len({one.name for one in near}) == 1 else None
