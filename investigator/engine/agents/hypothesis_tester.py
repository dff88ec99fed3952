"""Testing a hypothesis that the model proposed. Its confidence is set here, and no other hypothesis's changes."""

import re
from dataclasses import dataclass, field

from connectors.core.errors import InputError
from investigator.analysis.conclude.citations import Citations
from investigator.analysis.conclude.tree import NONE_OF_THESE, in_service
from investigator.analysis.detect.guard import guarded
from investigator.domain import wording
from investigator.domain.enrichment import PredictionTest
from investigator.domain.finding import Finding
from investigator.domain.hypothesis import Hypothesis
from investigator.domain.odds import shares
from investigator.engine.agents.evidence import CitableEvidence
from investigator.engine.agents.guard import is_directive
from investigator.engine.agents.predictions import Prediction, PredictionChecker, PredictionResult, stems_in
from investigator.engine.agents.replies import Proposal

# Log-odds. The prior is a playbook's, and one contrast that nothing else explains just confirms a hypothesis.
PRIOR, NEW_CONTRAST = -2, 3.2
# The report has an explanation for it already, and the model saw it before it made its "prediction".
EXPLAINED_CONTRAST = 1
# One contrast says little of which service is at fault, so where the rules suspect none it is only a lead.
UNSUSPECTED, OFF_THE_PATH = 0.5, 0.2

_SUBJECT_LENGTH = range(3, 81)
_MOST_WORDS = 6
_ENOUGH_STEMS = 4
_DENIED = re.compile(r"\b(?:no|not|never|without) ((?:\w+ ?){1,2})")
_NO_KIND = (None, "unknown")


@dataclass
class HypothesisTester:
    citable: CitableEvidence
    checker: PredictionChecker
    budget: int
    done: list[PredictionTest] = field(default_factory=list)
    nodes: list[Hypothesis] = field(default_factory=list)
    _tried: set[tuple[object, ...]] = field(default_factory=set)

    @property
    def probes_left(self) -> int:
        return self.budget - len(self._tried)

    def test(self, proposal: Proposal) -> str:
        """What to tell the model of it."""
        subject = wording.one_line(proposal.subject, 1000).strip("`'\"")
        try:
            prediction = Prediction(self.checker.recording.named(proposal.service), proposal.predicts, subject)
            if not self._is_a_subject(prediction):
                raise InputError("its subject must be a metric's name or a short phrase")
        except InputError as error:
            self.citable.dropped += 1
            return f"Not tested: {error}."
        if (key := (prediction.service, prediction.predicts, subject.lower())) in self._tried:
            return "That was tested already."
        if self.probes_left <= 0:
            return "Not tested: no probe is left."
        self._tried.add(key)
        measured = PredictionResult("unmeasured", f'"{subject}" of {prediction.service} could not be measured')
        with guarded("a probe of the model's", []):
            measured = self.checker.measure(prediction)
        trial = PredictionTest(result=measured.result, measured=wording.one_line(measured.summary, 400))
        self.done.append(self._held(trial, proposal.claim, prediction, measured.finding) if measured.finding else trial)
        return told(self.done[-1])

    def _is_a_subject(self, prediction: Prediction) -> bool:
        """It is shown beside what code measured, so it must not be able to say anything."""
        subject, words = prediction.subject, len(prediction.subject.split())
        if len(subject) not in _SUBJECT_LENGTH or set(subject) & set('"“”'):
            return False
        if prediction.predicts.startswith("metric"):
            known = self.checker.recording.series_of(prediction.service)
            return bool(re.fullmatch(r"[\w:.-]+", subject)) or subject in known
        return words <= _MOST_WORDS and not is_directive(subject if words > 1 else f"of {subject}")

    def _held(self, trial: PredictionTest, claim: str, prediction: Prediction, finding: Finding) -> PredictionTest:
        """The measurement stands, whatever becomes of the words."""
        citable, manifest = self.citable, self.citable.resolver.recording.outcome.manifest
        probes = [probed.record for probed in self.checker.probed.values()]
        citations = Citations(manifest.problem, manifest.queries, [*manifest.probes, *probes])
        citations.cite([finding])
        evidence = citable.add(citations.evidence[0])
        trial, claim = trial.model_copy(update={"evidence": [evidence.id]}), wording.one_line(claim, 1000).rstrip(".")
        if not (citable.guard.allows(claim, "\n".join(citable.grounds.values())) and self._bears_on(claim, prediction)):
            citable.dropped += 1
            return trial
        parent, whole = self._parent(prediction)
        gain = EXPLAINED_CONTRAST if self._is_explained(prediction, finding) else NEW_CONTRAST
        confidence = round(whole * shares([PRIOR + gain, 0])[0], 3)
        node = Hypothesis(
            id=f"H{len(citable.report.hypotheses) + len(self.nodes) + 1}",
            parent=parent and parent.id,
            description=wording.one_line(f"The model proposes: {claim}", 250),
            confidence=confidence,
            status="confirmed" if confidence >= manifest.settings.confidence_threshold else "investigating",
            evidence_for=[evidence.id],
            evidence_against=[],
            service=prediction.service.name,
            group=parent.group if parent else 1,
            by_model=True,
        )
        self.nodes.append(node)
        return trial.model_copy(update={"claim": claim, "hypothesis": node.id, "confidence": confidence})

    def _bears_on(self, claim: str, prediction: Prediction) -> bool:
        """Otherwise any claim could be paired with a prediction that is sure to hold."""
        measured = stems_in(prediction.subject) - stems_in(" ".join(self.citable.guard.services))
        denied = stems_in(" ".join(_DENIED.findall(claim))) if prediction.predicts == "logs_say" else set()
        return bool(measured) and 2 * len(measured & stems_in(claim) - denied) >= min(len(measured), _ENOUGH_STEMS)

    def _parent(self, prediction: Prediction) -> tuple[Hypothesis | None, float]:
        """Its service, or "none of these", and the confidence that it shares in."""
        assessment, service = self.citable.resolver.recording.assessment, prediction.service
        tops = [hypothesis for hypothesis in self.citable.report.hypotheses if hypothesis.parent is None]
        own = next((top for top in tops if top.description == in_service(service)), None)
        rest = next((top for top in tops if top.description == NONE_OF_THESE and top.group == 1), None)
        is_near = any(
            subject == service or assessment.graph.reaches(subject, service) for subject in assessment.subjects
        )
        leftover = (rest.confidence if rest else 0) * (UNSUSPECTED if is_near else OFF_THE_PATH)
        return (own, own.confidence) if own and own.confidence >= leftover else (rest, leftover)

    def _is_explained(self, prediction: Prediction, finding: Finding) -> bool:
        """By a confirmed mechanism, or by an earlier hypothesis of the model's about the same service."""
        report, recording = self.citable.report, self.citable.resolver.recording
        own = (node for node in (*report.hypotheses, *self.nodes) if node.service == prediction.service.name)
        settled = [node for node in own if node.status == "confirmed" and (node.by_model or node.kind not in _NO_KIND)]
        # Once the mechanism is known, whatever its bad requests log or carry is to be expected.
        if finding.source != "metrics" or any(hypothesis.by_model for hypothesis in settled):
            return bool(settled)
        ids = {id for hypothesis in settled for id in hypothesis.evidence_for}
        findings = recording.findings_of(prediction.service)
        alike = {known.summary for known in findings if known.selection == finding.selection}
        return any(piece.id in ids and piece.summary in alike for piece in report.evidence)


def told(trial: PredictionTest) -> str:
    outcome = {"held": "The prediction held", "failed": "The prediction failed", "unmeasured": "Not measured"}
    return f"{outcome[trial.result]}: {''.join(f'{id}: ' for id in trial.evidence)}{trial.measured}"
