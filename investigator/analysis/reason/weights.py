"""The numbers that reasoning uses, each with its reason. Those of one type of finding are in `finding_types.py`."""

from enum import Enum
from math import inf


class Tie(Enum):
    """How a service is tied to the alert: what is left of its findings, and the most that it can score."""

    FIRM = (1, inf)
    GUESSED = (1, 1.5)  # Its pods failed with the symptom, and it serves requests. No call graph says whose.
    TIMING = (1, 0)  # It only went wrong at the same time, which makes a lead.
    APART = (0.3, 0)  # Its pods are unhealthy, and no call or symptom connects it with anyone.
    NONE = (0, inf)

    def __init__(self, relevance: float, ceiling: float) -> None:
        self.relevance, self.ceiling = relevance, ceiling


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
# Hardly any timeout is shorter than this many seconds.
SHORTEST_TIMEOUT = 0.25
# What is left of slowness below that, which failed no request, under an alert on errors.
SLIGHT_SLOWNESS = 0.1
# A symptom does not skip a hop. It only seems to, where a busy service between hides it in its averages.
SKIPPED_HOP = 0.3
# With no call graph, that one service calls another is only a guess.
GUESSED_CALL = 0.7
# Pods that are unhealthy for no reason of their own may be waiting for a callee that is down.
WAITING_FOR_A_CALLEE = 0.7
# With no call graph, a workload's pods are tied to another's symptom only if the two went wrong within this time.
TOGETHER_SECONDS = 600
# Two views of one anomaly differ by less than this factor.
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
# A person's word is final. The service's anomaly still explains its callers', so the blame does not just move up.
RULED_OUT = -30.0
ELIMINATED_BELOW = 0.05
