"""Block Kit's limits. What is not described here is refused, even if Slack has it (rich text, date pickers)."""

import json

from tests.support.slack.shapes import (
    Invalid,
    absolute_url,
    array,
    boolean,
    by_type,
    integer,
    one_of,
    record,
    require,
    string,
)


class Refused(Exception):
    """Slack's error code, and what else its reply holds."""

    def __init__(self, code, why=None, **details):
        super().__init__(code, why)
        self.code = code
        self.details = details | ({"response_metadata": {"messages": [why]}} if why else {})


def _text_kinds(most):
    return {
        "plain_text": record({"text": string(most)}, {"emoji": boolean}),
        "mrkdwn": record({"text": string(most)}, {"verbatim": boolean}),
    }


def _text(most):
    return by_type(**_text_kinds(most))


def _plain(most):
    return by_type(plain_text=_text_kinds(most)["plain_text"])


def _option(text, **extra):
    return record({"text": text(75), "value": string(150)}, {"description": text(75), **extra})


def options_of(element):
    return element.get("options") or [
        option for group in element.get("option_groups", []) for option in group["options"]
    ]


def _initial_is_offered(element, at):
    initial = [element["initial_option"]] if "initial_option" in element else element.get("initial_options", [])
    require(
        all(chosen in options_of(element) for chosen in initial), "an initial option must be one of the options", at
    )


def _select_rule(element, at):
    require(("options" in element) != ("option_groups" in element), "must have options or option_groups", at)
    _initial_is_offered(element, at)


def _lengths_agree(element, at):
    most = element.get("max_length", 3000)
    require(element.get("min_length", 0) <= most, "min_length is over max_length", at)
    require(len(element.get("initial_value", "")) <= most, "initial_value is over max_length", at)


def _section_has_text(block, at):
    require("text" in block or "fields" in block, "must define either text or fields", at)


def _markdown_fits(blocks, at):
    length = sum(len(block["text"]) for block in blocks if block["type"] == "markdown")
    require(length <= 12_000, "markdown blocks hold 12000 characters in all", at)


def _inputs_can_be_submitted(view, at):
    has_input = any(block["type"] == "input" for block in view["blocks"])
    require("submit" in view or not has_input, "must define submit to use an input block in modals", at)


_ID = string(255)
_STYLE = one_of("primary", "danger")
_CONFIRM = record(
    {"title": _plain(100), "text": _text(300), "confirm": _plain(30), "deny": _plain(30)}, {"style": _STYLE}
)
_ACTION = {"action_id": _ID, "confirm": _CONFIRM}
_CHOICE = _ACTION | {"focus_on_load": boolean}
_MENU_OPTIONS = array(_option(_plain), 100)
_PICTURE = {"image_url": absolute_url, "alt_text": string(2000)}

_CHOICES = {
    "static_select": record(
        {},
        _CHOICE
        | {
            "options": _MENU_OPTIONS,
            "option_groups": array(record({"label": _plain(75), "options": _MENU_OPTIONS}), 100),
            "initial_option": _option(_plain),
            "placeholder": _plain(150),
        },
        _select_rule,
    ),
    "radio_buttons": record(
        {"options": array(_option(_text), 10)}, _CHOICE | {"initial_option": _option(_text)}, _initial_is_offered
    ),
    "checkboxes": record(
        {"options": array(_option(_text), 10)},
        _CHOICE | {"initial_options": array(_option(_text), 10)},
        _initial_is_offered,
    ),
}
_CONTROLS = _CHOICES | {
    "button": record(
        {"text": _plain(75)},
        _ACTION | {"value": string(2000), "url": absolute_url, "style": _STYLE, "accessibility_label": string(75)},
    ),
    "overflow": record({"options": array(_option(_plain, url=absolute_url), 5)}, _ACTION),
}
_TEXT_INPUT = record(
    {},
    {
        "action_id": _ID,
        "placeholder": _plain(150),
        "initial_value": string(3000, least=0),
        "multiline": boolean,
        "min_length": integer(0, 3000),
        "max_length": integer(1, 3000),
        "focus_on_load": boolean,
        "dispatch_action_config": record(
            {"trigger_actions_on": array(one_of("on_enter_pressed", "on_character_entered"), 2)}
        ),
    },
    _lengths_agree,
)


def _block(required, optional=None, rule=None):
    return record(required, {"block_id": _ID} | (optional or {}), rule)


_BLOCKS = {
    "header": _block({"text": _plain(150)}),
    "divider": _block({}),
    "image": _block(_PICTURE, {"title": _plain(2000)}),
    "section": _block(
        {},
        {
            "text": _text(3000),
            "fields": array(_text(2000), 10),
            "accessory": by_type(**_CONTROLS, image=record(_PICTURE)),
            "expand": boolean,
        },
        _section_has_text,
    ),
    "context": _block({"elements": array(by_type(**_text_kinds(3000), image=record(_PICTURE)), 10)}),
    "actions": _block({"elements": array(by_type(**_CONTROLS), 25, unique="action_id")}),
    "input": _block(
        {"label": _plain(2000), "element": by_type(**_CHOICES, plain_text_input=_TEXT_INPUT)},
        {"hint": _plain(2000), "optional": boolean, "dispatch_action": boolean},
    ),
}
_MESSAGE_BLOCKS = array(by_type(**_BLOCKS, markdown=_block({"text": string(12_000)})), 50, least=0, unique="block_id")
_MODAL = by_type(
    modal=record(
        {"title": _plain(24), "blocks": array(by_type(**_BLOCKS), 100, least=0, unique="block_id")},
        {
            "submit": _plain(24),
            "close": _plain(24),
            "private_metadata": string(3000, least=0),
            "callback_id": string(255, least=0),
            "external_id": string(255, least=0),
            "clear_on_close": boolean,
            "notify_on_close": boolean,
        },
        _inputs_can_be_submitted,
    )
)


def check_message(message):
    text, blocks = message.get("text") or "", message.get("blocks") or []
    if message.get("attachments") or message.get("markdown_text"):
        raise Refused("not_in_the_stand_in", "attachments and markdown_text would go unchecked")
    if not isinstance(text, str):
        raise Refused("invalid_arguments", "text must be a string")
    if not isinstance(blocks, list):
        raise Refused("invalid_blocks_format")
    if not text and not blocks:
        raise Refused("no_text")
    if len(text) > 40_000:  # Slack may cut it short instead, which no test should let pass either.
        raise Refused("msg_too_long")
    if len(json.dumps(blocks, ensure_ascii=False)) > 13_000:  # Undocumented: bolt-js issues 2509 and 2867.
        raise Refused("msg_blocks_too_long")
    try:
        _MESSAGE_BLOCKS(blocks, "/blocks")
        _markdown_fits(blocks, "/blocks")
    except Invalid as invalid:
        raise Refused("invalid_blocks", str(invalid)) from None


def check_modal(view):
    try:
        _MODAL(view, "/view")
    except Invalid as invalid:
        raise Refused("invalid_arguments", str(invalid)) from None
    if len(json.dumps(view)) > 250_000:
        raise Refused("view_too_large")


def refusal(message):
    """Slack's error code for a message that it would refuse, or None."""
    try:
        check_message(message)
    except Refused as refused:
        return refused.code
    return None


def controls_of(block):
    """The parts of a block that a person can act on."""
    parts = [*block.get("elements", []), *(block[key] for key in ("accessory", "element") if key in block)]
    return [part for part in parts if part["type"] in {*_CONTROLS, "plain_text_input"}]
