"""The tracer's C parts change its speed, and nothing that it records."""

import shutil
import sys

import pytest

from connectors.tracer import runs
from tests.support.recorded_runs import debugging, source_at
from tests.support.repos import PYTHON

SHOP = '''\
    import asyncio
    from contextlib import contextmanager


    class Shelf:
        def __init__(self):
            self.prices = {}

        def __getitem__(self, name):
            return self.prices.setdefault(name, 1)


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
    assert len(list(runs._AGENT.glob("*.so"))) == 2, "scripts/setup found no C compiler, or not Python's headers"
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
        assert [len(run.runs("shop.py", line)) for line in (7, 10)] == [200, 200]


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
