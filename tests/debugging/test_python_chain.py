"""From a failure back to its origin."""

import pytest

from connectors.core.errors import InputError
from investigator.render.recorded_run import to_text
from tests.support.recorded_runs import ALIAS, recorded
from tests.support.repos import PYTHON

WRITE, READ = 'item["price"] -= 10', '    price = cache.get("pear")["price"]\n    assert price == 100\n'


def test_the_chain_ends_at_a_write_through_another_name(tmp_path):
    result = recorded(tmp_path, ALIAS)
    first, last = result.chain[0], result.chain[-1]
    assert (result.outcome, result.error, result.gaps, result.steps > 100_000) == ("failed", "AssertionError", [], True)
    assert (first.line, first.expression, first.value) == (31, "price", "90")
    assert (last.file, last.line, last.expression, last.value, last.before) == (
        "main.py",
        13,
        "item['price']",
        "90",
        "100",
    )
    assert all(step.feeds < index for index, step in enumerate(result.chain) if index)


@pytest.mark.parametrize(
    ("write", "read"),
    [
        ("item.update(price=0)", READ),
        ("item.clear()", READ),
        ('del item["price"]', READ),
        ('item["price"] = None', '    print(cache.get("pear")["price"] + 1)\n'),
        ('item["sale"] = True', '    assert cache.get("pear") == {"price": 100}\n'),
        (WRITE, '    assert sum(cache.get(name)["price"] for name in ("pear", "apple")) == 200\n'),
        (
            WRITE,
            '    total = 0\n    for name in ["pear"] + ["apple"] * 9000:\n        total += cache.get(name)["price"]\n'
            "    if total % 100:\n        raise ValueError(total)\n",
        ),
    ],
)
def test_however_it_is_written_and_read(tmp_path, write, read):
    program = ALIAS.replace(WRITE, write).replace(READ, read).replace("50_000", "2000")
    assert recorded(tmp_path, program).chain[-1].source == write


PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTHON} -m pytest -q"
SHOP = """\
    RATE = 3


    def tax(cents, rounding=1):
        if cents > 100:
            return cents * RATE // rounding
        return 0


    def taxes(orders):
        for order in orders:
            yield tax(order)


    def label(cents):
        return f"{cents} cents"
"""
TESTS = """\
    import pytest
    from shop import label, taxes


    def test_label():
        with pytest.raises(TypeError):
            label()
        assert label(1) == "1 cents"


    @pytest.mark.xfail
    def test_known():
        assert label(2) == ""


    def test_taxes():
        found = list(taxes([100, 200]))
        assert found == [300, 600]
"""


def test_under_pytest_it_follows_branches_generators_and_constants_of_the_test_that_failed(tmp_path):
    chain = recorded(tmp_path, {"src/shop.py": SHOP, "test_shop.py": TESTS}, f"PYTHONPATH=src {PYTEST}").chain
    told = {step.source: (step.expression, step.value) for step in chain}
    assert (chain[0].function, chain[0].expression, chain[0].value) == ("test_taxes", "found[0]", "0")
    assert told["return 0"] == ("0", "0")
    assert told["RATE = 3"] == ("RATE", "3")
    assert "if cents > 100:" in told
    assert not [source for source in told if "label" in source]


def test_where_another_test_uses_threads_the_failing_one_is_recorded_alone(tmp_path):
    threads = "import threading\ndef test_threads():\n    threading.Thread(target=lambda: 1).start()\n"
    files = {"shop/__init__.py": "", "shop/tax.py": SHOP, "test_a.py": threads}
    result = recorded(tmp_path, files | {"test_b.py": TESTS.replace("from shop", "from shop.tax")}, PYTEST)
    assert (result.chain[0].file, result.chain[0].value) == ("test_b.py", "0")
    assert "a run of test_taxes alone, since in the suite other threads" in result.gaps[0].reason


def test_so_is_one_whose_fixture_fails(tmp_path):
    tests = """\
        import threading, pytest

        def test_threads():
            threading.Thread(target=lambda: 1).start()

        @pytest.fixture
        def store():
            port = 5
            raise OSError(port)

        def test_store(store):
            pass
    """
    result = recorded(tmp_path, {"test_a.py": tests}, PYTEST)
    assert (result.chain[0].value, "a run of test_store alone" in result.gaps[0].reason) == ("5", True)


def test_an_exception_that_a_test_caught_is_not_taken_for_the_failure_of_a_doctest(tmp_path):
    shop = 'def doubled(price):\n    """\n    >>> doubled(2)\n    4\n    """\n    return 3 * price\n'
    tests = "import pytest\ndef check():\n    assert 0\ndef test_it():\n    pytest.raises(AssertionError, check)\n"
    result = recorded(tmp_path, {"shop.py": shop, "test_a.py": tests}, f"{PYTEST} --doctest-modules")
    assert (result.error, result.chain) == ("FAILED shop.py::shop.doubled", [])
    assert "raised nothing in the project's code" in result.gaps[0].reason


def test_it_follows_an_exception_and_a_variable_into_another_thread(tmp_path):
    program = """\
        from concurrent.futures import ThreadPoolExecutor
        limit = 1

        def raise_it():
            global limit
            limit = 32

        def check():
            assert limit == 1

        for work in (raise_it, check):
            ThreadPoolExecutor().submit(work).result()
    """
    chain = recorded(tmp_path, program).chain
    assert (chain[0].source, "limit = 32" in [step.source for step in chain]) == ("assert limit == 1", True)


def test_the_failure_is_found_among_thousands_of_exceptions_that_a_library_caught(tmp_path):
    tests = """\
        from collections import UserList

        class Empty(UserList):
            def __getitem__(self, index):
                raise IndexError

        def look():
            assert not [item for _ in range(1500) for item in Empty()]

        def test_before():
            look()

        def test_price():
            price = 5
            assert not price

        def test_after():
            look()
    """
    assert recorded(tmp_path, {"test_a.py": tests}, PYTEST).chain[0].function == "test_price"


def test_of_several_modules_that_cannot_be_collected_the_first_is_followed(tmp_path):
    files = {"test_a.py": "raise OSError('first')\n", "test_b.py": "raise OSError('second')\n"}
    assert recorded(tmp_path, files, PYTEST).error == "OSError: first"


@pytest.mark.parametrize(
    "test",
    [
        "def test_it(capsys):\n    shop.greet()\n    assert capsys.readouterr().out == 'Hello'\n",
        "def test_it():\n    with pytest.raises(OSError) as it:\n        shop.fail()\n    assert it.value.errno\n",
    ],
    ids=["output", "an exception"],
)
def test_from_what_a_library_observed_it_goes_on_to_the_call_that_was_observed(tmp_path, test):
    shop = "WORD = 'Bye'\ndef greet():\n    print(WORD)\ndef fail():\n    raise OSError(WORD)\n"
    chain = recorded(tmp_path, {"shop.py": shop, "test_a.py": f"import pytest, shop\n{test}"}, PYTEST).chain
    assert "WORD = 'Bye'" in [step.source for step in chain]


DECORATED = """\
    import functools

    def retried(test):
        return functools.wraps(test)(lambda: test())

    @retried
    def test_price():
        price = 5
        assert not price
"""
LOGGED = """\
    import logging, weakref

    def clean_up():
        logging.error("ERROR: pear (1)", exc_info=OSError("early"))
        raise OSError("early")

    weakref.finalize(set(), clean_up)
    price = 5
    raise ValueError(price)
"""


@pytest.mark.parametrize(
    ("program", "command"),
    [
        (DECORATED, f"{PYTEST} --tb=no"),
        (
            DECORATED.replace("@retried", "@__import__('pytest').fixture(autouse=True)") + "    def test(): pass",
            f"{PYTEST} --tb=short",
        ),
        (LOGGED, f"{PYTHON} test_a.py"),
        ("price = 5\nprint('ERROR: pear (5)')\nraise SystemExit(price)\n", f"{PYTHON} test_a.py"),
    ],
    ids=["a decorated test", "a fixture's short traceback", "an error that was only logged", "a script's own message"],
)
def test_the_failure_is_found_however_it_is_reported(tmp_path, program, command):
    assert "price = 5" in [step.source for step in recorded(tmp_path, {"test_a.py": program}, command).chain]


def test_a_passing_run_has_no_chain(tmp_path):
    result = recorded(tmp_path, ALIAS.replace("-= 10", "-= 0").replace("50_000", "2"))
    assert (result.outcome, result.chain, result.error) == ("passed", [], None)


def test_a_strings_spaces_are_kept(tmp_path):
    assert recorded(tmp_path, "text = 'a' + ' ' * 3\nassert text == 'a '\n").chain[0].value == "'a   '"


def test_a_source_is_shown_in_the_encoding_that_it_names(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/main.py").write_bytes("# coding: latin-1\nassert 1 > 2, 'café'\n".encode("latin-1"))
    assert recorded(tmp_path, {}).chain[0].source == "assert 1 > 2, 'café'"


def test_a_failure_that_read_nothing_shows_its_exception(tmp_path):
    assert "\n       fails with ModuleNotFoundError: No module" in to_text(recorded(tmp_path, "import absent\n"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("pythn main.py", "was not found in the sandbox.*pythn: not found$"),
        ("false", "For a native program"),
        (f"{PYTHON} main.py", r'main.py", line 1.*SyntaxError'),
    ],
)
def test_a_command_that_ran_nothing_says_why(tmp_path, command, message):
    with pytest.raises(InputError, match=message):
        recorded(tmp_path, "def f(:\n", command)
