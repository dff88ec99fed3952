"""Names that say nothing of a service's part, and what each runtime says when things fail."""

from dataclasses import dataclass
from enum import Enum, auto
from random import Random

NOUNS = ("items", "records", "entries", "groups", "notes", "labels", "plans", "slots", "forms", "zones", "lists")
# Harmless and harmful changes draw from the same list, and so do ordinary errors and injected ones.
CHANGE_DESCRIPTIONS = ("", "", "Update dependencies", "Tidy the handlers", "Weekly release", "Adjust defaults")
CHATTER = (
    ("INFO", "Refreshed {} cached entries"),
    ("INFO", "Reloaded {} signing keys"),
    ("WARN", "Client {} sent a deprecated parameter"),
    ("WARN", "Ignoring an unknown field in message {}"),
    ("ERROR", "Could not export usage statistics, dropped {} points"),
)


class Failure(Enum):
    ERROR = auto()  # The callee answered that it failed.
    TIMEOUT = auto()
    REFUSED = auto()
    RESET = auto()
    POOL_TIMEOUT = auto()
    QUERY_TIMEOUT = auto()
    TOO_MANY_CONNECTIONS = auto()


@dataclass(frozen=True)
class Thrown:
    type: str
    message: str

    def __str__(self) -> str:
        return f"{self.type}: {self.message}"


@dataclass(frozen=True)
class Runtime:
    bugs: tuple[Thrown, ...]
    failures: dict[Failure, Thrown]  # With {target} and {status} to fill in.
    out_of_memory: str = ""  # Some say nothing, as the kernel kills them first.
    collects_garbage: bool = True


RUNTIMES = {
    "python": Runtime(
        (
            Thrown("KeyError", "'region'"),
            Thrown("TypeError", "'NoneType' object is not subscriptable"),
            Thrown("IndexError", "list index out of range"),
        ),
        {
            Failure.ERROR: Thrown("HTTPError", "{status} Server Error for url: http://{target}/"),
            Failure.TIMEOUT: Thrown("ReadTimeout", "HTTPConnectionPool(host='{target}'): Read timed out."),
            Failure.REFUSED: Thrown("ConnectionError", "host='{target}': [Errno 111] Connection refused"),
            Failure.RESET: Thrown("ConnectionResetError", "[Errno 104] Connection reset by peer"),
            Failure.POOL_TIMEOUT: Thrown("TimeoutError", "QueuePool limit reached, connection timed out"),
        },
        collects_garbage=False,
    ),
    "java": Runtime(
        (
            Thrown("java.lang.NullPointerException", 'Cannot invoke "String.length()" because "code" is null'),
            Thrown("java.lang.IllegalStateException", "Duplicate key"),
            Thrown("java.util.NoSuchElementException", "No value present"),
        ),
        {
            Failure.ERROR: Thrown("HttpServerErrorException", '{status} on request for "http://{target}/"'),
            Failure.TIMEOUT: Thrown("java.net.SocketTimeoutException", "Read timed out"),
            Failure.REFUSED: Thrown("java.net.ConnectException", "Connect to {target} failed: Connection refused"),
            Failure.RESET: Thrown("java.net.SocketException", "Connection reset"),
            Failure.POOL_TIMEOUT: Thrown(
                "java.sql.SQLTransientConnectionException", "Connection is not available, request timed out"
            ),
        },
        out_of_memory="java.lang.OutOfMemoryError: Java heap space",
    ),
    "go": Runtime(
        (
            Thrown("runtime.errorString", "runtime error: invalid memory address or nil pointer dereference"),
            Thrown("*strconv.NumError", 'strconv.Atoi: parsing "": invalid syntax'),
            Thrown("*json.SyntaxError", "unexpected end of JSON input"),
        ),
        {
            Failure.ERROR: Thrown("*errors.errorString", "{target} returned status {status}"),
            Failure.TIMEOUT: Thrown("*url.Error", 'Get "http://{target}/": context deadline exceeded'),
            Failure.REFUSED: Thrown("*net.OpError", "dial tcp {target}: connect: connection refused"),
            Failure.RESET: Thrown("*net.OpError", "read tcp: read: connection reset by peer"),
            Failure.POOL_TIMEOUT: Thrown("*fmt.wrapError", "acquire connection: context deadline exceeded"),
        },
    ),
    "nodejs": Runtime(
        (
            Thrown("TypeError", "Cannot read properties of undefined (reading 'id')"),
            Thrown("RangeError", "Invalid time value"),
            Thrown("SyntaxError", "Unexpected end of JSON input"),
        ),
        {
            Failure.ERROR: Thrown("AxiosError", "Request failed with status code {status}"),
            Failure.TIMEOUT: Thrown("AxiosError", "timeout exceeded"),
            Failure.REFUSED: Thrown("Error", "connect ECONNREFUSED {target}"),
            Failure.RESET: Thrown("Error", "socket hang up"),
            Failure.POOL_TIMEOUT: Thrown("Error", "timeout exceeded when trying to connect"),
        },
        out_of_memory="FATAL ERROR: Reached heap limit Allocation failed - JavaScript heap out of memory",
    ),
}
STORE_FAILURES = {
    ("postgresql", Failure.QUERY_TIMEOUT): Thrown("DatabaseError", "canceling statement due to statement timeout"),
    ("postgresql", Failure.TOO_MANY_CONNECTIONS): Thrown("DatabaseError", "FATAL: sorry, too many clients already"),
    ("mysql", Failure.QUERY_TIMEOUT): Thrown(
        "DatabaseError", "Query execution was interrupted, maximum statement execution time exceeded"
    ),
    ("mysql", Failure.TOO_MANY_CONNECTIONS): Thrown("DatabaseError", "Too many connections"),
    ("redis", Failure.QUERY_TIMEOUT): Thrown("RedisError", "Command timed out"),
    ("redis", Failure.TOO_MANY_CONNECTIONS): Thrown("RedisError", "ERR max number of clients reached"),
}


class Names:
    """Made-up words of one length, so that none holds another."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._used: set[str] = set()

    def new(self) -> str:
        while True:
            name = "".join(self._random.choice("bdfgklmnprstvz") + self._random.choice("aeiou") for _ in range(3))
            if name not in self._used:
                self._used.add(name)
                return name
