"""Inputs that are nearly right, which get further into a parser than noise does."""

from copy import deepcopy

from hypothesis import strategies as st

AWKWARD = [
    *("", " ", "\n", "\r", "\t", "\0", "\x1b", "\x85", "\xa0", "\ufeff", "\u2028", "İ", "٣", "²", "🔥"),
    *"\"'\\{}[](),;:=#&*!|>%@/.-+?$",
    *("null", "true", "NaN", "inf", "0", "-1", "1e999", "9" * 20, "9" * 400, "\\ud800", "\\u0000", "http://["),
    *("0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-14:00", "2026-02-30T12:00:00Z"),
]


def texts(*pieces, most=8):
    return st.lists(st.sampled_from(pieces or AWKWARD) | st.sampled_from(AWKWARD), max_size=most).map("".join)


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from([*AWKWARD, "\ud800", 2**64]) | texts(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "\ud800", ""]), inner),
    max_leaves=3,
)


def _places(value, path=()):
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, part in parts:
        yield (*path, key)
        yield from _places(part, (*path, key))


@st.composite
def altered(draw, *samples):
    """A JSON value with a part or two replaced, added to or left out."""
    value = deepcopy(draw(st.sampled_from(samples)))
    for _ in range(draw(st.integers(1, 2))):
        *path, key = draw(st.sampled_from(list(_places(value))))
        holder = value
        for step in path:
            holder = holder[step]
        how = draw(st.sampled_from(["replace", "replace", "extend", "drop"]))
        if how == "drop" and len(holder) > 1:
            del holder[key]
        elif how == "extend" and isinstance(holder[key], str):
            holder[key] += draw(texts(most=2))
        else:
            holder[key] = draw(anything)
    return value


@st.composite
def edited(draw, samples, pieces=()):
    """Text or bytes with a few stretches replaced."""
    text = draw(st.sampled_from(samples))
    inserts = st.binary(max_size=2) if isinstance(text, bytes) else texts(*pieces, most=2)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.sampled_from(range(len(text) + 1)))
        insert = draw(inserts)
        text = text[:start] + insert + text[start + draw(st.sampled_from([len(insert), len(insert), 0, 0, 1, 9])) :]
    return text
