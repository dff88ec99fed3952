"""Redis as a source."""

from connectors.core.source import SourceType
from connectors.redis.settings import RedisSettings

REDIS = SourceType(
    name="redis",
    about="The Redis servers that probes may inspect, each under a name of your own",
    settings=RedisSettings,
    signals=("probes",),
    shows_the_present=True,
    slow_imports=("connectors.redis.connector",),
    example_named_url="redis://cache:6379",
    advice="Check the settings under $name, and the rights that docs/how-to/playbooks.md lists.",
)
