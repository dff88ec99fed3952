"""The words in which runtimes and drivers say that they could not reach something."""

import re

UNRESOLVED = re.compile(
    r"no such host|UnknownHost|ENOTFOUND|EAI_AGAIN|gaierror|name resolution|Name or service not known|SERVFAIL"
    r"|server misbehaving|could not (resolve|translate) host|\blookup \S+.{0,80}(timeout|refused)|host not found"
    r"|DNS (resolution|lookup|query)|\bdns error|bad address|getaddrinfo",
    re.IGNORECASE,
)
UNREACHED = re.compile(
    r"conn\w* ?(refused|reset)|ECONNRE|ETIMEDOUT|EHOSTUNREACH|no route to host|unreachable|timed out"
    r"|(i/o|connect(ion)?|read|dial|request|gateway) timeout\b(?! *[=:] *\d)"
    r"|Timeout ?(Error|Exception|expired|exceeded)"
    r"|no healthy upstream|deadline exceeded|(could not|cannot|can't|unable to|failed to) (connect|reach)"
    r"|connection to .{1,80} (refused|failed)|communications link failure|\b50[234]\b",
    re.IGNORECASE,
)
OF_A_STORE = re.compile(
    r"postgres|psycopg|\bpg|\bpq:|SQL|JDBC|Hikari|too many (connections|clients)|connection slots|database|redis|jedis"
    r"|lettuce|valkey|maxmemory|max number of clients|kafka|broker|partition|:(5432|6379|9092)\b",
    re.IGNORECASE,
)
_NAME = r"([a-z0-9](?:[\w.-]*[a-z0-9])?)"
_HOSTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?:lookup|ENOTFOUND|EAI_AGAIN|UnknownHostException:|resolve host:?|host not found in upstream|bad address)"
        rf" [\"']?{_NAME}",
        rf"(?:host(?: name)?|server at|server on)[ =]+\\?[\"']{_NAME}",
        rf"://(?:\S+@)?{_NAME}",
        rf"(?<![\w./:-])(?!\S+\.(?:go|py|js|java|rb|cs):|\d+:)(?![\d-]+T\d)(?!localhost:|127\.|0\.0\.0\.0){_NAME}:\d{{2,5}}\b",
    )
]


def host_in(error: str) -> str:
    """The host that an error says could not be reached."""
    if not UNRESOLVED.search(error) and not UNREACHED.search(error):
        return ""
    return next((found[1].lower() for pattern in _HOSTS if (found := pattern.search(error))), "")
