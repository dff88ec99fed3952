"""What varies between runs is pinned, or else a value is refused."""

import pytest
from msgspec.structs import force_setattr

from investigator.debugging.debugger import Refused
from tests.support.recorded_runs import debugging, recorded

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
