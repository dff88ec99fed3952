"""The lines of a table that answer a query. A store's own search may match more."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from connectors.core.parsing.logs.reading import holds_any
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import LogQuery
from connectors.core.telemetry.tables import Severity, attribute, of_services


def lines_for(query: LogQuery, lines: pl.DataFrame) -> pl.DataFrame:
    """Whatever their time and number."""
    if lines.is_empty():
        return lines
    wanted = pl.any_horizontal(of_services(query.services), *_by_service_namespace(query.services, lines))
    if query.errors_only:
        wanted &= pl.col("severity") >= Severity.ERROR
    if query.trace_ids:
        wanted &= pl.col("trace_id").is_in(query.trace_ids)
    if query.phrases:
        wanted &= holds_any(query.phrases)
    return lines.filter(wanted)


def _by_service_namespace(services: tuple[Identity, ...], lines: pl.DataFrame) -> Iterator[pl.Expr]:
    """A row shows its Kubernetes namespace, and may be asked for by OpenTelemetry's."""
    if not any(service.namespace for service in services):
        return
    resources = lines.select(pl.col("resource").unique().cast(pl.String))
    grouped = resources.group_by(namespace=attribute("service.namespace", column="resource")).agg("resource")
    for namespace, members in grouped.iter_rows():
        if there := tuple(
            replace(service, namespace="") for service in services if namespace and service.namespace == namespace
        ):
            yield of_services(there) & pl.col("resource").is_in(members)
