"""Log lines, tied to their services, templates and spans."""

import re
from dataclasses import dataclass
from functools import cached_property

import msgspec
import polars as pl

from connectors.core.parsing.logs import access
from connectors.core.parsing.logs.runtimes import RUBY_LOGGER
from connectors.core.parsing.logs.stacks import ParsedException, root_cause
from investigator.analysis.detect.change_points import Flags, Ints
from investigator.analysis.detect.service_index import ServiceIndex
from investigator.analysis.detect.spans import NONE, Spans
from investigator.analysis.detect.templates import template_numbers
from investigator.domain import wording

# A line's own time and ids come first in many layouts, and would crowd out its message.
_PREAMBLE = re.compile(
    r"^\[[\d :,-]{8,}: [A-Z]+/[\w-]+\] |^[\d :.-]{19,} (?!INFO|WARN)[A-Z]{3,4} \[\d+\] "  # Celery and PostgreSQL
    r"|^[\d\sT:.,/+Z\[\]-]{8,}\s|^[IWEF]\d{4} [\d:.]+ +\d+ |(?i:\b(?:trace|span)[_ ]?id\W{1,3}[0-9a-f]{16,32}\b)"
    r"|(?<=[A-Z]) \d+ --- (?:\[[^]]*\] +){1,3}\S+ +(?=: )"  # Spring Boot's process, thread and logger.
    rf"|^(?:{RUBY_LOGGER})?\[[0-9a-f-]{{32,36}}\]:? *|^{RUBY_LOGGER}|^NOTICE: PHP message: "
)
_QUOTE_LENGTH = 160
_ACCESS = (access.STATUS, access.MICROSECONDS, access.ROUTE, access.UPSTREAM, access.UPSTREAM_FAILURE)
_VALUE = '"{}":"?([^"]*?)(?:"|,"|}}$)'  # Far cheaper than a JSON path.
# Probes and scrapes are no user's requests, and on a quiet service they are most of the lines.
_PROBE_ROUTE = (
    r"(?i)^[^{]*/_?(?:health(?:z|y|[_-]?(?:checks?|status))?|live(?:z|ness)?|read(?:y|yz|iness)|ping|up|metrics"
    r"|prometheus)/?$"
)
_PROBE_AGENT = (
    r'"(?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Consul Health Check|Envoy/HC|Prometheus/|Blackbox Exporter/)'
)
_OUT_OF_THE_MESH = ("PassthroughCluster", "BlackHoleCluster")
_SEARCHED = ("body", "attributes")


@dataclass(frozen=True)
class Lines:
    """Arrays with one entry for each line, in order of time."""

    table: pl.DataFrame
    time: Ints
    service: Ints
    severity: Ints
    template: Ints
    span: Ints

    @classmethod
    def of(cls, table: pl.DataFrame, spans: Spans | None, service_index: ServiceIndex) -> "Lines":
        if spans is None:
            table = table.with_columns(span=pl.lit(None, pl.UInt32), span_time=pl.lit(None, pl.Int64))
        else:
            known = spans.table.select("trace_id", "span_id", span_time="time")[spans.row].with_row_index("span")
            table = table.join(known, on=["trace_id", "span_id"], how="left")
        table = (
            table.with_columns(pl.col("time").fill_null(pl.col("span_time")))
            .drop_nulls("time")
            .sort("time", "service", "instance", "body", "trace_id", "span_id")
        )
        # Log shippers deliver at least once, and a line that came twice is not a step taken twice.
        again = [pl.col(name).eq_missing(pl.col(name).shift()) for name in ("time", "trace_id", "span_id", "body")]
        repeated = table.select(pl.all_horizontal(pl.col("trace_id").is_not_null(), *again)).to_series()
        if repeated.any():
            table = table.filter(~repeated)
        service = service_index.numbers(table)
        return cls(
            table=table,
            time=table["time"].to_numpy(),
            service=service,
            severity=table["severity"].to_numpy(),
            template=template_numbers(table, service),
            span=table["span"].cast(pl.Int64).fill_null(NONE).to_numpy(),
        )

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def trace_ids(self) -> list[str]:
        """Empty where a line has none."""
        return self.table["trace_id"].fill_null("").to_list()

    @cached_property
    def access(self) -> pl.DataFrame:
        """The request of each access line, with the line's `row`."""
        rows = self.table["attributes"].str.contains(f'"{access.STATUS}":', literal=True).arg_true().to_numpy()
        if not len(rows):
            return pl.DataFrame()
        values = {key: pl.col("attributes").str.extract(_VALUE.format(re.escape(key))) for key in _ACCESS}
        return (
            self.table.select("time", *_SEARCHED)[rows]
            .select(
                "time",
                row=pl.Series(rows, dtype=pl.Int64),
                service=pl.Series(self.service[rows]),
                status=values[access.STATUS].cast(pl.Int64, strict=False),
                seconds=values[access.MICROSECONDS].cast(pl.Int64, strict=False) / 1e6,
                route=values[access.ROUTE].fill_null(""),
                upstream=values[access.UPSTREAM].fill_null(""),
                upstream_failure=values[access.UPSTREAM_FAILURE].fill_null(""),
                by_probe=pl.any_horizontal(pl.col(*_SEARCHED).str.contains(_PROBE_AGENT)).fill_null(False),
            )
            .drop_nulls("status")
        )

    @cached_property
    def served(self) -> pl.DataFrame:
        """The rows of `access` that make a service's share of failures. A log that keeps only failures has none."""
        if self.access.is_empty():
            return self.access
        went_well, outbound = pl.col("status") < 400, pl.col("upstream").str.starts_with("outbound|")
        is_probe = pl.col("by_probe") | pl.col("route").str.contains(_PROBE_ROUTE)
        # A sidecar logs its pod's calls too. A gateway logs nothing else.
        is_call = outbound & (~outbound & went_well).any().over("service")
        inside = self.access.filter(~pl.col("upstream").is_in(_OUT_OF_THE_MESH))
        return inside.filter(~is_call & ~is_probe).filter(went_well.any().over("service"))

    def is_failed_request(self, row: int) -> bool:
        return self.status(row) >= 500 and row in self.served["row"]

    def status(self, row: int) -> int:
        """The HTTP status of an access line, or 0."""
        return 0 if self.access.is_empty() else int(self.access.filter(row=row)["status"].sum())

    def containing(self, text: str) -> Flags:
        """Lines with this text in their message or their attributes, in any case."""
        found = (pl.col(name).str.to_lowercase().str.contains(text.lower(), literal=True) for name in _SEARCHED)
        return self.table.select(pl.any_horizontal(found).fill_null(False)).to_series().to_numpy()

    def quote(self, row: int) -> str:
        message = _PREAMBLE.sub("", self.table["body"][row][:1000]).strip().partition("\n")[0]
        error = self._thrown(row)
        if error:
            told = self.exception(row)  # A long message must not crowd it out.
            message = wording.one_line(message, 1000)
            head = message[:_QUOTE_LENGTH]
            is_reworded = told == str(error) and head.startswith(f"{error.type} [") and error.message in head  # By Node
            if told not in head and not is_reworded:
                lead = message.partition(wording.one_line(str(error))[:80] or told)[0]
                lead = lead.partition(f"{error.type} ({error.message[:20]}")[0]  # As Rails writes it.
                lead = wording.one_line(lead.rstrip(": "), 80)
                return f'"{": ".join(filter(None, (lead, told)))}"'
        return f'"{wording.one_line(message, _QUOTE_LENGTH)}"'

    def exception(self, row: int) -> str:
        """The wrapper says where it failed, and its root cause says why."""
        error = self._thrown(row)
        parts = (str(error), root_cause(error.stack_trace)) if error else ()
        return ", caused by ".join(filter(None, map(wording.one_line, parts)))

    def stack_trace(self, row: int) -> str | None:
        error = self._thrown(row)
        body = str(self.table["body"][row])
        return error.stack_trace if error and error.stack_trace else body if "\n" in body.strip() else None

    def _thrown(self, row: int) -> ParsedException | None:
        return ParsedException.of(msgspec.json.decode(self.table["attributes"][row] or "{}", type=dict[str, object]))
