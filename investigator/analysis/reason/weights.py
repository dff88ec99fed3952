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


# Log-odds for being where all of the alert's symptom stops.
ALERT_CREDIT = 3.0
# Times the logarithm of how many services it explains: one low in the graph has many callers, at fault or not.
VICTIM_CREDIT = 0.5
# What is left of the evidence against a service that cannot account for the alert. A graph may lack an edge.
BYSTANDER = 0.3
# What is left of a finding that another measurement of ours speaks against.
CONTRADICTED = 0.3

# A cause explains an effect in full once it accounts for this share of it.
EXPLAINING_SHARE = 0.6
# A finding of this strength explains as well as a stronger one would.
EXPLAINING_STRENGTH = 0.5
# For a link that nothing measured speaks for or against.
EVEN = 0.5
# That one service depends on another, where only their findings suggest it.
GUESSED_CALL = 0.7
# In seconds. Hardly any timeout is shorter than the first, and most are shorter than the second.
TIMEOUTS = (0.1, 10)
# Times its usual latency, from which a service may well run into a timeout that was set by that.
FAR_SLOWER = 10
# With no call graph, a workload's pods are tied to another's symptom only if the two went wrong within this time.
TOGETHER_SECONDS = 600
# Two views of one anomaly differ by less than this factor.
CLEARLY_WORSE = 1.5
# A cause may be noticed this much later than its effect, since thresholds are crossed at different moments.
ONSET_SLACK_SECONDS = 90

# The most confidence in a callee with no telemetry. Its callers may share something else that cannot be seen.
UNSEEN_CALLEE = 0.75
# What a suspect loses if all that speaks against it may come from something unseen. It stays a lead, and no claim.
MOST_DOUBT = 0.4
# The part of that which any loss of data costs. What was not seen may hold anything.
LEAST_DOUBT = 0.15
# Among fewer requests, a failure in every tenth would be missed more than one time in twenty.
ENOUGH_REQUESTS = 30

# Evidence from here on denies that all is well. A second, separate fault is rare, so it needs such a score.
NOTABLE_LOG_ODDS = 2.5
# A person's word is final. The service's anomaly still explains its callers', so the blame does not just move up.
RULED_OUT = -30.0
ELIMINATED_BELOW = 0.05
