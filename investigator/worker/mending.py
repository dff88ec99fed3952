"""One turn of a repair: finding the patch, or opening its pull request. This runs in a worker process."""

from contextlib import closing

from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from connectors.core.errors import InputError, SourceError
from connectors.git.repository import GitError
from investigator.agents.live import LiveModel
from investigator.domain.fix import Fix, Repair
from investigator.observe.traces import LookTrace
from investigator.repair import failed_run
from investigator.repair.delivery import github_of, open_pull_request
from investigator.repair.order import Order
from investigator.repair.orders import carry_out, order_for
from investigator.source.repositories import Project, projects_in
from investigator.store import repairs
from investigator.store.database import Database
from investigator.worker.job import Mending
from investigator.worker.repairs import end_turn

_patiently = Retrying(
    retry=retry_if_exception(lambda error: isinstance(error, GitError) or getattr(error, "retry", False)),
    stop=stop_after_attempt(4),
    wait=wait_exponential(multiplier=2, exp_base=3),
    reraise=True,
)


def take_turn(job: Mending, trace: LookTrace) -> None:
    """Safe to repeat after a crash: all that it does on GitHub is done once. Raises InputError."""
    settings = job.settings
    with closing(Database(settings.database)) as database:
        with database.reading() as connection:
            repair = repairs.get_repair(connection, job.incident_id)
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


def _find(repair: Repair, project: Project, model: LiveModel | None) -> Fix:
    settings, repository, run = project.settings, project.open(), repair.task.run
    _patiently(project.refresh, repository)
    order = order_for(project, repository, repair.task.code)

    def mend(order: Order) -> Fix:
        if not repository.resolve(order.base):
            raise InputError(
                f"the repository lacks {order.base[:10]}; give its url in the settings, so that it is fetched"
            )
        return carry_out(order, settings, model, lambda _: None)

    return failed_run.examine(github_of(project), run, order, mend, settings.masker) if run else mend(order)


def _deliver(repair: Repair, project: Project, fix: Fix) -> tuple[Fix, str | None]:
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
