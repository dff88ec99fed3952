"""A finding: one thing that was measured about one subject."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal

from pydantic import AwareDatetime, BaseModel

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import Source
from investigator.domain.hypothesis import Kind

TRACE_SKETCH_SIZE = 32


class FindingType(StrEnum):
    # Symptoms, which a subject may only have caught from another.
    ERRORS = "errors"
    LATENCY = "latency"
    CLIENT_LATENCY = "client_latency"
    STANDING = "standing"  # Broken for as long as the data shows.
    # Where requests fail.
    CANCELLED = "cancelled"
    BAD_REQUESTS = "bad_requests"
    OWN_ERRORS = "own_errors"
    REJECTIONS = "rejections"
    REFUSED_CALLS = "refused_calls"
    UNANSWERED_CALLS = "unanswered_calls"
    DATABASE_ERRORS = "database_errors"
    THIRD_PARTY_ERRORS = "third_party_errors"
    # Where requests spend their time.
    OWN_TIME = "own_time"
    INBOUND_GAP = "inbound_gap"
    OUTBOUND_GAP = "outbound_gap"
    DATABASE_TIME = "database_time"
    THIRD_PARTY_TIME = "third_party_time"
    BACKLOG = "backlog"
    # What the code does.
    ERROR_LOG = "error_log"
    NEW_LOG = "new_log"
    FLOW = "flow"
    # Load that a service puts on its callee.
    RETRIES = "retries"
    EXTRA_CALLS = "extra_calls"
    # Resources.
    CPU = "cpu"
    CPU_LIMIT = "cpu_limit"
    MEMORY = "memory"
    MEMORY_LIMIT = "memory_limit"
    DISK = "disk"
    RESTARTS = "restarts"
    SILENT = "silent"
    DOWN = "down"
    TRAFFIC = "traffic"
    TRAFFIC_FALL = "traffic_fall"
    NODE = "node"
    SHARED_NODE = "shared_node"
    OTHER_SERIES = "other_series"
    SATURATED = "saturated"
    # The state of a cluster's objects.
    CRASHES = "crashes"
    OOM_KILLED = "oom_killed"
    FAILING_PROBE = "failing_probe"
    IMAGE_PULL = "image_pull"
    CANNOT_START = "cannot_start"
    UNSCHEDULABLE = "unschedulable"
    EVICTED = "evicted"
    NOT_READY = "not_ready"
    CANNOT_CREATE = "cannot_create"
    STUCK_ROLLOUT = "stuck_rollout"
    NO_ENDPOINTS = "no_endpoints"
    JOB_FAILED = "job_failed"
    VOLUME = "volume"
    THROTTLED = "throttled"
    AUTOSCALER = "autoscaler"
    NODE_DOWN = "node_down"
    TARGET_DOWN = "target_down"
    PROBE_FAILED = "probe_failed"
    CERTIFICATE = "certificate"
    # What several services share.
    SHARED_DNS = "shared_dns"
    SHARED_INGRESS = "shared_ingress"
    SHARED_STORE = "shared_store"
    SHARED_CALLEE = "shared_callee"  # It has no telemetry, and its callers went bad together.
    PLAYBOOK = "playbook"  # What a playbook's probe found.


Symptom = Literal["errors", "latency"]
# Where each shows: in a service's replies, and in its own part of them.
SIGNS: dict[Symptom, tuple[FindingType, FindingType]] = {
    "errors": (FindingType.ERRORS, FindingType.OWN_ERRORS),
    "latency": (FindingType.LATENCY, FindingType.OWN_TIME),
}
MEDIAN_LATENCY = "latency_p50"  # Up to half of the requests can slow down without moving it.
CLEAR = 0.3  # The strength from which a finding is worth building on.
# Why a workload's pods do not run.
POD_TROUBLES = (
    *(
        FindingType.CRASHES,
        FindingType.OOM_KILLED,
        FindingType.FAILING_PROBE,
        FindingType.IMAGE_PULL,
        FindingType.CANNOT_START,
        FindingType.UNSCHEDULABLE,
    ),
    *(
        FindingType.EVICTED,
        FindingType.NOT_READY,
        FindingType.CANNOT_CREATE,
        FindingType.STUCK_ROLLOUT,
        FindingType.NO_ENDPOINTS,
        FindingType.JOB_FAILED,
    ),
)
# What a stock rule watches. Requests do not spread these, as they do errors.
STATES = (
    *POD_TROUBLES,
    *(
        FindingType.VOLUME,
        FindingType.THROTTLED,
        FindingType.AUTOSCALER,
        FindingType.NODE_DOWN,
        FindingType.TARGET_DOWN,
        FindingType.CERTIFICATE,
    ),
)
SHARED = (
    FindingType.SHARED_NODE,
    FindingType.SHARED_DNS,
    FindingType.SHARED_INGRESS,
    FindingType.SHARED_STORE,
    FindingType.SHARED_CALLEE,
)
# The names that a finding's facts may have, which are a playbook's placeholders. docs/kubernetes.md explains them.
FACTS = (
    *("namespace", "workload", "pod", "container", "node", "object", "reason", "line", "error", "exit_code", "image"),
    *("limit", "larger", "growth", "host", "address", "previous", "newest", "rollout", "job", "affected"),
    *("role", "store"),
)
_OF_THE_MEASUREMENT = ("source", "selection", "onset", "onset_error_seconds", "link", "query")
_KINDS_OF_ERROR = (
    FindingType.OWN_ERRORS,
    FindingType.DATABASE_ERRORS,
    FindingType.THIRD_PARTY_ERRORS,
    FindingType.ERROR_LOG,
)


def is_among(check: FindingType, named: tuple[FindingType, ...]) -> bool:
    """Whether a playbook that names these checks means this one. With none it means any, and by `errors` all errors."""
    return not named or check in named or (FindingType.ERRORS in named and check in _KINDS_OF_ERROR)


class Finding(BaseModel, frozen=True):
    check: FindingType
    subject: Identity
    strength: float  # From 0, for measured and normal, to 1, for large and certain.
    summary: str
    source: Source | Literal["postgres", "network", "changes", "kubernetes"]
    selection: str  # The signal, or the spans or lines, that were measured.
    onset: AwareDatetime | None = None
    onset_error_seconds: float = 0  # The true onset may be this much earlier.
    peer: Identity | None = None  # The other end, for a finding about calls.
    measured: Identity | None = None  # Whose telemetry shows it, where that is not the subject.
    operation: str | None = None
    instance: str | None = None  # Set where one instance is bad among good ones.
    instances: tuple[str, ...] = ()  # All the bad ones, where that is known.
    chronic: bool = False  # For a state: it was so long before the alert.
    added: float | None = None  # Seconds added to a request, or the share of requests that newly fail.
    impact: float | None = None  # The same for all requests together, in each second. Only metrics know the rate.
    growth: float | None = None  # How many times its usual value it is.
    members: tuple[Identity, ...] = ()  # For a node or anything else that is shared, those that suffer by it.
    level: float | None = None  # The value during the trouble.
    requests: float | None = None  # For a normal one: how many it rests on, where that is known.
    # The lowest ids of the traces involved. Ids are random, so two such samples show how far two findings overlap.
    traces: tuple[str, ...] = ()
    detail: str | None = None  # A stack trace, or a whole log line.
    said: str | None = None  # The error, the line or the changed step, without any count.
    hint: Kind | None = None  # The mechanism that an error's own words point at.
    probe: str | None = None
    link: str | None = None
    query: str | None = None  # Set where it rests on none of the gathered queries.
    facts: dict[str, str] = {}

    def __hash__(self) -> int:
        return hash(self.summary)

    @property
    def normal(self) -> bool:
        return self.strength == 0

    @property
    def words(self) -> str:
        """What an error says."""
        return self.facts.get("error") or self.summary

    def as_shared(
        self,
        check: FindingType,
        subject: Identity,
        strength: float,
        summary: str,
        members: Iterable[Identity],
        facts: dict[str, str],
    ) -> "Finding":
        """A finding on what several services share, which rests on the same measurement as this one."""
        kept = {name: getattr(self, name) for name in _OF_THE_MEASUREMENT}
        told = {"check": check, "subject": subject, "strength": round(strength, 4), "summary": summary, "facts": facts}
        return Finding(**kept, **told, measured=self.measured or self.subject, members=tuple(sorted(members)))

    def share_of_traces_in(self, other: "Finding") -> float | None:
        """The share of this finding's traces that the other has too, or None where that cannot be told."""
        if not self.traces or not other.traces or self.probe != other.probe:
            return None
        cut_short = len(other.traces) == TRACE_SKETCH_SIZE
        comparable = [trace for trace in self.traces if not cut_short or trace <= other.traces[-1]]
        return len(set(comparable) & set(other.traces)) / len(comparable) if comparable else None
