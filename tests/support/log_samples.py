"""Stack traces as each runtime prints them, and log records to carry them."""

from dataclasses import dataclass

from connectors.core.parsing.logs import vocabulary
from connectors.core.telemetry import otlp
from connectors.core.telemetry.tables import Severity

EPOCH = 1_772_366_400 * 10**9


@dataclass(frozen=True)
class Sample:
    text: str
    type: str
    message: str
    frame: str  # Where in the program's own code it was raised.
    quoted: str  # What a quote must not leave out.

    @property
    def lines(self):
        return self.text.split("\n")


TRACES = {
    "java": Sample(
        """2026-03-01T12:00:00.120Z ERROR 1 --- [nio-8080-exec-4] o.a.c.c.C.[.[.[/].[dispatcherServlet]    : \
Servlet.service() for servlet [dispatcherServlet] in context with path [] threw exception

java.lang.IllegalStateException: no rate
for this country
\tat com.shop.Billing.charge(Billing.java:31) ~[app.jar:1.0]
\tat java.base/java.lang.Thread.run(Thread.java:1583)
Caused by: java.lang.NumberFormatException: For input string: "XK"
\tat java.base/java.lang.Integer.parseInt(Integer.java:662)
\tat com.shop.Tax.rate(Tax.java:7)
\t... 2 common frames omitted""",
        "java.lang.IllegalStateException",
        "no rate",
        "com.shop.Tax.rate (Tax.java:7)",
        'NumberFormatException: For input string: "XK"',
    ),
    "python": Sample(
        """Traceback (most recent call last):
  File "/app/tax.py", line 5, in rate
    return RATES[country]
           ~~~~~^^^^^^^^^
KeyError: 'XK'

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "/app/billing.py", line 31, in charge
    tax = rate(country)
  File "/app/tax.py", line 7, in rate
    return Rate.parse(country)
  File "/usr/lib/python3.11/site-packages/money/rates.py", line 90, in parse
    raise UnknownRate(text)
money.rates.UnknownRate: нет ставки""",
        "money.rates.UnknownRate",
        "нет ставки",
        "rate (/app/tax.py:7)",
        "UnknownRate: нет ставки",
    ),
    "go": Sample(
        """panic: runtime error: invalid memory address or nil pointer dereference
[signal SIGSEGV: segmentation violation code=0x1 addr=0x0 pc=0x48f2a5]

goroutine 18 [running]:
panic({0x6b2f40?, 0x9a1c30?})
\t/usr/local/go/src/runtime/panic.go:770 +0x132
main.(*Tax).Rate(0x0, {0x71c0a2, 0x2})
\t/app/tax.go:7 +0x25
created by main.serve in goroutine 1
\t/app/main.go:31 +0x4b""",
        "panic",
        "runtime error: invalid memory address or nil pointer dereference",
        "main.(*Tax).Rate (/app/tax.go:7)",
        "nil pointer dereference",
    ),
    "node": Sample(
        """TypeError: Cannot read properties of undefined (reading 'rate')
    at Array.map (<anonymous>)
    at rate (/app/tax.js:7:19)
    at /app/node_modules/express/lib/router/index.js:284:15
    at async Promise.all (index 0) {
  code: 'E_RATE'
}""",
        "TypeError",
        "Cannot read properties of undefined (reading 'rate')",
        "rate (/app/tax.js:7)",
        "TypeError: Cannot read properties of undefined",
    ),
    "dotnet": Sample(
        """fail: Microsoft.AspNetCore.Server.Kestrel[13]
      Connection id "0HN1", Request id "0HN1:01": An unhandled exception was thrown by the application.
      System.InvalidOperationException: no rate
       ---> System.Collections.Generic.KeyNotFoundException: The given key 'XK' was not present.
         at System.Collections.Generic.Dictionary`2.get_Item(TKey key)
         at Shop.Tax.Rate(String country) in /src/Tax.cs:line 7
         --- End of inner exception stack trace ---
         at Shop.Billing.Charge(Order order) in /src/Billing.cs:line 31""",
        "System.InvalidOperationException",
        "no rate",
        "Shop.Tax.Rate (/src/Tax.cs:7)",
        "KeyNotFoundException: The given key 'XK'",
    ),
}

LEVELS = {
    Severity.FATAL: ["F0102 15:04:05.000000 1 main.go:9] bye", '{"level":60,"msg":"bye"}', "crit: App[0] bye"],
    Severity.ERROR: [
        "E0102 15:04:05.000000       1 sync.go:9] INFO is stale",
        "fail: Shop.Billing[0] no rate",
        "2026/03/01 12:00:00 [error] 7#7: upstream closed",
        "2026-03-01T12:00:00.000Z\terror\tbilling/tax.go:7\tno rate",
        "[12:00:00 ERR] no rate",
        "\x1b[31mERRO\x1b[0m[0003] no rate",
        "12:00:00 ERROR没有税率",
        "worker 0 ERROR no rate",
        "2026/03/01 12:00:00 call to stock failed: EOF",
        "unhandled KeyError",
        "could not charge: no route to host",
        "Unable to connect to stock:5432",
        "import ended with 3 errors",
        '10.0.0.1 - - "GET /buy HTTP/1.1" 503 19',
        '{"msg":"no rate","error":"EOF"}',
    ],
    Severity.WARN: ["W0102 15:04:05.000000 1 a.go:9] failed once", "WARNING:root:failed once"],
    Severity.INFO: ["INFO set level=error", '{"@t":"2026","@m":"failed over"}', '{"level":30,"msg":"ERROR seen"}'],
    Severity.UNKNOWN: [
        "import ended with 0 errors",
        "12 passed, 0 failed",
        "done, no error",
        "cannot find entry in cache, loading it",
        "could not refresh suggestions, using the old ones",
        "unable to detect the region, assuming eu-west-1",
        "unhandled event type ping, ignoring",
        "synced error=<nil> took=3ms",
        "Tests run: 4, Failures: 0, Errors: 0",
        "error: none",
        '10.0.0.1 - - "GET /api/ClientError HTTP/1.1" 200 503',
        "error rate is fine, see error.log",
        '{"path":"/buy","error":null}',
    ],
}


# The reader calls each an error, so each store's search for errors must find it.
ERRORS = [
    *LEVELS[Severity.FATAL],
    *LEVELS[Severity.ERROR],
    *(f"[{name.upper()}] declined" for name, level in vocabulary.WRITTEN_LEVELS.items() if level >= Severity.ERROR),
    *(f"level={name.upper()} msg=declined" for name in vocabulary.ERROR_LEVELS),
    *(f'{{"{key}": 50, "msg": "declined"}}' for key in vocabulary.LEVEL_KEYS.split()),
    *(f"charge: {words}" for words in (*vocabulary.FAILURE_WORDS, *vocabulary.FAILURE_PHRASES)),
    *(f'10.0.0.1 - - "GET /pay HTTP/{ending} 12' for ending in ('1.0" 500', '2.0" 502', '2" 504', '1.1" 599')),
    '{"level":50,"msg":"payment declined"}',
    '{"msg":"declined","level":"F"}',
    '{"msg":"declined","err.message":"no funds"}',
    "msg=declined err=EOF",
    "level=error msg=declined",
    "\x1b[1;31mERR\x1b[0m declined",
    "\x1b[31mERROR\x1b[0m declined",
    "java.lang.IllegalStateException: declined",
]


def record(body, micros=0, pod="billing-0", container="app", attributes=None, **own):
    origin = {"service.name": "billing", "k8s.pod.name": pod, "k8s.container.name": container}
    line = otlp.LogRecord(
        time_unix_nano=EPOCH + micros * 1000,
        body=body if isinstance(body, otlp.AnyValue) else otlp.AnyValue.of(body),
        attributes=attributes and otlp.from_dict(attributes),
        **own,
    )
    return otlp.ResourceLogs(otlp.Resource(otlp.from_dict(origin)), [otlp.ScopeLogs([line])])
