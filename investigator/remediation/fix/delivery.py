"""A patch as a draft pull request."""

import hashlib
import tempfile
from pathlib import Path

from connectors.core.errors import InputError
from connectors.git.repository import Repository
from connectors.git.scratch import ScratchRepository
from connectors.github.api import GitHub
from connectors.github.pulls import ChangedFile, PullRequest, default_branch, open_draft
from investigator.analysis.source.repositories import Project
from investigator.domain import wording
from investigator.domain.fix import Fix
from investigator.remediation.fix.refusals import BRANCHES
from investigator.render.fix import to_markdown
from investigator.render.markdown import link_to


def github_of(project: Project) -> GitHub:
    """Raises InputError."""
    if (settings := project.settings.github) is None:
        raise InputError("GitHub needs a token; set INVESTIGATOR_GITHUB__TOKEN")
    if (name := project.on_github) is None:
        raise InputError(f"the repository's origin is not on {settings.host}; set repositories.NAME.github")
    return GitHub(settings, name)


def open_pull_request(github: GitHub, repository: Repository, fix: Fix, origin: str | None = None) -> str:
    """Its address. `origin` is the page of the incident or the run. Raises SourceError or GitError."""
    assert fix.patch is not None
    with tempfile.TemporaryDirectory(prefix="investigator-fix-") as folder:
        scratch = ScratchRepository.beside(repository, Path(folder, "git"))
        changed = scratch.differences(fix.base, scratch.patched(fix.base, fix.patch), renames=False)
        files = {
            change.path: ChangedFile(entry.mode, scratch.read(entry) if change.new else None)
            for change in changed
            if (entry := change.new or change.old)
        }
    what = f'Fix the regression from {fix.commit[:10]} ("{fix.subject}")' if fix.commit else "Fix a failure"
    title = wording.one_line(("" if fix.validated else "[Unvalidated] ") + what.replace("#", "").replace("@", ""), 200)
    source = f", for {link_to('this failure', origin)}" if origin else ""
    body = f"{to_markdown(fix, with_patch=False)}\nFrom Incident Investigator{source}. A person reviews and merges it."
    into = fix.branch or default_branch(github)
    return open_draft(github, PullRequest(_branch(fix, into), into, fix.base, title, body, files))


def _branch(fix: Fix, into: str) -> str:
    """One for each fault, so that neither a later push nor a model's other wording opens a second."""
    changed = (line for line in (fix.patch or "").splitlines() if line.startswith(("+", "-")))
    fault = [fix.commit] if fix.commit else list(changed)
    return BRANCHES + hashlib.sha256("\n".join([into, *fault]).encode()).hexdigest()[:12]
