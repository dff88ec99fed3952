"""PostgreSQL as a source."""

from connectors.core.source import SourceType
from connectors.postgres.settings import PostgresSettings

POSTGRES = SourceType(
    name="postgres",
    about="The PostgreSQL databases that probes may inspect, each under a name of your own",
    settings=PostgresSettings,
    signals=("probes",),
    shows_the_present=True,
    slow_imports=("connectors.postgres.connector",),
    example_named_url="postgresql://investigator:PASSWORD@db/shop",
    advice="Check the settings under $name, and the rights that docs/how-to/playbooks.md lists.",
)
