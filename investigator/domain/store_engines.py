"""Which data store a container runs, and which one a client's error is from."""

import re

from connectors.core.telemetry.cluster_objects import Pod

# For each, the names of its images, and the words of its drivers.
_ENGINES = {
    "mysql": ("mysql|mariadb|percona(?!-server-mongodb)", "mysql|mariadb|:3306\\b"),
    "postgres": ("postgres|postgis|spilo|timescale", "postgres|psycopg|asyncpg|npgsql|\\bpq:|\\bpgx|:5432\\b"),
    "redis": ("redis|valkey", "redis|jedis|lettuce|valkey|:6379\\b"),
    "mongodb": ("mongo", "mongo|:27017\\b"),
    "kafka": ("kafka", "kafka|:9092\\b"),
    "rabbitmq": ("rabbitmq", "rabbitmq|amqp|\\bpika\\b|:5672\\b"),
}
_TOOLS = re.compile(r"exporter|operator|backup|admin|commander|insight|express|connect|-ui\b")


def engine_of(pod: Pod) -> str | None:
    """An init container often has a store's image only for its client."""
    images = (container.image for container in pod.containers if not container.init)
    names = [name for image in images if not _TOOLS.search(name := image.partition("@")[0].rpartition("/")[2])]
    found = (
        engine for engine, (image, _) in _ENGINES.items() for name in names if re.search(image, name.split(":")[0])
    )
    return next(found, None)


def engine_in(error: str) -> str | None:
    """A stack trace names the driver, where the message does not."""
    return next((engine for engine, (_, words) in _ENGINES.items() if re.search(words, error, re.IGNORECASE)), None)
