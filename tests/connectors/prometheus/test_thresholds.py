import pytest

from connectors.prometheus.thresholds import thresholds_in


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ('rate(x{a=">"}[5m]) >= 1e-3  # Was > 2.', [('rate(x{a=">"}[5m])', ">=", 0.001, False)]),
        ("0.5 < x", [("x", ">", 0.5, False)]),
        ("((x) <= -2^2)", [("(x)", "<=", -4, False)]),
        ("x > (14.4 * (1 - 0.75))", [("x", ">", 3.6, False)]),
        ("x > bool 5", [("x", ">", 5, True)]),
        ("(x > bool 5) == 1", [("x", ">", 5, False)]),
        ("(x > 0) < 5", [("(x > 0)", "<", 5, False)]),
        ("x > 1 and on (job) y < 2 unless z > 3", [("x", ">", 1, False), ("y", "<", 2, False)]),
        ("(x > 1 and hour() > 8) or y > 2", [("x", ">", 1, False), ("y", ">", 2, False)]),
        *((rule, []) for rule in ("x == 0", "x > y * 2", "x > boolean", "absent(x)", "(x > bool 5) == 0", "")),
        *((rule, []) for rule in ("x > 1 / 0", "x > 9^9^9", "x > 1Ki", "x > Inf", "x > ()", "x >", "x > " + "(" * 999)),
    ],
)
def test_thresholds_are_read(rule, expected):
    assert [(one.measured, one.operator, one.value, one.is_bool) for one in thresholds_in(rule)] == expected
