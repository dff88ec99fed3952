"""Values and writes in a recorded run: right, or refused."""

import gzip
import json
import re
import stat
from collections import OrderedDict
from datetime import datetime, tzinfo
from types import ModuleType

import numpy as np
import pytest
from msgspec.structs import force_setattr

from connectors.core.errors import InputError
from connectors.tracer.agent.values import show
from connectors.tracer.runs import Question, Tracer
from investigator.debugging.api import open_run
from investigator.debugging.debugger import Refused
from investigator.domain.settings import Settings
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


VARYING = """\
    import datetime, os, random, secrets, threading, time, uuid

    def main():
        found = [time.time(), time.monotonic_ns(), str(datetime.datetime.now()), random.random()]
        found += [random.Random().random(), secrets.randbelow(10**9), uuid.uuid4().int % 10**9, *set("abcdef")]
        {}
        raise ValueError(repr(found))

    main()
"""


def test_the_clock_and_random_numbers_are_as_they_were(tmp_path):
    with debugging(tmp_path, VARYING.format("pass")) as run:
        assert f"ValueError: {run.value(run.end, 'found')}" == run.result.error


def test_a_caught_exception_and_a_late_variable_repeat_themselves(tmp_path):
    program = """\
        def price(turn):
            for turn in range(40):
                if turn == 20:
                    late = [1]
                    late[0] = 2
                if turn == 30:
                    early = "x"
            try:
                {}[0]
            except KeyError:
                return 5

        found = price(0)
        assert not found
    """
    assert recorded(tmp_path, program).chain[0].value == "5"


def test_after_a_thread_starts_values_are_refused_and_stacks_remain(tmp_path):
    thread = "(other := threading.Thread(target=lambda: found.append(time.time()))).start(); other.join()"
    with debugging(tmp_path, VARYING.format(thread)) as run:
        with pytest.raises(Refused, match="other threads"):
            run.value(run.end, "found")
        assert [place.function for place in run.stack(run.end)] == ["main", "<module>"]
        before = run.previous(run.previous(run.end))
        assert run.result.error.startswith(f"ValueError: {run.value(before, 'found')[:-1]}, ")
        assert "other threads" in run.result.gaps[0].reason


NOISE = "open('/dev/urandom', 'rb').read(16)"


@pytest.mark.parametrize(
    ("line", "why"),
    [
        (f"found.append({NOISE})", r"a rerun had other values at main\.py:7"),
        (f"found[0] = [[[threading.Event(), [{NOISE}]]]]", r"a rerun had other values at main\.py:7"),
        ("threading.Thread(target=found.append, args=[1]).start()", "other threads"),
    ],
    ids=["from outside", "deep in an object", "a thread that runs only a library's code"],
)
def test_what_is_not_pinned_is_refused_though_the_steps_are_the_same(tmp_path, line, why):
    with debugging(tmp_path, VARYING.format(line).replace("repr(found)", "len(found[:1])")) as run:
        with pytest.raises(Refused, match=why):
            run.value(run.end, "found")
        assert run.result.chain[0].value is None


def test_a_value_that_no_digest_saw_needs_two_reruns_to_agree(tmp_path):
    program = f"def main():\n    deep = [[[[{NOISE}]]]]\n    del deep\n    raise ValueError\n\nmain()\n"
    with debugging(tmp_path, program) as run, pytest.raises(Refused, match="two reruns gave different values"):
        run.value(run.previous(run.previous(run.end)), "deep[0][0]")


def test_a_write_that_was_not_seen_puts_the_answer_in_doubt(tmp_path):
    with debugging(tmp_path, "x = 1\nglobals()['x'] = 3\nassert not x\n") as run:
        assert "has changed since" in run.last_write(run.end, "x").doubt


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


def test_a_recording_is_masked_private_and_outlives_edits(tmp_path):
    recorded(tmp_path, "def main():\n    price = 5\n    assert not price\n\nmain()\n")
    (tmp_path / "project" / "main.py").write_text("raise SystemExit\n")
    with open_run(tmp_path / "run", Settings()) as run:
        assert (source_at(run, run.end), run.value(run.end, "price")) == ("assert not price", "5")
    assert {stat.S_IMODE(file.stat().st_mode) for file in (tmp_path / "run").iterdir()} == {0o400}
    with pytest.raises(InputError, match="never overwritten"):
        recorded(tmp_path, "pass")

    other = tmp_path / "other"
    recorded(other, 'password = "correct-horse-9"\nassert not password, f"password={password}"\n')
    with open_run(other / "run", Settings()) as run:
        assert run.value(run.end, "password").strip("'").startswith("[")
    assert "horse" not in (other / "run" / "run.json").read_text()
    (other / "project" / "main.py").write_text("")
    with open_run(other / "run", Settings()) as run, pytest.raises(Refused, match=r"main\.py in .* changed or went"):
        run.value(run.end, "password")


def test_a_damaged_or_newer_recording_says_so(tmp_path):
    recorded(tmp_path, "x = 1")
    manifest, events = tmp_path / "run" / "run.json", tmp_path / "run" / "events.gz"
    events.chmod(0o600)
    events.write_bytes(events.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"events\.gz: is damaged"), open_run(tmp_path / "run", Settings()):
        pass
    manifest.chmod(0o600)
    manifest.write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="newer release"), open_run(tmp_path / "run", Settings()):
        pass


def test_a_command_that_runs_none_of_the_code_says_why(tmp_path):
    with pytest.raises(InputError, match=r"none of the repository's Python code.*without -E, -I or -S"):
        recorded(tmp_path, "x = 1", f"{PYTHON} -I main.py")


def test_a_secret_stays_masked_under_another_name(tmp_path):
    program = """\
        SECRET_KEY = '''over-two
        lines-7'''

        def connect(password):
            given = [password]
            assert given == [], given

        connect(password="correct-horse-9")
    """
    with debugging(tmp_path, program) as run:
        assert len(run.result.chain) > 2
        assert "horse" not in run.result.model_dump_json() + run.value(run.end, "given")
    assert b"horse" not in gzip.decompress((tmp_path / "run" / "process.json.gz").read_bytes())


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


@pytest.mark.parametrize(
    "clock",
    [
        "sqlite3.connect('').execute(\"select strftime('%s')\").fetchone()[0]",
        "subprocess.getoutput('date +%s')",
        "os.times().elapsed",
        "subprocess.check_output([sys.executable, '-c', 'import time; print(int(time.monotonic()))'])",
    ],
)
def test_a_clock_that_is_not_pinned_gives_no_value_though_no_digest_saw_it(tmp_path, clock):
    program = f"""\
        import os, sqlite3, subprocess, sys
        for turn in range(3000):
            now = int({clock}) // 30 if turn == 2990 else 0
            pass
        raise ValueError
    """
    with debugging(tmp_path, program) as run:
        summary = run.trace.summary
        force_setattr(summary, "began", summary.began - 60)  # As if it were opened later.
        with pytest.raises(Refused, match="two reruns gave different values"):
            run.value(run.runs("main.py", 4)[2990], "now")


def test_in_a_small_program_each_step_is_checked(tmp_path):
    program = f"for turn in range(300):\n    noise = {NOISE} if turn == 203 else 0\nraise ValueError(turn)\n"
    assert "a rerun had other values at main.py:1" in recorded(tmp_path, program).gaps[0].reason


def test_a_process_id_and_a_mocks_text_repeat_themselves(tmp_path):
    program = (
        "import os, unittest.mock\npid, mock = os.getpid(), unittest.mock.Mock()\nraise OSError(pid, repr(mock))\n"
    )
    with debugging(tmp_path, program) as run:
        assert run.result.error == f"OSError: {run.value(run.end, 'pid')}, \"<Mock id='0x…'>\""


def test_a_secret_is_masked_however_the_source_spells_it(tmp_path):
    program = r"""
        user, passwd = "ann", "Zq1-tuple-7"
        smtp_password = \
            "Zq2-continued-7"
        redis_password = None or "Zq3-default-7"
        password: str = "Zq4 it's"
        api_key = r"Zq5camel\Oo15l"
        headers = {"Authorization": "Bearer Zq6hdrPp16kXXaa"}
        db_password = "Zq7-first" + "Zq7-second"
        given = [passwd, smtp_password, redis_password, password, api_key, headers["Authorization"][7:], db_password]
        assert not given
    """
    with debugging(tmp_path, program) as run:
        assert run.value(run.end, "given").count("[secret#") == 7
    assert "Zq" not in (tmp_path / "run" / "run.json").read_text()


FREQUENT = """\
    class Token:
        def __init__(self, text):
            self.text = text
            self.__hidden = text

        def strip(self):
            del self.spare

    class Secret:
        def __init__(self):
            self.__key = 1

    tokens, emptied, secrets = [], [], []
    for number in range(600):
        tokens.append(token := Token(number))
        secrets.append(secret := Secret())
        emptied.append(empty := Token.__new__(Token))
        empty.spare = 1
        empty.strip()
    cache = {"a": {"price": 1}}
    cache["a"]["price"] = 2
    raise ValueError
"""


def test_frequent_statements_are_watched_only_where_they_may_have_written_the_value(tmp_path, monkeypatch):
    plans, rerun = [], Tracer.rerun
    with debugging(tmp_path, FREQUENT) as run:
        monkeypatch.setattr(Tracer, "rerun", lambda *given: plans.append(given[2]) or rerun(*given))
        assert run.last_write(run.end, "cache['a']['price']").value == "2"
        assert [3 in [one.first for one in plan.statements["main.py"]] for plan in plans] == [False]
        found = [source_at(run, run.last_write(run.end, name).step) for name in ("tokens[5].text", "emptied[5]")]
        assert found == ["self.text = text", "del self.spare"]
        inside = run.runs("main.py", 17)[5]
        assert run.last_write(inside, "token._Token__hidden").value == "5"
        assert run.reruns.last_writers(Question(inside, "writers", ["name", "secret"]))[0].writers


SPELLINGS = """\
    class Node:
        @property
        def size(self):
            return self._size

        @size.setter
        def size(self, size):
            self._size = size

    a, b, c, rows = Node(), Node(), Node(), [0]
    for number, node in enumerate((a, b)): node.each = number
    node = b
    node = a; node.joined = 1
    node, node.second = b, 2
    node.first, node = 3, a
    a.kept = 4
    if not a: a.kept = 5
    rows[0] = 6
    not a and rows.append(7)
    a.direct = 8
    a.__dict__["direct"] = 8
    c.size = 9
    c._size = 10
    assert not (b.first, c.size)
"""


def test_a_write_is_credited_to_the_object_that_it_changed_and_only_if_it_ran(tmp_path):
    expected = {
        "a.each": (11, None, "0"),
        "a.joined": (13, None, "1"),
        "b.second": (14, None, "2"),
        "b.first": (15, None, "3"),
        "a.kept": (16, None, "4"),
        "rows[0]": (18, "0", "6"),
        "a.direct": (21, "8", "8"),
    }
    with debugging(tmp_path, SPELLINGS) as run:
        found = {text: run.last_write(run.end, text) for text in expected}
        assert {text: (run.stack(one.step)[0].line, one.before, one.value) for text, one in found.items()} == expected
        assert not any(one.doubt for one in found.values())
        computed = run.last_write(run.end, "c.size")
        assert (computed.target, computed.value, bool(computed.doubt)) == ("c", "Node(_size=9)", True)
        told = {step.line: step.value for step in run.result.chain}
        assert (told[15], told[22]) == ("3", None)


def test_a_wait_with_a_timeout_lasts_as_long_at_the_earlier_time(tmp_path):
    program = """\
        import multiprocessing, os, time
        done = multiprocessing.Semaphore(0)
        if not os.fork():
            time.sleep(0.1)
            done.release()
            os._exit(0)
        got = done.acquire(timeout=30)
        raise ValueError
    """
    with debugging(tmp_path, program) as run:
        force_setattr(run.trace.summary, "began", run.trace.summary.began - 60)
        assert run.value(run.end, "got") == "True"


def test_a_value_that_is_refused_is_not_taken_for_a_removed_one(tmp_path):
    program = """\
        from concurrent.futures import ThreadPoolExecutor
        x, gone = 1, {"a": 1}
        del gone["a"]
        x = ThreadPoolExecutor().submit(pow, 2, 5).result()
        assert not x
    """
    with debugging(tmp_path, program) as run:
        assert (run.last_write(run.end, "x").before, run.last_write(run.end, "x").value) == ("1", None)
        assert run.last_write(run.previous(run.previous(run.end)), "gone['a']").value == "<removed>"


def test_each_greenlet_has_its_own_steps_and_stack(tmp_path):
    program = """\
        from greenlet import getcurrent, greenlet

        def work(number):
            own = number + 1
            getcurrent().parent.switch()
            assert number != 1, own

        workers = [greenlet(work) for _ in range(3)]
        for number, worker in enumerate(workers):
            worker.switch(number)
        for worker in workers:
            worker.switch()
    """
    with debugging(tmp_path, program) as run:
        assert [(place.function, place.line) for place in run.stack(run.end)] == [("work", 6)]
        assert (run.result.error, run.trace.stream_of(run.last_write(run.end, "own").step)) == ("AssertionError: 2", 2)
        with pytest.raises(Refused, match="greenlets"):
            run.value(run.end, "own")


@pytest.mark.parametrize("link", ["self", "None"], ids=["by the collector", "at once"])
def test_with_finalizers_values_remain_and_a_gap_says_that_writes_do_not(tmp_path, link):
    program = f"""\
        class Node:
            def __init__(self):
                self.link = {link}

            def __del__(self):
                pass

        def make():
            return Node()

        for turn in range(2000):
            make()
        assert not turn
    """
    with debugging(tmp_path, program) as run:
        assert run.result.chain[0].value == "1999"
        assert run.result.gaps[0].reason.startswith("writes to attributes and items are not followed")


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
