"""`investigator fix`, in this process."""

from typer.testing import CliRunner

from investigator.cli.main import app
from investigator.domain.fix import Fix
from tests.support.repos import QUICKLY, UNITTEST


def run(*arguments, **environment):
    return CliRunner().invoke(app, ["fix", *map(str, arguments)], env=QUICKLY | environment, catch_exceptions=False)


def fix(repo, *arguments, test=UNITTEST, **environment):
    """Its result, after checking that the repository is as it was, and that any patch applies."""
    before = repo.snapshot()
    ran = run("--repo", repo.root, "--test", test, "--json", *arguments, **environment)
    assert ran.exit_code == 0, ran.stderr
    assert repo.snapshot() == before
    result = Fix.model_validate_json(ran.stdout)
    if result.patch:
        repo.git("apply", "--check", "--cached", given=result.patch.encode())
    return result
