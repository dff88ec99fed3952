"""`investigator fix`."""

import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from connectors.core.config.documents import parse_json
from connectors.core.errors import InputError, SourceError
from connectors.core.text import read_text
from connectors.git.repository import GitError, Repository
from connectors.git.settings import Commands, RepositorySettings
from connectors.github.events import WorkflowRun, WorkflowRunEvent
from investigator.analysis.source.repositories import Project, projects_in
from investigator.cli.commands.common import REFUSED
from investigator.cli.model import command_model
from investigator.cli.output import Output, print_error, print_warning
from investigator.domain import wording
from investigator.domain.fix import Fix
from investigator.domain.settings import Settings
from investigator.domain.source_context import SourceContext
from investigator.domain.user_input import storable, validated
from investigator.remediation.fix import failed_run
from investigator.remediation.fix.configured import carry_out, order_for
from investigator.remediation.fix.delivery import github_of, open_pull_request
from investigator.remediation.fix.refusals import refusal_of
from investigator.remediation.fix.request import FixRequest
from investigator.render.fix import to_text


@dataclass(frozen=True)
class FixOptions:
    repo: Path | None
    test: str | None
    good: str | None
    incident: str | None
    event: Path | None
    commands: Mapping[str, str]


def run_fix(asked: FixOptions, wants_pr: bool, as_json: bool, settings: Settings) -> int:
    """The exit status. Raises InputError."""
    run = _run_in(asked.event) if asked.event else None
    project, code = _of_the_incident(asked.incident, asked.repo, settings) if asked.incident else (None, None)
    project = project or _project_at(asked.repo or Path(), settings, run)
    order = _order(asked, project, code)
    github = github_of(project) if wants_pr or run else None  # Before the work, which may take long.
    if run and not order.repository.resolve(run.head_sha):
        raise InputError(f"the clone lacks {run.head_sha[:10]}, which that run tested; fetch it")
    with ExitStack() as stack:
        on_step = stack.enter_context(Output("json" if as_json else "text").progress(project.name))
        model = stack.enter_context(command_model(settings, "patch")) if settings.model else None

        def mend(order: FixRequest) -> Fix:
            return carry_out(order, settings, model, on_step)

        fix = failed_run.examine(github, run, order, mend, settings.masker) if github and run else mend(order)
    status = REFUSED if fix.elsewhere else 0
    try:
        if github and wants_pr and fix.patch:
            origin = run.html_url if run else settings.links.page(asked.incident or "")
            fix = fix.model_copy(update={"pull_request": open_pull_request(github, order.repository, fix, origin)})
        if github and run:
            failed_run.tell(github, run, fix)
    except SourceError as error:  # The patch is still printed.
        print_error(settings.masker.text(str(error)))
        status = REFUSED
    _print(fix, as_json)
    return status


def _print(fix: Fix, as_json: bool) -> None:
    patch = wording.printable(fix.patch or "") if sys.stdout.isatty() else fix.patch
    text = f"{fix.model_dump_json(ensure_ascii=True)}\n" if as_json else to_text(fix) + (f"\n{patch}" if patch else "")
    sys.stdout.buffer.write(text.encode(errors="replace"))
    if as_json and fix.elsewhere:
        print_warning(f"{fix.reason} Run this where there is a sandbox: {fix.elsewhere}")


def _order(asked: FixOptions, project: Project, code: SourceContext | None) -> FixRequest:
    repository = project.open()
    project.refresh(repository)
    order = order_for(project, repository, code)
    commands = validated(Commands, order.commands.model_dump() | dict(asked.commands))
    failing = order.failing or commands.test
    if asked.test is not None:
        failing = validated(Commands, {"test": asked.test}).test
        if code and commands.reproduce:
            failing, commands = commands.reproduce, commands.model_copy(update={"test": failing})
    if failing is None and code is None:
        raise InputError("name the command that fails, as in --test 'pytest -q'")
    folder = (asked.repo or Path()).resolve() if project.own.path and (asked.repo or not code) else repository.root
    start = "" if folder == repository.root else str(folder.relative_to(repository.root))
    if start and not any(each.startswith(f"{start}/") for each in repository.files(order.base)):
        raise InputError.at(folder, None, f"is inside the repository {repository.root}, which has no files there")
    with suppress(GitError):
        status = repository.text("status", "--porcelain", "--no-renames", "--ignore-submodules", "-z").split("\0")
        if loose := [each[3:] for each in status if each]:
            print_warning(f"what is not committed is left out: {storable(wording.listed(loose))}")
    return replace(order, commands=commands, failing=failing, start=start, good=_good(asked.good, order) or order.good)


def _good(reference: str | None, order: FixRequest) -> str | None:
    if reference is None:
        return None
    if (good := order.repository.resolve(reference)) is None:
        raise InputError(f"--good: there is no commit {wording.one_line(reference)}")
    if not order.repository.is_ancestor(good, order.base):
        raise InputError(f"--good: {wording.one_line(reference)} is not in the history of {order.base[:10]}")
    return good


def _project_at(
    folder: Path, settings: Settings, run: WorkflowRun | None = None, like: Project | None = None
) -> Project:
    """With the commands that the settings have for it. Its base is what is checked out."""
    root = Repository.containing(folder).root
    listed = (each for each in projects_in(settings) if each.own.path and each.own.path.resolve() == root)
    like = like or next(listed, None)
    own = (
        like.own.model_copy(update={"path": root, "url": None, "branch": None})
        if like
        else RepositorySettings(path=root)
    )
    github = run.repository.full_name if run else like and like.on_github
    return Project(like.name if like else root.name, own.model_copy(update={"github": github}), settings)


def _of_the_incident(incident_id: str, repo: Path | None, settings: Settings) -> tuple[Project, SourceContext]:
    from investigator.analysis.gather.recording import Recording
    from investigator.cli.cases import stored
    from investigator.engine.api import replay
    from investigator.infra.db import incidents

    with stored(settings) as connection:
        survivor = incidents.survivor_of(connection, incident_id) if incident_id.isprintable() else ""
        report, packed = incidents.get_report(connection, survivor), incidents.get_recording(connection, survivor)
    if report is None:
        raise InputError(f"there is no report of an incident {wording.one_line(incident_id)}")
    code, projects = report.code, {each.name: each for each in projects_in(settings)}
    if code is None and repo and packed and report.lead:  # The service knew of no repository.
        own = RepositorySettings(path=repo, services={report.lead.service: ""})
        recording = Recording.of_packed(packed, settings.masker).without_code()
        code = replay(survivor, recording, settings.model_copy(update={"repositories": {repo.name: own}})).code
    if code is None:
        raise InputError(
            "its report names no code: it needs a fault in the code or a deploy, and --repo or `repositories`"
        )
    if repo is None and code.repository in projects:
        return projects[code.repository], code
    return _project_at(repo or Path(), settings, like=projects.get(code.repository)), code


def _run_in(file: Path) -> WorkflowRun:
    event = parse_json(read_text(file), file)
    if not isinstance(event, dict) or "workflow_run" not in event:
        raise InputError.at(file, None, "expected a workflow_run event")
    run = validated(WorkflowRunEvent, event).workflow_run
    if refusal := refusal_of(run):
        raise InputError(f"nothing was done: {refusal}")
    return run
