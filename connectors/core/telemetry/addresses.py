"""What an address, or the name of an exporter, says of the thing behind it."""

import re
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from connectors.core.telemetry.identity import Identity

_IN_CLUSTER = re.compile(r"(?:[\w-]+\.)?([\w-]+)\.([\w-]+)\.svc(?:\..*)?")
_NAMELESS = re.compile(r"localhost|[\d.]*|.*:.*")
_EXPORTERS_WORDS = re.compile(r"(?:^|[-_])(?:prometheus|exporter|metrics|targets)(?=[-_]|$)")


def host_of(address: str) -> str:
    """Of a URL, or of a host with or without a port."""
    with suppress(ValueError):
        address = re.sub(r"(?<=//)[^/]*@", "", address)  # A masked password has brackets, as only IPv6 may.
        return (urlsplit(address if "//" in address else f"//{address}").hostname or "").rstrip(".")
    return ""


def is_loopback(host: str) -> bool:
    """By its spelling alone. What a name resolves to is up to whoever owns the name."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.rpartition(".")[2] == "localhost"


def is_a_name(host: str) -> bool:
    return not _NAMELESS.fullmatch(host)


def service_at(host: str) -> Identity | None:
    """`cart.shop.svc.cluster.local` is the Service `cart` in `shop`."""
    found = _IN_CLUSTER.fullmatch(host)
    return Identity(found[1], found[2]) if found else None


def without_exporter(name: str) -> str:
    """`orders-db-exporter` and `orders-db-metrics` tell of `orders-db`."""
    return _EXPORTERS_WORDS.sub("", name).strip("-_") or name
