import pytest

from investigator.remediation.fix import failures


@pytest.mark.parametrize(
    ("line", "is_the_environment"),
    [
        ("curl: (7) Failed to connect to db port 5432: Connection refused", True),
        ("Error: connect ECONNREFUSED 127.0.0.1:6379", True),
        ("test_db.py::test_connection_reset PASSED", False),
        ("    except ConnectionRefusedError:", False),
        ("error TS2339: Property 'connectionReset' does not exist", False),
    ],
)
def test_code_that_only_mentions_a_connection_is_no_failure_of_the_environment(line, is_the_environment):
    assert bool(failures.TestOutput.of_text(line).environment_error) == is_the_environment
