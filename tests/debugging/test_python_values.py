"""Steps, stacks and values in a recorded run."""

import re
from collections import OrderedDict
from datetime import datetime, tzinfo
from types import ModuleType

import numpy as np
import pytest

from connectors.core.errors import InputError
from connectors.tracer.agent.values import show
from investigator.debugging.debugger import Refused
from tests.support.recorded_runs import debugging, recorded, source_at
from tests.support.repos import PYTHON

PROGRAM = """\
    import asyncio
    from collections import defaultdict
    from dataclasses import dataclass

    LIMIT = 1


    @dataclass(slots=True)
    class Item:
        price: int

        @property
        def doubled(self):
            raise SystemExit("called")

        def __repr__(self):
            raise SystemExit("called")


    def raise_the_limit():
        global LIMIT
        LIMIT = 2


    async def price():
        await asyncio.sleep(0)
        return 7


    async def reprice(other):
        other.price = await price()


    def check(item, groups, password):
        seen = 0
        for seen in range(3):
            pass
        assert not item


    def main():
        item, groups = Item(1), defaultdict(list)
        groups["a"].append(1)
        groups["b"].append(2)
        asyncio.run(reprice(item))
        raise_the_limit()
        check(item, groups, "correct" + "-horse-9")


    main()
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with debugging(tmp_path_factory.mktemp("run"), PROGRAM) as debugger:
        yield debugger


def test_steps_and_stacks(run):
    assert [(place.function, place.line) for place in run.stack(run.end)] == [
        ("check", 38),
        ("main", 47),
        ("<module>", 50),
    ]
    step, lines = run.end, []
    for _ in range(4):
        lines.append(source_at(run, step := run.previous(step)))
    assert lines == ["assert not item", "for seen in range(3):", "pass", "for seen in range(3):"]
    assert run.value(step, "seen") == "1"
    with pytest.raises(InputError, match="no step"):
        run.stack(run.end + 1)


@pytest.mark.parametrize(
    ("expression", "source", "value"),
    [
        ("item.price", "other.price = await price()", "7"),
        ("groups['a'][0]", 'groups["a"].append(1)', "1"),
        ("groups['a']", 'groups["a"].append(1)', "[1]"),
        ("LIMIT", "LIMIT = 2", "2"),
        ("seen", "for seen in range(3):", "2"),
    ],
)
def test_the_last_write(run, expression, source, value):
    write = run.last_write(run.end, expression)
    assert (source_at(run, write.step), write.value) == (source, value)


def test_no_code_is_called_and_secrets_are_masked(run):
    assert run.value(run.end, "item") == "Item(price=7)"
    assert "horse" not in run.value(run.end, "password")
    with pytest.raises(Refused, match="property"):
        run.value(run.end, "item.doubled")
    with pytest.raises(Refused, match="no item 'c'"):
        run.value(run.end, "groups['c']")
    for expression in ("print(1)", "groups[open('x')]", "1 +", "[x for x in groups]", ""):
        with pytest.raises(InputError, match="nothing is called"):
            run.value(run.end, expression)


SUBTEST = """\
    import unittest

    class Test(unittest.TestCase):
        def test_it(self):
            for n in (7, 0):
                with self.subTest(n):
                    self.assertEqual(n, 0)

    unittest.main()
"""


@pytest.mark.parametrize(
    ("program", "error", "source"),
    [
        (SUBTEST, "AssertionError: 7 != 0", "self.assertEqual(n, 0)"),
        ("import os\nn = 7\nos._exit(3)\n", "exit status 3", "os._exit(3)"),
        ("def down(n):\n    return down(n)\n\ndown(7)\n", "RecursionError", "return down(n)"),
        ("import time\nn = 7\ntime.sleep(99)\n", "it had not ended", "time.sleep(99)"),
    ],
    ids=["a subtest", "no clean exit", "recursion", "a hang"],
)
def test_other_ways_to_fail(tmp_path, program, error, source):
    limit = {"fix": {"sandbox": {"seconds": 3}}} if "sleep" in program else {}
    with debugging(tmp_path, program, **limit) as run:
        assert run.result.error.startswith(error)
        assert (source_at(run, run.end), run.value(run.end, "n")) == (source, "7")


def test_a_command_that_runs_none_of_the_code_says_why(tmp_path):
    with pytest.raises(InputError, match=r"none of the repository's Python code.*without -E, -I or -S"):
        recorded(tmp_path, "x = 1", f"{PYTHON} -I main.py")


def test_showing_a_value_calls_none_of_its_code():
    called = []

    class Spy(tzinfo):
        def __hash__(self):
            return called.append("hash") or 1

        def __repr__(self):
            return called.append("repr") or ""

    class Lazy(ModuleType):
        def __getattribute__(self, name):
            called.append(name)

    values = [OrderedDict({Spy(): 1}), datetime(2020, 1, 2, tzinfo=Spy()), Lazy("shop")]
    called.clear()
    assert show(values) == "[OrderedDict({<Spy>: 1}), datetime.datetime(2020, 1, 2, 0, 0) in <Spy>, <Lazy shop>]"
    assert called == []


def test_numpy_values_are_shown():
    assert show([np.float32(1.5), np.arange(30).reshape(3, 10)[:1, :3], np.True_]) == (
        "[float32(1.5), array([0, 1, 2], shape=(1, 3)), bool(True)]"
    )


@pytest.mark.parametrize(
    "text",
    ["<A object at 0x7f3a5c1e90d0>", "<A o...x7f3a5c1e90d0>", "<A at 0x7f3a...1e90d0>", "<Mock id='139...9016'>"],
)
def test_no_part_of_an_address_is_shown(text):
    assert not re.search("7f3a|90d0|139|9016", show(text))
