"""A last write is the right one, or says that it is in doubt."""

from connectors.tracer.runs import Question, Tracer
from tests.support.recorded_runs import debugging, source_at


def test_a_write_that_was_not_seen_puts_the_answer_in_doubt(tmp_path):
    with debugging(tmp_path, "x = 1\nglobals()['x'] = 3\nassert not x\n") as run:
        assert "has changed since" in run.last_write(run.end, "x").doubt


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
