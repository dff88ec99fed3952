"""Environments, such as staging and production, and how their names compare with each other and with places."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from connectors.core.telemetry.identity import Identity
from investigator.domain import wording

_PRODUCTION = "prod"
# The usual tiers, by each of their spellings.
_TIERS = {
    **dict.fromkeys(("prod", "production", "prd", "live"), _PRODUCTION),
    **dict.fromkeys(("staging", "stage", "stg", "stag"), "staging"),
    **dict.fromkeys(("dev", "develop", "development"), "dev"),
    **dict.fromkeys(("test", "testing", "tst"), "test"),
    **dict.fromkeys(("preprod", "preproduction"), "preprod"),
    **dict.fromkeys(("nonprod", "nonproduction"), "nonprod"),
    **{tier: tier for tier in ("qa", "uat", "sandbox", "preview")},
}
# As the first of several words, these as often begin an application's name: `dev-portal`, `live-chat`.
_CLEAR_PREFIXES = ("prod", "production", "prd", "staging", "stg", "preprod", "nonprod", "uat")


@dataclass(frozen=True, order=True)
class Environment:
    """What one source says of where something runs. An empty part means that it did not say."""

    name: str = ""
    cluster: str = ""
    namespace: str = ""

    @property
    def has_tier(self) -> bool:
        return bool(_tiers(self.name))

    @property
    def is_production(self) -> bool:
        return _tiers(self.name) == {_PRODUCTION}

    @property
    def is_below_production(self) -> bool:
        return bool(_tiers(self.name) - {_PRODUCTION})

    def matches(self, other: "Environment") -> bool | None:
        """None where one names an environment, and the other's place does not show whether it lies in it."""
        if bool(self.name) == bool(other.name):
            return same_environment(self.name, other.name)
        named, placed = (self, other) if self.name else (other, self)
        parts = (_words(placed.cluster), _namespace_words(placed.namespace))
        shown = {_shows(words, named.name) for words in parts} - {None}
        shares_cluster = named.cluster == placed.cluster != ""
        if not shown:
            return True if shares_cluster and (named.is_production or named.namespace == placed.namespace) else None
        if True in shown:
            return None if False in shown else True
        # A source that names both the environment and this very place knows better than the place's name.
        shares_namespace = named.namespace == placed.namespace != ""
        return None if shares_cluster or (shares_namespace and not placed.cluster) else False

    def contradicts(self, other: "Environment") -> bool:
        """Names that merely differ, such as `prod` and `default`, may be two tools' words for one environment."""
        tiers = [_tiers(environment.name) for environment in (self, other) if environment.name]
        return self.matches(other) is False and all(tiers) and (len(tiers) == 1 or tiers[0] != tiers[1])


def same_environment(one: str, other: str) -> bool:
    """`prod` is `Production` and may be `prod-eu`, but that is not `prod-us`."""
    first, second = _meaning(_words(one)), _meaning(_words(other))
    if not first or not second:
        return one == other
    return _tiers(one) == _tiers(other) and (first <= second or second <= first)


def is_apart(caller: Identity, callee: Identity) -> bool:
    """Whether the callee is in another cluster, or in a namespace that is named for another environment."""
    own, other = (_meaning(_namespace_words(end.namespace)).intersection(_TIERS) for end in (caller, callee))
    return not callee.may_be_in(caller.cluster) or bool(caller.namespace and other and other != (own or {_PRODUCTION}))


def environment_names(names: Iterable[str]) -> str:
    distinct = sorted({wording.one_line(name, 60) for name in names} - {""})
    return f"environment{'s' * (len(distinct) > 1)} {wording.listed(distinct, 3)}" if distinct else ""


def _shows(place: tuple[str, ...], name: str) -> bool | None:
    """Whether the words of a cluster's or a namespace's name put it in the environment. None if they do not say."""
    words, wanted = _meaning(place), _meaning(_words(name))
    tiers = words.intersection(_TIERS)
    if tiers and _tiers(name) and tiers != _tiers(name):
        return False
    return True if wanted and (wanted <= words or (tiers and words <= wanted)) else None


def _tiers(name: str) -> frozenset[str]:
    return _meaning(_words(name)).intersection(_TIERS)


def _meaning(words: tuple[str, ...]) -> frozenset[str]:
    return frozenset(_TIERS.get(word, word) for word in words)


def _namespace_words(namespace: str) -> tuple[str, ...]:
    words = _words(namespace)
    return words[1:] if words[1:] and words[0] not in _CLEAR_PREFIXES else words


@lru_cache(1024)
def _words(name: str) -> tuple[str, ...]:
    joined = re.sub(r"(?<![a-z])(pre|non)[\W_](?=prod)", r"\1", name[:253].casefold())
    return tuple(re.findall(r"[^\W\d_]+|\d+", joined))
