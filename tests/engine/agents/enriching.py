"""The agents on a recording, in this process, against the scripted endpoint."""

from functools import cache

from investigator import investigate
from investigator.analysis.gather.recording import Recording
from investigator.cli.model import command_model
from investigator.domain.settings import Settings
from investigator.engine.live_enrichment import ask_about, enrich
from tests.support.model import proposes

CACHE_MISS = proposes("billing rebuilds its tax table after each cache miss", "billing", "logs_say", "cache miss")

alone = cache(investigate)


@cache
def opened(folder):
    return Recording.open(folder, Settings().masker)


def enriched_by(folder, model, **more):
    """The report and its recording, after checking what no model may change."""
    settings, first = Settings(model=model.settings(**more)), alone(folder)
    with command_model(settings, "report") as live:
        report, recording = enrich(first.recording, opened(folder), settings, live, live=False)
    grown = {"model", "hypotheses", "evidence"}
    assert report.model_dump(exclude=grown) == first.model_dump(exclude=grown)
    assert [hypothesis for hypothesis in report.hypotheses if not hypothesis.by_model] == first.hypotheses
    assert report.evidence[: len(first.evidence)] == first.evidence
    return report, recording


def ask(folder, question, model, **more):
    settings = Settings(model=model.settings(**more))
    with command_model(settings, "question") as live:
        return ask_about(folder.name, opened(folder), question, settings, live)


def words_in(report):
    added = report.model
    claims = [trial.claim for trial in added.trials if trial.claim]
    return [*(sentence.text for sentence in (*added.problem, *added.summary, *added.doubts)), *claims]
