"""What an error's own words say about the mechanism. Most runtimes and drivers use the same few."""

import re

from investigator.domain.hypothesis import Kind

_HINTS: dict[Kind, str] = {
    "memory": r"MemoryError|out ?of ?memory|cannot allocate memory|bad_alloc|heap space|OOM ?Kill",
    "disk": r"no space left|disk (is )?full|ENOSPC|read-only file system|disk quota",
    "database": r"SQL\w*(Exception|Error)|OperationalError|deadlock|too many (connections|clients)|lock wait timeout"
    r"|JDBC|HikariPool|PoolTimeout|QueuePool limit",
    "config": r"ImproperlyConfigured|Configuration(Error|Exception)|(missing|invalid) (config|setting|environment var)"
    r"|(environment variable|env var|setting|property)\b.{0,60}\b(not (set|defined)|missing|required)",
}
_PATTERNS = {kind: re.compile(words, re.IGNORECASE) for kind, words in _HINTS.items()}


def hint_in(error: str) -> Kind | None:
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.search(error)), None)
