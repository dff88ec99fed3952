"""To search for new faults: scripts/test tests/fuzz --hypothesis-profile=long"""

from hypothesis import HealthCheck, settings

settings.register_profile(
    "long", derandomize=False, max_examples=1000, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
