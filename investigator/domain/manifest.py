"""manifest.json: all that a replay needs beside the telemetry."""

from dataclasses import replace

from pydantic import AwareDatetime, BaseModel, Field

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.inspections import Inspection, InspectionResult
from connectors.core.telemetry.queries import Query, QueryResult, Status
from connectors.core.telemetry.store_address import StoreAddress
from investigator.domain.overrun import Overrun
from investigator.domain.playbook import Playbook
from investigator.domain.policy import Policy, Priors
from investigator.domain.problem import Problem
from investigator.domain.report import Gap
from investigator.domain.source_context import CodeSearch
from investigator.domain.transcript import Transcript

FORMAT_VERSION = 1


class QueryRecord(BaseModel, frozen=True):
    query: Query
    text: str
    status: Status
    link: str | None = None
    reason: str | None = None
    picked: bool = False
    capped: bool = False
    withheld: bool = False
    rows: int = 0

    @classmethod
    def of(cls, query: Query, result: QueryResult) -> "QueryRecord":
        return cls(
            query=query,
            text=result.text,
            status=result.status,
            link=result.link,
            reason=result.problem,
            picked=query.picked,
            capped=result.capped,
            withheld=result.withheld,
            rows=len(result.table),
        )


class _NamedProbe(BaseModel, frozen=True):
    name: str
    subject: Identity
    variant: str = ""  # Tells probes of one name apart.

    @property
    def key(self) -> str:
        return f"{self.name} {self.subject} {self.variant}"


class ProbeRequest(_NamedProbe, frozen=True):
    queries: tuple[Query, ...] = ()
    inspection: Inspection | None = None


class ProbeRecord(_NamedProbe, frozen=True):
    queries: tuple[QueryRecord, ...]
    inspected: InspectionResult | None = None

    @property
    def failure(self) -> tuple[str, str] | None:
        """The source that did not answer in full, and why."""
        if self.inspected and self.inspected.reason:
            return self.inspected.inspection.source, self.inspected.reason
        return next(((record.query.source, record.reason) for record in self.queries if record.reason), None)

    @property
    def answered(self) -> bool:
        inspected = self.inspected is None or self.inspected.observation is not None
        return inspected and all(record.status in ("ok", "empty") for record in self.queries)


ERROR_EVENTS_PROBE, RULE_HISTORY_PROBE = "error events", "rule history"
# Newer than the first release. A replay asks for one only if its recording did, or an older one would get a gap.
LATER_PROBES = frozenset({ERROR_EVENTS_PROBE, RULE_HISTORY_PROBE})


class ProbeCapabilities(BaseModel, frozen=True):
    """What probes could ask beyond the telemetry. A recording keeps it, so that a replay chooses the same ones."""

    promql: bool = False
    stores: tuple[StoreAddress, ...] = ()
    databases: dict[str, tuple[str, ...]] = {}  # With their users, in recordings from before `stores`.
    targets: dict[str, tuple[str, ...]] = {}  # Each with the checks that its address allows.
    aliases: dict[str, tuple[str, ...]] = {}  # The other names of services, which settings and playbooks may use.
    # Those whose calls are known, though the recording holds only the calls between examined services.
    in_call_graph: tuple[Identity, ...] = ()

    def names_of(self, service: Identity) -> list[Identity]:
        return [service, *(replace(service, name=name) for name in self.aliases.get(service.name, ()))]


class Manifest(BaseModel, frozen=True):
    format_version: int = Field(default=FORMAT_VERSION, ge=1)
    clock: AwareDatetime  # When the sources were asked.
    problem: Problem
    settings: Policy
    priors: Priors
    queries: tuple[QueryRecord, ...]
    gaps: tuple[Gap, ...] = ()  # Those that no single query shows, such as a source that is not set up.
    probes: tuple[ProbeRecord, ...] = ()  # The telemetry of the Nth is in the folder probes/N.
    out_of_time_after_rounds: int | None = None
    overrun: Overrun = Overrun()
    reach: ProbeCapabilities = ProbeCapabilities()
    playbooks: tuple[Playbook, ...] | None = None
    code: CodeSearch | None = None
    transcript: Transcript | None = None  # The probes that the model asked for are the last of `probes`.
