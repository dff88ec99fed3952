"""An order from the settings of a repository, and carrying it out with what else they hold."""

from connectors.git.repository import GitError, Repository
from connectors.git.settings import Commands
from investigator.analysis.source.repositories import Project
from investigator.domain.fix import Fix
from investigator.domain.settings import Settings
from investigator.domain.source_context import SourceContext
from investigator.domain.transcript import MOST_CALLS
from investigator.engine.agents.conversation import Conversation
from investigator.engine.agents.live import LiveModel
from investigator.remediation.fix.diagnosis import OnStep
from investigator.remediation.fix.fixer import fix
from investigator.remediation.fix.request import FixRequest


def order_for(project: Project, repository: Repository, code: SourceContext | None = None) -> FixRequest:
    """Raises GitError."""
    own, base = project.own, project.tip(repository)
    if code and not repository.resolve(code.commit):
        raise GitError.at(repository.root, None, f"lacks the deployed commit {code.commit[:10]}; fetch it")
    good = code.good if code and code.good and repository.resolve(code.good) else None
    return FixRequest(
        repository=repository,
        base=base,
        commands=Commands(**{name: getattr(own, name) for name in Commands.model_fields}),
        failing=own.reproduce if code and own.reproduce else own.test,
        good=good if good and good != base and repository.is_ancestor(good, base) else None,
        code=code,
        protected=own.protected,
        branch=project.branch(repository),
    )


def carry_out(order: FixRequest, settings: Settings, model: LiveModel | None, on_step: OnStep) -> Fix:
    conversation = Conversation(model, model.terms(MOST_CALLS), settings.masker) if model else None
    return fix(order, settings.fix, settings.masker, conversation, on_step, settings.data_dir)
