"""How to say each kind of cause, and what to do about it."""

from dataclasses import dataclass

from investigator.analysis.reason.suspects import Suspect
from investigator.domain.hypothesis import Kind
from investigator.domain.report import SURE_OF_KIND


@dataclass(frozen=True)
class Phrases:
    claim: str
    advice: str
    once_changes_are_known: str | None = None  # In place of advice to go and look for a change.


PHRASES: dict[Kind, Phrases] = {
    "code": Phrases(
        "{service} has a fault in its code",
        "If {service} was deployed shortly before {onset}, roll it back. If not, start from {evidence}.",
        "Find the fault in {service}'s code, starting from {evidence}.",
    ),
    "config": Phrases(
        "{service} has a bad setting",
        "Check what changed in {service}'s settings, credentials or limits shortly before {onset}.",
    ),
    "cpu": Phrases(
        "{service} is short of CPU",
        "Give {service} more replicas or CPU, then profile it to find what has been burning CPU since {onset}.",
    ),
    "memory": Phrases(
        "{service} is running out of memory",
        "Take a heap dump of {service}, then restart it or raise its memory limit.",
    ),
    "disk": Phrases(
        "{service} has a slow or full disk", "Check the free space and the I/O wait of {service}'s volumes."
    ),
    "network": Phrases(
        "The network to {service} is slow or failing",
        "Check the proxy, sidecar or node in front of {service}, and move {service} to another node if you can.",
    ),
    "database": Phrases(
        "{service}'s database calls are slow or failing",
        "Check {service}'s database for locks, slow queries and exhausted connections, starting from {evidence}.",
    ),
    "dependency": Phrases(
        "The third party {service} is slow or failing",
        "Check the status page of {service}, and switch to a fallback if there is one.",
    ),
    "crash": Phrases(
        "{service} is down or crashing",
        "Bring {service} back up, and read its exit code and its last log lines from around {onset}.",
    ),
    "traffic": Phrases(
        "{service} is getting a surge of traffic",
        "Find who has been sending {service} more requests since {onset}, then limit them or scale out.",
    ),
    "node": Phrases(
        "There is a sick node at {service}",
        "Check the node's CPU, disk and network, and drain it if they are bad. Start from {evidence}.",
    ),
    "unknown": Phrases(
        "The trouble begins in {service}, though how is not clear",
        "Check what changed in {service} shortly before {onset}, starting from {evidence}.",
        "Look into {service}, starting from {evidence}.",
    ),
}

# Where the usual claim would be wrong of a workload's pods, or of shared infrastructure.
_OF_THE_CLUSTER: dict[Kind, str] = {
    "memory": "{service} is short of memory",
    "disk": "{service} has a volume that is full or missing",
    "network": "Requests to or through {service} fail",
    "database": "The data store {service} is slow or failing",
    "dependency": "{service} cannot reach something that it needs",
    "node": "{service} is held back by the nodes",
}


def claim_of(kind: Kind, chance: float, suspect: Suspect) -> str:
    if kind != "unknown" and chance < SURE_OF_KIND:
        return f"{claim_of('unknown', 1, suspect)} (best guess: {kind})"
    found = (finding.traits for finding in suspect.main_findings if finding.traits.scope != "node")
    of_the_cluster = any(traits.is_state or traits.shared or traits.blocks_work for traits in found)
    return ((of_the_cluster and _OF_THE_CLUSTER.get(kind)) or PHRASES[kind].claim).format(service=suspect.identity)
