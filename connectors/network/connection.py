"""Connecting to one target: resolving its name, opening a socket, and TLS."""

import ipaddress
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

from connectors.core.http.deadline import Deadline
from connectors.network.settings import TargetSettings

Resolver = Callable[[str], list[str]]  # A name's addresses. Raises socket.gaierror.

_MAX_ADDRESSES = 4


def system_resolver(host: str) -> list[str]:
    return list(dict.fromkeys(str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)))


def is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def does_not_exist(error: BaseException) -> bool:
    """Whether the resolver answered that there is no such address, as opposed to failing."""
    return isinstance(error, socket.gaierror) and error.errno in (socket.EAI_NONAME, socket.EAI_NODATA)


class TargetConnection:
    def __init__(self, target: TargetSettings, resolve: Resolver, deadline: Deadline) -> None:
        self.target = target
        self.last_address = ""  # The one that was last connected to.
        self._resolve = resolve
        self._deadline = deadline

    @cached_property
    def addresses(self) -> list[str]:
        return [self.target.host] if is_address(self.target.host) else self._resolve(self.target.host)

    @contextmanager
    def plain(self, address: str | None = None) -> Iterator[socket.socket]:
        with self._connect([address] if address else self.addresses[:_MAX_ADDRESSES]) as connection:
            connection.settimeout(self._deadline.left())
            with self._deadline.watching(connection.fileno()):
                yield connection

    @contextmanager
    def secure(self, address: str | None = None, *, verify: bool = True) -> Iterator[ssl.SSLSocket]:
        context = ssl.create_default_context(cafile=self.target.ca_file)
        if not verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        name = self.target.host.removesuffix(".")
        with self.plain(address) as plain, context.wrap_socket(plain, server_hostname=name) as connection:
            yield connection

    def _connect(self, addresses: list[str]) -> socket.socket:
        failure = OSError()
        for tried, address in enumerate(addresses):
            # An address that drops packets must leave time for the next.
            share = self._deadline.left() / (len(addresses) - tried)
            try:
                connection = socket.create_connection((address, self.target.port), share)
            except OSError as error:
                failure = error
            else:
                self.last_address = address
                return connection
        raise failure
