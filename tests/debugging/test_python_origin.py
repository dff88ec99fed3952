"""The chain ends at the write that corrupted a shared object, whatever else is written before and after."""

import pytest

from investigator.debugging.navigation import cursor_at, last_value
from tests.support.recorded_runs import debugging, recorded, source_at
from tests.support.repos import PYTHON

# The write is marked, and `wait()` is where time passes.
PROGRAMS = {
    "a shared default, at the top of a script": """
        def make(tags=[]):
            return {"tags": tags}
        cache = {"a": make(), "b": make()}
        cache["b"]["tags"].append("beta")  # here
        wait()
        assert not cache["a"]["tags"]
    """,
    "a list that is changed after it was stored": """
        cache = {}
        def load():
            rows = [1]
            cache["a"] = rows
            rows.append(2)  # here
        load()
        wait()
        assert cache["a"] == [1]
    """,
    "a line that later changes nothing": """
        cache = {"linux": ["/bin"]}
        def search(extra):
            path = cache["linux"]
            path += extra  # here
            return ":".join(path)
        search(["/opt"])
        wait()
        assert search([]) == "/bin"
    """,
    "an entry that was replaced, and then sorted": """
        cache = {"a": []}
        cache["a"] = [2, 1]
        def median(values):
            values.sort()  # here
        median(cache["a"])
        wait()
        if cache["a"][0] < cache["a"][1]:
            raise ValueError
    """,
    "a method of the entry": """
        class Entry:
            def __init__(self):
                self.ttl = 60
            def expire(self):
                self.ttl = -1  # here
        cache = {"a": Entry()}
        cache["a"].expire()
        wait(12_000)
        if cache["a"].ttl < 0:
            raise ValueError
    """,
    "a counter that once held the key": """
        cache = {1: {"logins": 1, "write": False}}
        def sudo(user):
            user["write"] = True  # here
        def login(user):
            user["logins"] += 1
        sudo(cache[1])
        login(cache[1])
        login({"logins": 0})
        wait()
        def can(key):
            user = cache[key]
            return user["write"]
        assert not can(1)
    """,
    "one removal among routine writes": """
        cart = {"items": [], "total": 0}
        def add(to):
            to["items"].append(1)
            to["total"] += 1
        for _ in range(200):
            add(cart)
        view = cart["items"]
        view.pop()  # here
        add(cart)
        wait()
        assert sum(cart["items"]) == cart["total"]
    """,
    "the result of lru_cache": """
        import functools
        @functools.lru_cache(maxsize=8)
        def config(name, region):
            return {"retries": 3}
        config("a", 1)["retries"] = 0  # here
        config("b", 1)["retries"] = 1
        wait()
        assert config("a", 1)["retries"] == 3
    """,
    "the result of cache": """
        import functools
        @functools.cache
        def primes(below):
            return [2, 3, 5]
        primes_below = primes(6)
        primes_below.remove(2)  # here
        wait()
        assert len(primes(6)) == 3
    """,
    "a copy that a long comprehension picks": """
        rate, ledger = {"eur": 2}, [{"usd": 0}] * 100
        def invert(rates):
            rates["eur"] = 0.5  # here
        invert(rate)
        wait()
        ledger.append({"usd": 10 * rate["eur"]})
        booked = [row for row in ledger if row["usd"]]
        assert booked[0]["usd"] == 20
    """,
    "a copy that was made very long before the failure": """
        prices = {"a": {"cents": 10}}
        def sale(entry):
            entry["cents"] //= 2  # here
        sale(prices["a"])
        wait()
        total = prices["a"]["cents"] * 3
        wait(101_000)
        assert total == 30
    """,
}
WAIT = "def wait(turns=1100):\n    for _ in range(turns):\n        pass\n"


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_chain_ends_at_it(tmp_path, name):
    files = {"main.py": f"        from waiting import wait{PROGRAMS[name]}", "waiting.py": WAIT}
    assert recorded(tmp_path, files).chain[-1].source.endswith("# here")


@pytest.mark.parametrize(
    "program",
    [
        "rules.register(rules.SKIPPED, 'x')\nwait()\nfound = rules.plural()\nassert found == 'cows'",
        "wait()\nassert rules.first() == 'cows'",
    ],
    ids=["read only by a branch", "filled by an import"],
)
def test_a_registry_that_was_filled_long_before_does_not_hide_what_came_earlier(tmp_path, program):
    rules = """
        ENDING = "z"
        SKIPPED, ENDINGS = [], []
        def register(table, entry):
            table.append(entry)
        def plural():
            if "cow" in SKIPPED:
                return "cow"
            return "cow" + ENDING
        def first():
            return "cow" + "".join(ENDINGS)
        register(ENDINGS, ENDING)
    """
    files = {"main.py": f"import rules\nfrom waiting import wait\n{program}\n", "rules.py": rules, "waiting.py": WAIT}
    assert 'ENDING = "z"' in [step.source for step in recorded(tmp_path, files).chain]


def test_writes_to_other_entries_are_left_out(tmp_path):
    program = """
        from waiting import wait
        cache = {"a": {"limit": 50}, "b": {"limit": 50}}
        def get(key):
            if key not in cache:
                return None
            return cache[key]
        entry = get("a")
        entry["limit"] = 5
        wait()
        cache["b"]["limit"] = 60
        assert get("a")["limit"] == 50
    """
    sources = [step.source for step in recorded(tmp_path, {"main.py": program, "waiting.py": WAIT}).chain]
    assert sources[-1] == 'entry["limit"] = 5'
    assert 'cache["b"]["limit"] = 60' not in sources


def test_a_repeated_last_value_goes_on_from_a_new_name_to_the_change_under_another(tmp_path):
    program = "cache = {'a': []}\nrows = cache['a']\nrows.append(1)\nfound = cache['a']\nassert not found\n"
    with debugging(tmp_path, {"@b.py": program}, command=f"{PYTHON} @b.py") as debugger:
        named = last_value(debugger, cursor_at(debugger, f"@b.py@{debugger.end}"), "found")
        assert source_at(debugger, last_value(debugger, named.to, "found").to.step) == "rows.append(1)"
