"""Errors of PHP, Rust, Ruby and Log4j2."""

import json

import pytest

from connectors.core.parsing.logs.stacks import top_frame
from connectors.core.parsing.otlp_tables import logs_table
from connectors.core.telemetry.tables import Severity
from tests.analysis.detect.views import view_of
from tests.support.log_samples import record

FATAL, TAG = "F, [2026-03-01T12:00:00.120 #7] FATAL -- : ", "[0b9d3c1e-52aa-4c47-9d10-7f6f6a1c2e33] "
RAILS = ["  ", "NoMethodError (undefined method 'rate' for nil):", "  ", "app/models/tax.rb:7:in 'Tax#due'"]
PHP = (
    "PHP Fatal error:  Uncaught Shop\\NoRate: none for XK in /app/Tax.php:7\nStack trace:\n"
    "#0 /app/vendor/web/Router.php(31): Shop\\Tax->rate()\n#1 {main}\n  thrown in /app/Tax.php on line 7"
)
PANIC = "thread 'worker' (41) panicked at src/tax.rs:7:24:\nno rate for XK"
BACKTRACE = """
stack backtrace:
   0: __rustc::rust_begin_unwind
             at /rustc/5980/library/std/src/panicking.rs:689:5
   1: shop::tax::rate
             at ./src/tax.rs:7:24
note: Some details are omitted, run with `RUST_BACKTRACE=full` for a verbose backtrace."""
FRAMES = [{"class": "shop.Tax", "method": "rate", "file": "Tax.java", "line": 7, "exact": True}]
THROWN = {"name": "java.lang.IllegalStateException", "message": "no rate"}
IN_RAILS = "NoMethodError: undefined method 'rate' for nil", "Tax#due (app/models/tax.rb:7)"

# The text, what its quote must hold, and where it was raised.
ERRORS = {
    "php": (f"[01-Mar-2026 12:00:00 UTC] {PHP}", "Shop\\NoRate: none for XK", "/app/Tax.php:7"),
    "php-fpm": (f"NOTICE: PHP message: {PHP}", "Shop\\NoRate: none for XK", "/app/Tax.php:7"),
    "php in apache": (
        "[Sun Mar 01 12:00:00.120 2026] [php:error] [pid 7] [client 10.0.0.4:5123] " + PHP.replace("\n", "\\n"),
        "Shop\\NoRate: none for XK",
        "/app/Tax.php:7",
    ),
    "php out of memory": (
        "NOTICE: PHP message: PHP Fatal error:  Allowed memory size of 128 bytes exhausted in /app/Tax.php on line 7",
        "Allowed memory size",
        "/app/Tax.php:7",
    ),
    "laravel": (
        '[2026-03-01 12:00:00] production.ERROR: no rate {"exception":"[object] (ValueError(code: 0): no rate'
        " at /app/Tax.php:7)\n[stacktrace]\n#0 /app/Pay.php(31): rate()\n#1 {main}",
        "ValueError: no rate",
        "/app/Tax.php:7",
    ),
    "rust": (PANIC, "no rate for XK", "src/tax.rs:7"),
    "rust with a backtrace": (PANIC + BACKTRACE, "no rate for XK", "src/tax.rs:7"),
    "rust before 1.73": ("thread 'main' panicked at 'no rate', src/tax.rs:7:24", "no rate", "src/tax.rs:7"),
    "rails": (FATAL + "\n".join(RAILS), *IN_RAILS),
    "rails with tags": (FATAL + "\n".join(TAG + line for line in RAILS), *IN_RAILS),
    "rails 5": ("\n".join(FATAL + TAG + line for line in RAILS), *IN_RAILS),
    "rails 8": ("\n".join(TAG + line for line in RAILS), *IN_RAILS),
    "rails with a long message": (
        f"{FATAL}\nActiveRecord::StatementInvalid (PG::UndefinedColumn: ERROR:  no rate\nLINE 1: SELECT rate\n   ^\n):"
        "\n\nactiverecord (7.1.3) lib/base.rb:9:in `exec'\napp/models/tax.rb:7:in `due'",
        "ActiveRecord::StatementInvalid: PG::UndefinedColumn",
        "due (app/models/tax.rb:7)",
    ),
    "ruby": ("tax.rb:7:in `due': no rate (KeyError)\n\tfrom pay.rb:31:in `<main>'", "no rate", "due (tax.rb:7)"),
    "log4j2": (
        json.dumps({"level": "ERROR", "message": "declined", "thrown": THROWN | {"extendedStackTrace": FRAMES}}),
        "declined: java.lang.IllegalStateException: no rate",
        "shop.Tax.rate (Tax.java:7)",
    ),
    "log4j2 with a cause": (
        json.dumps({"message": "x", "thrown": {"name": "a.Failure", "cause": THROWN | {"extendedStackTrace": FRAMES}}}),
        "caused by java.lang.IllegalStateException: no rate",
        "shop.Tax.rate (Tax.java:7)",
    ),
    "log4j2 as a string": (
        json.dumps({"message": "x", "thrown": THROWN | {"extendedStackTrace": "a: b\n\tat shop.Tax.rate(Tax.java:7)"}}),
        "IllegalStateException: no rate",
        "shop.Tax.rate (Tax.java:7)",
    ),
}


@pytest.mark.parametrize("is_split", [False, True])
@pytest.mark.parametrize(("text", "quoted", "frame"), ERRORS.values(), ids=ERRORS)
def test_it_is_one_error_with_a_quote_and_a_place(text, quoted, frame, is_split):
    texts = ["INFO before", *(text.split("\n") if is_split else [text]), "INFO after"]
    lines = view_of(lines=[record(text, n) for n, text in enumerate(texts)]).lines
    assert (lines.severity >= Severity.ERROR).tolist() == [False, True, False]
    assert lines.quote(1).count(quoted) == 1
    assert str(top_frame(lines.stack_trace(1))) == frame


@pytest.mark.parametrize(
    ("text", "level"),
    [
        ("NOTICE: PHP message: PHP Warning:  fopen(): Failed to open stream in /app/a.php on line 3", Severity.WARN),
        ("NOTICE: PHP message: [2026-03-01 12:00:00] app.ERROR: no rate", Severity.ERROR),
        ('WARNING: [pool www] child 7 said into stderr: "NOTICE: PHP message: PHP Parse error:  x"', Severity.ERROR),
        ("[01-Mar-2026 12:00:00] NOTICE: ready to handle connections", Severity.INFO),
        ("[Sun Mar 01 12:00:00 2026] [core:notice] [pid 1] AH00094: after a failure", Severity.INFO),
        ("Shop::Order (17)", Severity.UNKNOWN),
        ("Shop::Order (17) was shipped", Severity.UNKNOWN),
        ("#1 in the queue", Severity.UNKNOWN),
    ],
)
def test_the_level_is_the_programs_own(text, level):
    assert logs_table([record(text)])["severity"].item() == level


@pytest.mark.parametrize("indent", ["", "  "])
def test_code_in_brackets_does_not_end_a_python_traceback(indent):
    frame, code = f'{indent}File "/app/tax.py", line 7, in due', f"{indent * 2}[rate(item) for item in items]"
    texts = ["Traceback (most recent call last):", frame, code, "KeyError: 'XK'"]
    (body,) = logs_table([record(text, n) for n, text in enumerate(texts)])["body"]
    assert body == "\n".join([texts[-1], *texts])
