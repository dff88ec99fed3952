"""The tracer's C parts change its speed, and nothing that it records."""

import shutil
import sys

import pytest

from connectors.tracer import runs
from connectors.tracer.agent.recorder import Stream
from tests.support.recorded_runs import debugging, recorded, source_at
from tests.support.repos import PYTHON

SHOP = '''\
    import asyncio
    from collections.abc import Sequence
    from contextlib import contextmanager


    class Shelf:
        def __init__(self):
            self.prices = {}

        def __getitem__(self, name):
            return self.prices.setdefault(name, 1)


    class Numbers(Sequence):
        def __len__(self):
            return 30

        def __getitem__(self, index):
            return range(30)[index]


    def doubled(price):
        """
        >>> doubled(2)
        4
        """
        return 2 * price


    def deep(depth):
        return deep(depth - 1) + 1 if depth else 0


    def counted(limit):
        try:
            yield from (doubled(number) for number in range(limit))
        except KeyError:
            yield -1


    @contextmanager
    def forgiving():
        try:
            yield
        except ZeroDivisionError:
            pass


    async def later(price):
        await asyncio.sleep(0)
        return price
'''
TESTS = """\
    import asyncio, doctest, sys
    import pytest
    import shop


    @pytest.fixture
    def shelf():
        yield shop.Shelf()
        shop.doubled(0)


    def test_generators():
        first, second = shop.counted(3), shop.counted(2)
        assert [next(first), next(second), next(first), first.throw(KeyError)] == [0, 0, 2, -1]


    def test_others():
        with shop.forgiving():
            1 / 0
        assert shop.deep(300) == 300
        assert asyncio.run(shop.later(3)) == 3
        assert doctest.testmod(shop) == (0, 1)
        saved = sys.gettrace()
        sys.settrace(saved)
        assert shop.doubled(1) == 2


    @pytest.mark.parametrize("number", shop.Numbers())
    def test_a_sequence(number):
        pass


    def test_price(shelf):
        shelf.prices["pear"] = 5
        assert shelf["pear"] == 1
"""
# Once such a loop is warm, some versions of Python call these methods past the frame evaluation hook.
LIBRARY = """\
    import sys
    import shop

    for turn in range(200):
        shop.Shelf()[turn]
    sys.exit(1)
"""


@pytest.fixture
def without_c(tmp_path, monkeypatch):
    def leave_it_out():
        agent = shutil.copytree(runs._AGENT, tmp_path / "agent", ignore=shutil.ignore_patterns("*.so"))
        monkeypatch.setattr(runs, "_AGENT", agent)

    return leave_it_out


def test_both_tracers_record_the_same_and_read_each_others_runs(tmp_path, without_c):
    assert Stream.__module__ == "compiled_stream", "scripts/setup found no C compiler, or not Python's headers"
    command = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"
    with debugging(tmp_path, {"shop.py": SHOP, "test_shop.py": TESTS}, command=command) as run:
        assert (run.result.error, run.result.gaps) == ("AssertionError: assert 5 == 1", [])
        without_c()
        (other,) = run.reruns.open_tracer().record()[1].values()
        assert other.events.tolist() == run.trace.events.tolist()
        for part in ("functions", "resumed", "escapes", "restarts"):
            assert getattr(other.summary, part) == getattr(run.trace.summary, part)
        assert source_at(run, run.last_write(run.end, "shelf.prices['pear']").step) == 'shelf.prices["pear"] = 5'


def test_no_step_is_lost_where_a_library_runs_the_project(tmp_path):
    files = {"shop.py": SHOP, "library.txt": LIBRARY}
    with debugging(tmp_path, files, command=f"cp library.txt /tmp/run.py && PYTHONPATH=. {PYTHON} /tmp/run.py") as run:
        assert [len(run.runs("shop.py", line)) for line in (8, 11)] == [200, 200]


def test_the_program_has_its_whole_recursion_limit_and_its_error_is_recorded(tmp_path):
    program = """\
        def down(depth):
            try:
                return down(depth + 1)
            except RecursionError:
                return depth

        deepest = down(1)
        assert not deepest
    """
    with debugging(tmp_path, program) as run:
        assert (run.result.chain[0].value, run.result.gaps) == ("999", [])


def test_without_c_the_last_step_before_the_recursion_limit_is_kept(tmp_path, without_c):
    without_c()
    with debugging(tmp_path, "def down(n):\n    return down(n)\n\ndown(7)\n") as run:
        assert (source_at(run, run.end), run.value(run.end, "n")) == ("return down(n)", "7")
        assert "stopped the tracing" in run.result.gaps[0].reason


def outside(tmp_path, script, files=None, name="/tmp/run.py"):
    """The result of a script that is no part of the project."""
    command = f"mkdir -p $(dirname {name}) && cp script.txt {name} && PYTHONPATH=. {PYTHON} {name}"
    return recorded(tmp_path, {"script.txt": script} | (files or {}), command)


AS_THE_RUNNER = "/tmp/site-packages/pytest/run.py"
# A profiler is suspended along with the tracer, so it shows which frames ran without.
SEEN = """\
    import json, sys
    import shop

    seen = set()
    sys.setprofile(lambda frame, event, argument: seen.add(frame.f_code.co_name))
    {}
    json.loads("1")
    shop.doubled(1)
    sys.exit(seen >= {{"loads", "doubled"}} and 2 or seen >= {{"doubled"}} and 1)
"""


@pytest.mark.parametrize(
    ("name", "first", "status"),
    [
        (AS_THE_RUNNER, "", 1),
        ("/tmp/site-packages/other/run.py", "", 2),
        (AS_THE_RUNNER, "import greenlet", 2),
        (AS_THE_RUNNER, "import threading; (other := threading.Thread()).start(); other.join()", 2),
    ],
    ids=["the runner", "another library", "with greenlets", "with a thread"],
)
def test_only_the_runner_is_not_traced_and_only_while_that_is_safe(tmp_path, name, first, status):
    assert outside(tmp_path, SEEN.format(first), {"shop.py": SHOP}, name).error == f"exit status {status}"


def test_deep_recursion_in_the_runner_or_a_thread_does_not_use_the_c_stack(tmp_path):
    script = """\
        import sys, threading
        import shop

        def down(depth):
            return down(depth - 1) + 1 if depth else 0

        sys.setrecursionlimit(300_000)
        down(200_000)
        (other := threading.Thread(target=shop.deep, args=[200_000])).start()
        other.join()
    """
    assert outside(tmp_path, script, {"shop.py": SHOP}, AS_THE_RUNNER).outcome == "passed"


def test_a_tracer_that_passes_its_events_on_stays_and_objects_live_no_longer(tmp_path):
    program = """\
        import sys, weakref

        class Item:
            pass

        def drop(is_first):
            item = Item()
            gone = weakref.ref(item)
            if not is_first:
                sys.getrefcount(item)
            del item
            return gone() is None

        assert drop(True) and drop(False)
        ours = sys.gettrace()
        sys.settrace(theirs := lambda *given: ours(*given))
        drop(True)
        assert sys.gettrace() is theirs
    """
    assert recorded(tmp_path, program).outcome == "passed"
