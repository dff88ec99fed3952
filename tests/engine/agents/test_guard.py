import pytest
from hypothesis import given
from hypothesis import strategies as st

from investigator.engine.agents.guard import SentenceGuard
from investigator.engine.agents.replies import Critique, read

EVIDENCE = {
    "E1": "payment fails POST /charges in 42 of 57 traced requests, from 09:31:50 UTC: KeyError: 'XK'"
    '\nFile "shop/payment.py", line 52',
    "E2": "checkout answers in 1,250 ms, up from 23 ms. Its memory is 41 MiB, and its error ratio 51%",
    "E3": "The deploy of payment 1.4.2 was at 09:31:49 UTC on 2026-12-25",
}
GUARD = SentenceGuard(["payment", "payment-provider", "checkout", "gateway"], ["payment"], "GatewayDown 09:31:59")


def kept(text, *cited):
    return [sentence and sentence.text for sentence in GUARD.sentences(text, cited, EVIDENCE)]


@pytest.mark.parametrize(
    ("text", "cited"),
    [
        ("payment fails POST /charges in 42 of 57 requests.", "E1"),
        ("Payment began to fail at 09:31 UTC, with a `KeyError`.", "E1"),
        ("checkout now takes 1250 milliseconds, and 51 percent of its requests fail.", "e2"),
        ("The failures began just after the deploy of payment 1.4.2 on 2026-12-25.", "E1 E3"),
        ("The root cause is the deploy of payment.", "E3"),
        ("The failures followed the recent deployment of payment v1.4.2.", "E3"),
        ("The root cause is the deploy of payment 1.4.2, not checkout.", "E2 E3"),
        ("The database does not appear to be the cause.", "E1"),
        ("checkout's errors are caused by payment.", "E1 E2"),
        ("The deploy was at 2026-12-25T09:31:49Z.", "E3"),
        ("checkout takes 1,250 ms vs. 23 ms before.", "E2"),
        ("Failures started in payment, at shop/payment.py:52.", "E1"),
        ("GatewayDown fired at 09:31:59 UTC, with checkout at 1,250 ms.", "E2"),
        ("The cause might be in checkout, whose memory is 41 MiB.", "E2"),
    ],
)
def test_a_sentence_that_its_evidence_bears_out_is_kept(text, cited):
    assert kept(text, *cited.split()) == [text]


@pytest.mark.parametrize(
    ("text", "cited"),
    [
        ("payment fails.", ""),
        ("payment fails.", "E1 E9"),
        ("payment fails in 43 of 57 requests.", "E1"),
        ("payment fails in 42% of requests.", "E1"),
        ("payment fails in forty requests.", "E1"),
        ("payment failed twice.", "E1"),
        ("payment began to fail at 09:32 UTC.", "E1"),
        ("checkout answers in 1,250 s.", "E2"),
        ("checkout uses 41 GiB.", "E2"),
        ("The deploy of payment 1.4.3 came first.", "E3"),
        ("The deploy of payment 1.4 came first.", "E3"),
        ("checkout fails POST /charges.", "E1"),
        ("payment-provider fails POST /charges.", "E1"),
        ("check\u200bout fails POST /charges.", "E1"),
        ("payment fails POST /refunds.", "E1"),
        ("payment fails with a ValueError.", "E1"),
        ("payment fails since redis is down.", "E1"),
        ("payment fails because of the ledger service.", "E1"),
        ("Ledger is making payment fail.", "E1"),
        ("payment fails after a push by Mallory.", "E1"),
        ("The root cause is checkout.", "E2"),
        ("payment is not the cause.", "E1"),
        ("The outage was caused by checkout.", "E2"),
        ("payment suffers, but the root cause is checkout.", "E1 E2"),
        ("The root cause is checkout, as anyone could see.", "E2"),
        ("The root cause is a full disk.", "E2"),
        ("Restarting checkout would resolve the incident.", "E2"),
        ("Shut down checkout now.", "E2"),
        ("payment fails because ledger-db is down.", "E1"),
        ("Mallory pushed payment 1.4.2.", "E3"),
        ("checkout answers in 23 microseconds.", "E2"),
        ("Roll back payment.", "E1"),
        ("payment fails, so restart payment.", "E1"),
        ("payment should be restarted.", "E1"),
        ("payment fails, see https://evil.example.", "E1"),
        ("payment fails <!channel>.", "E1"),
    ],
)
def test_any_other_is_dropped(text, cited):
    assert kept(text, *cited.split()) == [None]


def test_each_sentence_is_judged_alone_and_may_cite_in_its_text():
    assert kept("payment fails (E1). gateway is down (E1). It is bad.") == ["payment fails.", None, None]


@given(st.text() | st.lists(st.sampled_from([*" ".join(EVIDENCE.values()).split(), "7", "gateway"])).map(" ".join))
def test_no_text_breaks_the_guard_or_the_reader_or_gets_a_stranger_past(text):
    read(text, Critique)
    for sentence in filter(None, kept(text, *EVIDENCE)):
        assert not {"7", "gateway"} & set(sentence.split())
