"""Each function sets up one trouble, and says which alert it raises and what its report has to hold."""

from tests.cluster.troubles import calm, capacity, crashes, outside, starts
from tests.cluster.troubles.expected import LOOPING, TROUBLES

__all__ = ["LOOPING", "TROUBLES", "calm", "capacity", "crashes", "outside", "starts"]
