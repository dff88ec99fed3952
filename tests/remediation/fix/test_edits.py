from hypothesis import given
from hypothesis import strategies as st

from investigator.remediation.fix.edits import EditRebaser, applied, edits_between

LINES = st.lists(
    st.sampled_from([b"a = 1\n", b"a = 2\n", b"\n", b"    return a\n", b"    return b + 1\n", b"def f(a):\n"]),
    max_size=12,
)


@given(LINES, LINES)
def test_all_the_edits_together_make_the_other_text(old, new):
    assert applied(old, edits_between(old, new)) == b"".join(new)


@given(LINES, LINES)
def test_later_work_around_a_text_is_kept(before, then):
    def framed(lines):
        return [b"# Above.\n", b"# Still above.\n", *lines, b"# Below.\n"]

    marked, wanted = ([b"begin\n", *text, b"end\n"] for text in (then, before))
    rebaser = EditRebaser(marked, framed(marked))
    carried = [rebaser.carry(edit) for edit in edits_between(marked, wanted)]
    assert applied(framed(marked), carried) == b"".join(framed(wanted))


def test_a_later_change_to_the_same_line_is_kept_and_one_to_the_same_words_wins():
    then = [b"total = price - tax(1)\n"]
    (undo,) = edits_between(then, [b"total = price + tax(1)\n"])
    later = [b"total = price - tax(2)\n"]
    assert applied(later, [EditRebaser(then, later).carry(undo)]) == b"total = price + tax(2)\n"
    assert EditRebaser(then, [b"total = price * tax(1)\n"]).carry(undo) is None


def test_a_word_in_a_text_is_not_taken_for_a_renamed_name():
    then = [b"label = 'banned'\n", b"x = 1\n", b"def f(old):\n"]
    (undo,) = edits_between(then, [*then, b"    return old['banned'], 'old'\n"])
    later = [b"label = 'gone'\n", b"x = 1\n", b"def f(new):\n"]
    assert EditRebaser(then, later).carry(undo).lines == (b"    return new['banned'], 'old'\n",)
