"""What is kept of Redis's replies: counts and the names of commands, and never an argument."""

import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from connectors.core.errors import SourceError
from connectors.core.masking import Masker
from connectors.core.telemetry.inspections import MAX_HOLDERS, Holder, RedisState, SlowCommand

_COMMAND = re.compile(r"[A-Za-z][A-Za-z_.]{0,39}")
_POLICY = re.compile(r"[a-z-]{1,40}")
_MAX_NAME = 100


def fields_of(info: str) -> dict[str, str]:
    return dict(line.split(":", 1) for line in info.splitlines() if ":" in line)


def state_of(info: Mapping[str, str]) -> RedisState:
    if "used_memory" not in info or "connected_clients" not in info:
        raise SourceError("does not tell of its memory and clients in INFO; give the address of a data node")
    policy = info.get("maxmemory_policy", "")
    expiring = (re.search(r"\bexpires=(\d+)", value) for name, value in info.items() if re.fullmatch(r"db\d+", name))
    refused = re.match(r"count=(\d+)", info.get("errorstat_OOM", "count=0" if "total_error_replies" in info else ""))
    return RedisState(
        # Redis leaves its replicas' and its journal's buffers out when it compares with maxmemory.
        used_bytes=int(info["used_memory"]) - int(info.get("mem_not_counted_for_evict", 0)),
        max_bytes=int(info.get("maxmemory", 0)) or None,
        policy=policy if _POLICY.fullmatch(policy) else None,
        expiring_keys=sum(int(found[1]) for found in expiring if found),
        clients=int(info["connected_clients"]),
        max_clients=int(info.get("maxclients", 0)) or None,
        refused_writes=int(refused[1]) if refused else None,
    )


def slow_commands(entries: Sequence[Sequence[Any]], info: Mapping[str, str]) -> tuple[SlowCommand, ...]:
    now = int(info.get("server_time_usec", 0)) / 1e6 or time.time()
    return tuple(
        SlowCommand(name=_name_of(rest), seconds=microseconds / 1e6, age_seconds=max(0, round(now - logged_at)))
        for _, logged_at, microseconds, *rest in entries
    )


def _name_of(rest: Sequence[Any]) -> str:
    """Redis Enterprise puts a field of its own before the command."""
    name = next((str(field[0]) for field in rest if isinstance(field, list) and field), "")
    return name.upper() if _COMMAND.fullmatch(name) else "?"


def holders(client_list: str, masker: Masker) -> tuple[Holder, ...]:
    clients = (dict(re.findall(r"(\S+?)=(\S*)", line)) for line in client_list.splitlines())
    counts = Counter(
        (client.get("name", ""), client.get("user", ""), client.get("addr", "").rpartition(":")[0])
        for client in clients
    )
    return tuple(
        Holder(application=masker.text(name)[:_MAX_NAME], user=masker.text(user), client=masker.text(host), count=count)
        for (name, user, host), count in counts.most_common(MAX_HOLDERS)
    )
