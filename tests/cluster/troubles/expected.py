"""What a trouble's report has to hold."""

from dataclasses import dataclass, field

LOOPING = "KubePodCrashLooping"
TROUBLES = {}


@dataclass(frozen=True)
class Told:
    kind: str
    says: tuple  # In the first line.
    command: str  # `$namespace` stands for the trouble's own.
    service: str = ""  # Where it is not the usual one.


@dataclass(frozen=True)
class Expected:
    alert: str
    service: str
    told: Told  # With both sources.
    api: Told | bool = True  # With the API alone: the same, something else, or nothing to test.
    prometheus: Told | bool = True
    labels: dict = field(default_factory=dict)  # Where the namespace does not pick the alert.


def trouble(stage_it):
    TROUBLES[stage_it.__name__] = stage_it
    return stage_it
