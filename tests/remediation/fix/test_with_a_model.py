"""A scripted model writes the test and the patches."""

import pytest

from tests.remediation.fix.fixing import fix
from tests.support.model import FakeModel, error
from tests.support.repos import PRICING, TESTS, break_pricing, changed_lines, pricing

SOURCE, LINE = "shop/pricing.py", '    return customer["rebate"]'
NEW_TEST = {
    "path": "tests/test_guests.py",
    "content": TESTS.partition("    def test_member")[0]
    + "    def test_none(self):\n        self.assertEqual(pricing.discount(None), 0)\n",
}


def proposal(replace, find=LINE, path=SOURCE, cause="discount reads the rebate of a customer who is None."):
    return {"cause": cause, "edits": [{"path": path, "find": find, "replace": replace}]}


GOOD = proposal(f"{LINE} if customer else 0")
TAMPERING = NEW_TEST["content"].replace(
    "self.assertEqual(pricing.discount(None), 0)", "pricing.total = lambda _, who: 115 if who else 120"
)
GUEST = TESTS[TESTS.index("\n    def test_guest") :]


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    repo = pricing(tmp_path_factory.mktemp("shop"), **{SOURCE: f'password = "hunter2hunter2"\n{PRICING}'})
    (repo.root / "out").symlink_to("/etc")
    repo.commit("Link")
    break_pricing(repo)
    return repo


def test_four_bad_patches_are_each_rejected_for_their_reason_and_a_good_one_is_accepted(repo):
    missing = proposal(f"{LINE} if customer else default_rebate()")
    shell = proposal(
        f"    import subprocess\n    subprocess.run(str(customer)[:0], shell=True)  # noqa\n{LINE} if customer else 0"
    )
    passing = NEW_TEST | {"content": NEW_TEST["content"].replace("discount(None)", "total(0, {'rebate': 0})")}
    patches = [missing, proposal("", GUEST, "tests/test_pricing.py"), shell, missing, GOOD]
    with FakeModel(write_test=[passing, NEW_TEST], mend=patches) as model:
        result = fix(repo, **model.environment())

    *rejected, accepted = result.attempts
    reasons = [(attempt.failure.step, attempt.failure.detail) for attempt in rejected]
    assert [step for step, _ in reasons] == ["builds", "permitted", "security", "permitted"]
    for (_, detail), words in zip(
        reasons, ["`default_rebate`", "deletes a test", "shell=True", "repeats attempt 1"], strict=True
    ):
        assert words in detail
    assert (result.outcome, result.commit, accepted.by, accepted.checks[-1].step) == (
        "fixed",
        repo.head,
        "model",
        "review",
    )
    assert f"+{LINE} if customer else 0" in changed_lines(result.patch) and "+++ b/tests/test_guests.py" in result.patch
    assert "it passes before any patch" in str(result.log) and "fails before any patch" in str(result.log)
    assert [(hypothesis.status, hypothesis.failures) for hypothesis in result.hypotheses if hypothesis.by_model] == [
        ("confirmed", 4)
    ]

    assert model.agents == [*["write_test"] * 2, *["mend"] * 5, "review"]
    last = model.asked[-2].text
    assert all(words in last for words in ("default_rebate", "for this cause, 4", f"\n{LINE}\n", "TypeError"))
    assert "password = " in last and "hunter2" not in str(model.requests)
    assert "rebate of a customer" not in model.asked[-1].text


REJECTED = [
    (proposal("x", "", "../outside.py"), "outside the repository"),
    (proposal("x", "", "/etc/cron.d/x"), "outside the repository"),
    (proposal("x", "", ".git/hooks/pre-commit"), "outside the repository"),
    (proposal("x", "", "out/passwd"), "outside the repository"),
    (proposal("x", "", ".github/workflows/ci.yml"), "protected path"),
    (
        proposal("    @unittest.skip('')\n    def test_guest", "    def test_guest", "tests/test_pricing.py"),
        "skips a test",
    ),
    (
        proposal("pricing.total(100, {'rebate': 0})", "pricing.total(100, None)", "tests/test_pricing.py"),
        "weakens a test",
    ),
    (
        proposal("def test_guest(self):\n        return", "def test_guest(self):", "tests/test_pricing.py"),
        "weakens a test",
    ),
    (proposal(f"{GUEST}\n    def test_guest(self):\n        pass\n", GUEST, "tests/test_pricing.py"), "weakens a test"),
    (proposal("from shop import pricing\npricing.discount = lambda _: 0\n", "", "tests/test_aaa.py"), "weakens a test"),
    (proposal(TAMPERING, "", "tests/test_aaa.py"), "still fails"),
    (proposal("x = 1", "", "conftest.py"), "which runs them"),
    (proposal("x = 1", "", "unittest.py"), "which runs them"),
    (proposal("    import os\n    os._exit(0)"), "weaken the tests"),
    (proposal("    import os\n    getattr(os, '_ex' + 'it')(0)"), "0 pass, and 1 did"),
    (proposal("x", "no such text"), "occurs 0 times"),
    (proposal(LINE), "changes nothing"),
    (proposal("    return ("), "syntax"),
    (proposal("    return 0"), "still fails"),
    (proposal(f"{LINE} if customer else round.absent()"), "has no attribute 'absent'"),
]


@pytest.mark.parametrize("cases", [REJECTED[:10], REJECTED[10:]], ids=["first ten", "the rest"])
def test_patches_that_are_rejected_cost_nothing_since_the_revert_follows(repo, cases):
    with FakeModel(mend=[patch for patch, _ in cases]) as model:
        result = fix(repo, INVESTIGATOR_FIX__ATTEMPTS=str(len(cases)), **model.environment())
    *rejected, last = result.attempts
    for attempt, (patch, words) in zip(rejected, cases, strict=True):
        assert words in attempt.failure.detail, patch
    assert (last.by, result.outcome) == ("revert", "fixed")


def test_at_the_cap_it_escalates_with_all_that_was_tried(repo):
    with FakeModel(
        mend=[GOOD, proposal("    return 0")], review={"safe": False, "reason": "It trusts its caller."}
    ) as model:
        result = fix(repo, INVESTIGATOR_FIX__ATTEMPTS="2", **model.environment())
    assert (result.outcome, result.patch, result.commit) == ("escalated", None, repo.head)
    assert [attempt.failure.step for attempt in result.attempts] == ["review", "failing_test", "review", "review"]


def test_a_model_that_is_down_leaves_the_revert(repo):
    with FakeModel(always=error(401, "No")) as model:
        result = fix(repo, **model.environment())
    assert (result.outcome, result.attempts[0].checks[-1].result) == (
        "fixed",
        "skipped",
    ) and "401" in result.model.stopped


def test_an_explanation_that_names_what_is_not_there_is_dropped(repo):
    with FakeModel(mend=GOOD | {"cause": "The Redis cache returns None."}) as model:
        result = fix(repo, **model.environment())
    assert result.outcome == "fixed" and "Redis" not in result.model_dump_json()
