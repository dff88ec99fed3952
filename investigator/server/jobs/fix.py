"""One turn of a repair: finding the patch, or opening its pull request. This runs in a worker process."""

from contextlib import closing

from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from connectors.core.errors import InputError, SourceError
from connectors.git.repository import GitError
from investigator.analysis.source.repositories import Project, projects_in
from investigator.domain.fix import Fix, FixJob
from investigator.engine.agents.live import LiveModel
from investigator.infra.db import fixes
from investigator.infra.db.database import Database
from investigator.infra.observability.traces import InvestigationTrace
from investigator.remediation.fix import failed_run
from investigator.remediation.fix.configured import carry_out, order_for
from investigator.remediation.fix.delivery import github_of, open_pull_request
from investigator.remediation.fix.request import FixRequest
from investigator.server.jobs.models import FixTurnJob
from investigator.server.queues.fixes import end_turn

_patiently = Retrying(
    retry=retry_if_exception(lambda error: isinstance(error, GitError) or getattr(error, "retry", False)),
    stop=stop_after_attempt(4),
    wait=wait_exponential(multiplier=2, exp_base=3),
    reraise=True,
)


def take_turn(job: FixTurnJob, trace: InvestigationTrace) -> None:
    """Safe to repeat after a crash: all that it does on GitHub is done once. Raises InputError."""
    settings = job.settings
    with closing(Database(settings.database)) as database:
        with database.reading() as connection:
            repair = fixes.get_repair(connection, job.incident_id)
        if repair is None or repair.turn != job.number:
            return
        if (project := next((each for each in projects_in(settings) if each.name == repair.repository), None)) is None:
            raise InputError(f"the settings no longer have the repository {repair.repository}")
        if repair.fix is None:
            account, own = repair.incident_id or repair.id, settings.model
            model = LiveModel(own, settings.masker, database, account, "patch", trace) if own else None
            fix = _find(repair, project, model)
        else:
            fix = repair.fix
        fix, error = _deliver(repair, project, fix)
        end_turn(database, settings, repair, fix, error)


def _find(repair: FixJob, project: Project, model: LiveModel | None) -> Fix:
    settings, repository, run = project.settings, project.open(), repair.task.run
    _patiently(project.refresh, repository)
    order = order_for(project, repository, repair.task.code)

    def mend(order: FixRequest) -> Fix:
        if not repository.resolve(order.base):
            raise InputError(
                f"the repository lacks {order.base[:10]}; give its url in the settings, so that it is fetched"
            )
        return carry_out(order, settings, model, lambda _: None)

    return failed_run.examine(github_of(project), run, order, mend, settings.masker) if run else mend(order)


def _deliver(repair: FixJob, project: Project, fix: Fix) -> tuple[Fix, str | None]:
    settings, run = project.settings, repair.task.run
    unasked = run and fix.validated and settings.github and settings.github.open_without_approval
    try:
        if repair.state == "opening" or unasked:
            _patiently(project.refresh, repository := project.open())
            origin = run.html_url if run else settings.links.page(repair.incident_id or "")
            fix = fix.model_copy(
                update={"pull_request": _patiently(open_pull_request, github_of(project), repository, fix, origin)}
            )
        if run:
            _patiently(failed_run.tell, github_of(project), run, fix, settings.links.fix(repair.id))
    except (SourceError, InputError) as error:
        return fix, str(error)
    return fix, None
