import pytest
from langgraph.checkpoint.memory import InMemorySaver

from investigator.analysis.gather.recording import Recording
from investigator.domain.settings import Settings
from investigator.domain.transcript import AgentOptions, Transcript
from investigator.engine import graph
from investigator.engine.agents.conversation import Conversation, ReplayedModel
from investigator.engine.api import inputs_for
from investigator.engine.enrichment import EnrichmentInputs, enrich
from tests.support import shop


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = shop.Shop([shop.during("billing", 0.6, error="KeyError")]).write(tmp_path_factory.mktemp("graph") / "shop")
    settings = Settings()
    return inputs_for("test", Recording.open(folder, settings.masker), settings)


def test_the_same_inputs_give_the_same_result_again(inputs):
    first, again = graph.investigate(inputs), graph.investigate(inputs)
    assert first.report.lead.service == "billing"
    assert (again.report, again.recording.manifest) == (first.report, first.recording.manifest)


def test_a_checkpoint_holds_no_table(inputs):
    saver, config = InMemorySaver(), {"configurable": {"thread_id": "1"}}
    state = graph.investigation_graph().builder.compile(saver).invoke({}, config, context=inputs)
    saved = saver.get(config)["channel_values"]
    assert state.keys() - saved.keys() == {"gathered", "probed", "prober", "assessments", "outcome", "result"}
    assert saved["report"] == state["result"].report


def test_enrichment_starts_from_a_result_and_leaves_it_as_it_was(inputs):
    investigation, stages = graph.investigate(inputs), []
    terms = AgentOptions(model="silent", calls=2, probes=1, prompt_tokens=2000)
    conversation = Conversation(ReplayedModel(Transcript(terms=terms, turns=())), terms, Settings().masker)

    enriched = enrich(EnrichmentInputs(investigation, conversation, inputs.provider.probe), stages.append)

    assert stages == ["convene", "propose", "challenge", "publish"]
    assert (enriched.report.model.name, enriched.recording.manifest.transcript.terms) == ("silent", terms)
    assert (investigation.report.model, investigation.recording.manifest.transcript) == (None, None)
