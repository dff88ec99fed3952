"""The forms that buttons open. An input's block and action are both named after the field that it fills."""

from collections.abc import Mapping
from typing import get_args

from connectors.slack.message import Block
from investigator.domain.case import Case
from investigator.domain.feedback import Rating
from investigator.domain.hypothesis import Kind
from investigator.render.slack.markup import context, escaped, plain

FALSE_ALARM = "false_alarm"  # Among the kinds.
_MOST_TEXT = 3000


def feedback_form(case: Case, rating: Rating) -> Block:
    review = case.review
    # The click has just been saved, with the report that it was on.
    seen = review.revision if review else case.revision
    blocks = [context(f"You {escaped(case.marked, 200)}, and that is saved. The rest is optional.")]
    if rating != "right":
        kinds = {name: name for name in get_args(Kind)} | {FALSE_ALARM: "none: it was a false alarm"}
        service = str(review.service or "") if review else ""
        kind = review and (FALSE_ALARM if review.false_alarm else review.kind)
        blocks += [
            _text("service", "Where was the fault really?", service, "A service, a node or a third party"),
            _choice("kind", "What kind of fault?", kinds, kind or None),
        ]
    cause, fix = (review.cause, review.fix) if review else ("", "")
    blocks += [
        _text("cause", "What was the cause?", cause, multiline=True),
        _text("fix", "What fixed it?", fix, "Shown when the same findings come again", multiline=True),
    ]
    about = f"{case.id}/{seen}/{rating}/{len(case.feedback)}"
    return _form("feedback", about, "The real cause and fix", "Save", blocks)


def again_form(case: Case) -> Block:
    rule_out, look_at = (", ".join(map(str, services)) for services in (case.hints.rule_out, case.hints.look_at))
    blocks = [
        context("It asks the sources afresh. A hint holds for every later investigation of this incident."),
        _text("rule_out", "Rule out", rule_out, "Services that you know are not the cause, with commas between"),
        _text("look_at", "Look closely at", look_at, "Services that you suspect"),
    ]
    return _form("again", case.id, "Investigate again", "Investigate", blocks)


def _form(name: str, about: str, title: str, submit: str, blocks: list[Block]) -> Block:
    labels = {"title": plain(title, 24), "submit": plain(submit, 24), "close": plain("Close", 24)}
    return {"type": "modal", "callback_id": name, "private_metadata": about, "blocks": blocks} | labels


def _text(name: str, label: str, value: str, hint: str = "", multiline: bool = False) -> Block:
    element = {"type": "plain_text_input", "multiline": multiline, "max_length": _MOST_TEXT}
    return _input(name, label, element | ({"initial_value": value[:_MOST_TEXT]} if value else {}), hint)


def _choice(name: str, label: str, choices: Mapping[str, str], chosen: str | None) -> Block:
    options = {value: {"text": plain(text, 75), "value": value} for value, text in choices.items()}
    element = {"type": "static_select", "options": list(options.values())}
    return _input(name, label, element | ({"initial_option": options[chosen]} if chosen else {}))


def _input(name: str, label: str, element: Block, hint: str = "") -> Block:
    block = {"type": "input", "block_id": name, "optional": True, "label": plain(label, 200)}
    return block | {"element": element | {"action_id": name}} | ({"hint": plain(hint, 200)} if hint else {})
