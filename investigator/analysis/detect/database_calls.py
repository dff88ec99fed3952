"""Where each service's database calls go."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from connectors.core.telemetry.addresses import host_of
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import attribute
from investigator.analysis.detect.view import TelemetryView

_CALLS_READ = 25  # Of each operation, the newest. Reading attributes is slow.


@dataclass(frozen=True)
class DatabaseCall:
    row: int
    service: Identity
    operation: str
    system: str | None
    host: str
    port: str | None
    database: str | None


def database_calls(view: TelemetryView) -> list[DatabaseCall]:
    rows = np.flatnonzero(view.calls.database)
    sample = pl.DataFrame({"row": rows, "operation": view.spans.operation[rows]}).group_by("operation")
    newest = sample.tail(_CALLS_READ)["row"].sort().to_list()
    if not newest:
        return []
    peers = view.spans.details(newest, "name", "attributes").select(
        "name",
        system=attribute("db.system.name", "db.system", "db.type").str.to_lowercase(),
        host=attribute("server.address", "net.peer.name", "peer.hostname", "peer.address"),
        port=attribute("server.port", "net.peer.port", "peer.port"),
        database=attribute("db.namespace", "db.name", "db.instance"),
    )
    return [
        DatabaseCall(row, view.service_of(row), name, system, host_of(host or ""), port, database)
        for row, (name, system, host, port, database) in zip(newest, peers.rows(), strict=True)
    ]
