"""Ports and HTTP on the loopback interface."""

import random
import socket
import ssl

import httpx

HOST = "127.0.0.1"

# Below the range that the kernel gives to outgoing connections, so that none takes a port while its server is down.
_PORTS = range(15_000, 32_000)
_handed_out: set[int] = set()

# A proxy named in the environment must never see loopback traffic, and loading the authorities takes 30 ms.
PLAIN_HTTP = {"trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}
http = httpx.Client(timeout=10, limits=httpx.Limits(max_keepalive_connections=0), **PLAIN_HTTP)


def free_port() -> int:
    """A port that nothing listens on, and that this process has not been given before."""
    for port in random.SystemRandom().sample(_PORTS, 200):
        if port not in _handed_out and _can_bind(port):
            _handed_out.add(port)
            return port
    raise RuntimeError(f"no free port from {_PORTS.start} to {_PORTS.stop}")


def free_address() -> str:
    return f"{HOST}:{free_port()}"


def answers(url: str) -> bool:
    try:
        return http.get(url, timeout=2).is_success
    except httpx.TransportError:
        return False


def _can_bind(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True
