import yaml

from tests.infra.observability.boards import FOLDER, RULES, promtool

CASES = FOLDER / "rules.test.yaml"


def test_the_rules_pass_their_cases():
    result = promtool("test", "rules", CASES)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_rule_has_a_case_where_it_fires_and_one_where_it_never_does():
    cases = [case["alert_rule_test"] for case in yaml.safe_load(CASES.read_text())["tests"]]
    outcomes = {(checks[0]["alertname"], any(check["exp_alerts"] for check in checks)) for checks in cases}
    assert outcomes == {(name, fires) for name in RULES for fires in (True, False)}


def test_each_rule_has_a_severity_and_advice_and_is_in_the_manual():
    manual = (FOLDER.parent / "docs/how-to/monitoring.md").read_text()
    for name, rule in RULES.items():
        assert rule["annotations"]["summary"] and rule["annotations"]["description"], name
        assert f"| `{name}` | {rule['labels']['severity']} |" in manual
