"""What each kind of finding is worth, in log-odds at full strength, with the reason."""

from dataclasses import dataclass, field
from enum import Enum
from math import inf
from typing import Literal

from investigator.domain.finding import SHARED, FindingType
from investigator.domain.hypothesis import Kind

# Several views of one symptom count once: only the best finding of each view adds to a suspect's score.
View = Literal["failure", "time", "behaviour", "cpu", "memory", "disk", "liveness", "traffic", "other", "playbook"]

# How trouble travels to a caller: as errors, as waiting, or as wrong answers.
Spread = Literal["errors", "latency", "behaviour"]
_ERRORS: frozenset[Spread] = frozenset({"errors", "behaviour"})
_ANY: frozenset[Spread] = frozenset({"errors", "latency", "behaviour"})  # Waiting ends in timeouts.


@dataclass(frozen=True)
class Weight:
    view: View
    suspect: float
    kinds: dict[Kind, float] = field(default_factory=dict)  # Below 0 for a mechanism that could not produce it.
    rules_out: dict[Kind, float] = field(default_factory=dict)  # When it is measured and normal.
    spreads: frozenset[Spread] = frozenset()
    caught_as: Spread | None = None  # Set where a callee's trouble can produce this finding in its caller.
    of_overload: bool = False  # More requests can produce it.
    of_a_node: bool = False  # A sick node can produce it in its tenants.


WEIGHTS: dict[FindingType, Weight] = {
    # A symptom points at its own service only when no callee explains it.
    FindingType.ERRORS: Weight("failure", 6, {"code": 1.5}, {}, _ERRORS, "errors", of_a_node=True),
    FindingType.LATENCY: Weight("time", 5, {}, {}, _ANY, "latency", True, True),
    # It mixes all callees, long polls among them, so it is the noisiest signal there is.
    FindingType.CLIENT_LATENCY: Weight("time", 0.3, {"network": 0.5}, {}, frozenset(), "latency", of_a_node=True),
    # With no calm time to compare with, it is a lead and no more.
    FindingType.STANDING: Weight("failure", 2, {"code": 1}, {}, _ERRORS, "errors"),
    # Whoever is at work when a deadline passes takes the error, wherever the time went.
    FindingType.CANCELLED: Weight("failure", 2),
    FindingType.BAD_REQUESTS: Weight("failure", 9, {"code": 3.5}, {}, _ERRORS),
    # The deepest failing span is the origin, unless it only choked on a callee's wrong answer or refusal.
    FindingType.OWN_ERRORS: Weight("failure", 8, {"code": 4}, {"code": 0.3}, _ERRORS, "behaviour"),
    # The service chose to refuse, by a rule or a limit, and its callers may have earned it.
    FindingType.REJECTIONS: Weight(
        "failure", 7, {"config": 3.5, "traffic": 1}, {}, _ERRORS, "errors", of_overload=True
    ),
    # A closed port is a dead process far more often than a broken network.
    FindingType.REFUSED_CALLS: Weight("failure", 8, {"crash": 4, "network": 1}, {}, _ERRORS, of_a_node=True),
    FindingType.UNANSWERED_CALLS: Weight("failure", 7, {"network": 2, "crash": 2}, {}, _ANY, "latency", True, True),
    FindingType.DATABASE_ERRORS: Weight("failure", 8, {"database": 6}, {}, _ERRORS),
    FindingType.THIRD_PARTY_ERRORS: Weight("failure", 8, {"dependency": 6}, {}, _ANY),
    # Self time is the service's own, though a starved process is also slow at everything else that it does.
    FindingType.OWN_TIME: Weight("time", 8, {"cpu": 2.2, "code": 2, "network": -3}, {"cpu": 1}, _ANY, None, True, True),
    FindingType.INBOUND_GAP: Weight("time", 8, {"network": 4, "cpu": 1.5}, {"network": 3}, _ANY, None, True, True),
    FindingType.OUTBOUND_GAP: Weight("time", 8, {"network": 3.5, "cpu": 1.5}, {}, _ANY, None, True, True),
    FindingType.DATABASE_TIME: Weight("time", 8, {"database": 4.5, "cpu": 1}, {"database": 3}, _ANY, None, True, True),
    FindingType.THIRD_PARTY_TIME: Weight("time", 8, {"dependency": 6}, {}, _ANY),
    # A consumer that is slow shows that in its own time. One that is not may only be getting more.
    FindingType.BACKLOG: Weight("other", 4.5, of_overload=True),
    # Callers log their callee's failures too.
    FindingType.ERROR_LOG: Weight("failure", 5.5, {"code": 2.5}, {"code": 0.3}, _ERRORS, "errors"),
    # Any rarely used feature writes lines that are new.
    FindingType.NEW_LOG: Weight("behaviour", 1, {"code": 0.5}, {}, frozenset(), "behaviour"),
    # The deepest change is the cause: callers take other branches because of what it answers.
    FindingType.FLOW: Weight("behaviour", 6, {"code": 3}, {}, _ERRORS, "behaviour"),
    # Retries answer a callee's failure. Further calls with no failure before them are the caller's own doing.
    FindingType.RETRIES: Weight("traffic", 3, {"traffic": 3}, {}, frozenset(), "errors"),
    FindingType.EXTRA_CALLS: Weight("traffic", 6, {"traffic": 6}, {}, _ANY),
    # Batch jobs and garbage collection use resources without harm. Running out of them does harm.
    FindingType.CPU: Weight("cpu", 3, {"cpu": 4.5}, {"cpu": 3}, of_overload=True),
    FindingType.CPU_LIMIT: Weight("cpu", 7, {"cpu": 7}, {}, _ANY, of_overload=True),
    # Memory or disk pressure costs CPU far more often than the other way round, so these win a tie.
    FindingType.MEMORY: Weight("memory", 3, {"memory": 6.5}, {"memory": 3}),
    FindingType.MEMORY_LIMIT: Weight("memory", 6, {"memory": 9}, {}, _ANY),
    FindingType.DISK: Weight("disk", 2, {"disk": 6.5}),
    FindingType.RESTARTS: Weight("liveness", 7, {"crash": 5, "memory": 2}, {"crash": 1}, _ANY, of_a_node=True),
    FindingType.DOWN: Weight("liveness", 7, {"crash": 5, "network": 1}, {"crash": 2}, _ANY, of_a_node=True),
    # A service can also be silent because it was scaled to zero, or because its exporter broke.
    FindingType.SILENT: Weight("liveness", 5, {"crash": 4, "network": 1}, {}, _ANY, of_a_node=True),
    # Traffic rises harmlessly every morning. A surge earns its score from the overload that it explains.
    FindingType.TRAFFIC: Weight("traffic", 2, {"traffic": 4}, {"traffic": 3}),
    # Requests that never arrive are lost somewhere that we cannot see.
    FindingType.TRAFFIC_FALL: Weight("traffic", 1),
    FindingType.NODE: Weight("other", 1, {"node": 1.5}, of_a_node=True),
    FindingType.SHARED_NODE: Weight("other", 5, {"node": 8}, {}, _ANY),
    FindingType.OTHER_SERIES: Weight("other", 1.5),
    FindingType.SATURATED: Weight("other", 7, {"database": 6}, {}, _ANY, of_overload=True),
    # The cluster itself says that these are so, and playbooks read the mechanism from its words.
    FindingType.CRASHES: Weight("liveness", 9, {"crash": 6}, {}, _ANY),
    FindingType.OOM_KILLED: Weight("liveness", 9, {"memory": 9}, {}, _ANY),
    FindingType.FAILING_PROBE: Weight("liveness", 8, {"crash": 6}, {}, _ANY, of_a_node=True),
    FindingType.IMAGE_PULL: Weight("liveness", 9, {"config": 4}, {}, _ANY),
    FindingType.CANNOT_START: Weight("liveness", 9, {"config": 5}, {}, _ANY, of_a_node=True),
    FindingType.UNSCHEDULABLE: Weight("liveness", 9, {}, {}, _ANY, of_a_node=True),
    FindingType.EVICTED: Weight("liveness", 7, {"node": 4}, {}, _ANY, of_a_node=True),
    FindingType.CANNOT_CREATE: Weight("liveness", 9, {"config": 6}, {}, _ANY),
    FindingType.NO_ENDPOINTS: Weight("liveness", 9, {"config": 7}, {}, _ANY),
    FindingType.JOB_FAILED: Weight("liveness", 7),
    FindingType.VOLUME: Weight("disk", 9, {"disk": 9}, {}, _ANY),
    FindingType.THROTTLED: Weight("cpu", 9, {"cpu": 8}, {}, _ANY),
    FindingType.AUTOSCALER: Weight("other", 9),
    FindingType.CERTIFICATE: Weight("failure", 9, {"config": 7}),
    FindingType.NODE_DOWN: Weight("other", 9, {"node": 9}, {}, _ANY, of_a_node=True),
    # These say that something is wrong and not why, so alone they make a lead and no verdict.
    FindingType.NOT_READY: Weight("liveness", 4, {}, {}, _ANY, of_a_node=True),
    FindingType.STUCK_ROLLOUT: Weight("liveness", 4, of_a_node=True),
    FindingType.TARGET_DOWN: Weight("liveness", 4, of_a_node=True),
    FindingType.PROBE_FAILED: Weight("failure", 6, {}, {}, frozenset(), "errors"),
    # Like a node, these take over the evidence of those that they hurt.
    FindingType.SHARED_DNS: Weight("other", 5, {"network": 5}, {}, _ANY),
    FindingType.SHARED_INGRESS: Weight("other", 5, {"network": 5}, {}, _ANY),
    FindingType.SHARED_STORE: Weight("other", 5, {"database": 9}, {}, _ANY),
    FindingType.SHARED_CALLEE: Weight("other", 5, {}, {}, _ANY),
    # At full strength, the most that a playbook's `implicates` may add.
    FindingType.PLAYBOOK: Weight("playbook", 6),
}


class Tie(Enum):
    """How a service is tied to the alert: what is left of its findings, and the most that it can score."""

    FIRM = (1, inf)
    GUESSED = (1, 1.5)  # Its pods failed with the symptom, and it serves requests. No call graph says whose.
    TIMING = (1, 0)  # It only went wrong at the same time, which makes a lead.
    APART = (0.3, 0)  # Its pods are unwell, and no call or symptom connects it with anyone.
    NONE = (0, inf)

    def __init__(self, relevance: float, ceiling: float) -> None:
        self.relevance, self.ceiling = relevance, ceiling


REFUSALS = (FindingType.REJECTIONS, FindingType.THIRD_PARTY_ERRORS)
# These causes show only through what they do to others, so they take over the evidence that they explain.
INHERITING = (FindingType.TRAFFIC, FindingType.EXTRA_CALLS, *SHARED)
RESOURCES: tuple[View, ...] = ("cpu", "memory", "disk")
SYMPTOMS = (FindingType.ERRORS, FindingType.LATENCY)
UNHEALTHY = (
    *SYMPTOMS,
    FindingType.REJECTIONS,
    FindingType.STANDING,
    FindingType.TRAFFIC_FALL,
    FindingType.PROBE_FAILED,
)  # In an alerting service.
# What shows of pods that do not run, whatever stopped them.
OF_STOPPED_PODS = (
    *(
        FindingType.RESTARTS,
        FindingType.DOWN,
        FindingType.SILENT,
        FindingType.REFUSED_CALLS,
        FindingType.UNANSWERED_CALLS,
    ),
    *(FindingType.ERRORS, FindingType.ERROR_LOG, FindingType.NEW_LOG, FindingType.STANDING, FindingType.TRAFFIC_FALL),
)
EXHAUSTION = (FindingType.CPU_LIMIT, FindingType.MEMORY_LIMIT)
CLEARING = (FindingType.OWN_TIME, FindingType.OWN_ERRORS)  # When normal, these speak for the service as a whole.

# A cause earns credit for the symptoms that it explains: most for the alert's own, and little for each further one,
# since a service low in the graph has many callers whether or not it is at fault.
ALERT_CREDIT = 3.0
VICTIM_CREDIT = 0.4
MAX_CREDIT = 4.0
# In a storm, past that cap: times the logarithm of how many alerting services it explains. A fault that reaches only
# the gateway is then no rival to one that accounts for twenty.
STORM_CREDIT = 1.5
# The most confidence in a callee with no telemetry. Its callers may share something else that cannot be seen.
UNSEEN_CALLEE = 0.75

# No call leads from the alerting service to the suspect. Queues and shared nodes still might.
OFF_PATH = -2.5
# The suspect is in no call graph, though others are: it serves no traced request.
UNPLACED = -1.0

# A callee explains its caller's symptom in full once it accounts for this share of it.
EXPLAINING_SHARE = 0.6
# A finding of this strength explains as well as a stronger one would.
EXPLAINING_STRENGTH = 0.5
# Slowness becomes errors only past a timeout, and without traces there is no telling whether it did.
SLOWNESS_AS_ERRORS = 0.4
# Trouble does not skip a hop. It only seems to, where a busy service between hides it in its averages.
SKIPPED_HOP = 0.3
# With no call graph, that one service calls another is only a guess.
GUESSED_CALL = 0.7
# Pods that are unwell for no reason of their own may be waiting for a callee that is down.
WAITING_FOR_A_CALLEE = 0.7
# With no call graph, a workload's pods are tied to another's symptom only if the two went wrong within this time.
TOGETHER_SECONDS = 600
# Two views of one trouble differ by less than this factor.
CLEARLY_WORSE = 1.5
# A cause may be noticed this much later than its effect, since thresholds are crossed at different moments.
ONSET_SLACK_SECONDS = 90
# The alert is about errors and the suspect only has slowness, or the other way round.
OTHER_SYMPTOM = -2.0
# Traces that show no change in a service's own time or errors cast this much doubt on its metrics' symptom.
CONTRADICTED = 0.5

# What is left of a symptom that cannot account for the alert's, by its size or by its route.
BYSTANDER = 0.3
# What is left of a silence that no caller notices: most likely, they just have nothing to ask.
UNMISSED = 0.3
# What is left of a strained resource in a service that serves as well as ever.
HARMLESS = 0.3
# A symptom that the alert names counts in full from this strength on.
NAMED_SYMPTOM_STRENGTH = 0.2

# What a suspect loses if all that speaks against it may come from something unseen. It stays a lead, and no claim.
MOST_DOUBT = 0.4
# The part of that which any loss of data costs. What was not seen may hold anything.
LEAST_DOUBT = 0.15
# Among fewer requests, a failure in every tenth would be missed more than one time in twenty.
ENOUGH_REQUESTS = 30

# Below this, a finding is not reason enough to deny that all is well.
NOTABLE_LOG_ODDS = 2.5
# A second, separate fault is rare, so its evidence has to be this much better than even odds.
SECOND_FAULT = 2.5
# A person's word is final. The service's trouble still explains its callers', so the blame does not just move up.
RULED_OUT = -30.0
ELIMINATED_BELOW = 0.05
