"""Answering a person's question from a recording, with nothing but the tools."""

import re

from investigator.agents import instructions
from investigator.agents.conversation import Conversation
from investigator.agents.dossier import Dossier
from investigator.agents.prompt import Line, Prompt, ranked
from investigator.agents.replies import FINISH, Choice, Sentences
from investigator.agents.walk import Walk
from investigator.domain import wording
from investigator.domain.report import Answer, Report
from investigator.report import outline
from investigator.tools.sights import Sights
from investigator.tools.tape import Tape, names

QUESTION_CALLS = 8
LONGEST_QUESTION = 400
_FINDINGS_GIVEN = 3
_FOR_ADVICE = re.compile(r"\b(should|shall|roll ?back|revert|fix|(do|can) (i|we))\b", re.IGNORECASE)


def answer(question: str, report: Report, tape: Tape, conversation: Conversation) -> Answer:
    """It is given bookmarks only, so all that it cites can be opened."""
    question = wording.one_line(conversation.masker.text(question), LONGEST_QUESTION).encode(errors="replace").decode()
    dossier = Dossier(report, Sights(tape))
    walk = Walk(dossier, tape.start)
    found = tape.findings_of(report.lead.identity)[:_FINDINGS_GIVEN] if report.lead else []
    given = [dossier.add(dossier.sights.open(each).evidence) for each in (tape.start, *map(tape.position_of, found))]

    def prompt(told_to: str) -> Prompt:
        lines = [
            Line(f"The report: {outline.headline(report)}.", 0.1),
            Line(f"Services: {names(tape.services)}.", 0.2),
            *ranked((f"{each.id}: {each.summary}" for each in given), 1, 0.5),
            *walk.lines(0.3),
            Line(f"The engineer's question: {question}"),
        ]
        return Prompt(told_to, lines)

    while choice := conversation.ask("look up", prompt(instructions.LOOK_UP), Choice, keep=1):
        if choice.tool == FINISH or not walk.take(choice):
            break
    reply = conversation.ask("answer", prompt(instructions.ANSWER), Sentences)
    sentences = dossier.checked(reply.sentences) if reply else []
    return Answer(
        name=conversation.terms.model,
        usage=conversation.usage,
        dropped=dossier.dropped,
        stopped=conversation.stopped,
        question=question,
        sentences=sentences,
        next_step=report.summary.next_step if _FOR_ADVICE.search(question) else None,
        evidence=dossier.cited_by(sentences, *([] if sentences else walk.last_seen)),
    )
