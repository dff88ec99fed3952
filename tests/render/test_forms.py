"""The text forms of a report, and what untrusted text can do in each."""

import json

import pytest
from markdown_it import MarkdownIt

from investigator import investigate
from investigator.cli.output import Output
from investigator.render.markdown import to_markdown
from tests.support.cases import for_a_webhook
from tests.support.shop import Shop, during
from tests.support.slack import refusal

LABELS = ["What broke", "Since", "Affected", "How sure", "Do next"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return investigate(Shop([during("billing", 0.5, error="KeyError")]).write(tmp_path_factory.mktemp("plain")))


@pytest.fixture(scope="module")
def hostile(hostile_shop):
    return investigate(hostile_shop)


def test_the_first_five_lines_answer_the_five_questions(report, capsys):
    Output("text").report(report)
    lines = capsys.readouterr().out.splitlines()
    assert [line.partition(":")[0] for line in lines[:5]] == LABELS
    expected = [
        "billing has a fault in its code",
        "2026-03-01 12:10:",
        "gateway fails POST /buy",
        "98%",
        "roll it back",
    ]
    assert all(text in line for text, line in zip(expected, lines, strict=False))
    headings = ["From the cause to the alert", "Hypotheses", "Evidence", "Gaps"]
    assert [line for line in lines if line in headings] == headings


def test_markdown_opens_with_the_same_five_lines(report):
    lines = to_markdown(report).splitlines()
    assert [line.split("**")[1] for line in lines[:5]] == [f"{label}:" for label in LABELS]


def test_untrusted_text_stays_text_in_markdown(hostile):
    html = MarkdownIt("commonmark").render(to_markdown(hostile))
    assert "&lt;script&gt;" in html
    assert "<script>" not in html
    assert "<a " not in html


def test_untrusted_text_stays_text_on_a_terminal(hostile, capsys):
    Output("text").report(hostile)
    printed = capsys.readouterr().out
    assert "[bold red]" in printed
    assert not set(printed) & set("\x1b\x07\u202e")


def test_untrusted_text_pings_no_one_and_fits_slacks_limits(hostile):
    message = for_a_webhook(hostile, "id").model_dump()
    assert refusal(message) is None
    markup = json.dumps([message["text"], message["blocks"][1:]])
    assert "&lt;!channel&gt;" in markup
    assert "<" not in markup
    assert all(block["text"]["verbatim"] for block in message["blocks"] if block["type"] == "section")


@pytest.mark.parametrize(
    ("link", "shown"),
    [
        ("https://p.example/graph?a=1&b=2", True),
        ("javascript:alert(1)", False),
        ("https://p.example/" + "x" * 4000, False),
    ],
)
def test_a_bad_link_is_dropped_and_the_message_still_posts(report, link, shown):
    linked = report.model_copy(
        update={"evidence": [piece.model_copy(update={"link": link}) for piece in report.evidence]}
    )
    message = for_a_webhook(linked, "id").model_dump()
    assert refusal(message) is None
    assert ("|E1>" in json.dumps(message)) == shown
