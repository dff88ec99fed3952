"""What Slack makes of accepted text: what is shown, who is mentioned, what becomes a link.

Where Slack's behaviour is not documented (inside backticks, say), a mention or a link is assumed.
"""

import copy
import re

from tests.support.slack.blocks import controls_of

_TAG = re.compile(r"<([^<>|\s][^<>|]*)(?:\|([^<>]*))?>")
_MENTION = re.compile(r"!(?:channel|here|everyone|group|subteam\^\w+)|@\w[\w.-]*")
_BARE_MENTION = re.compile(r"(?<![^\W_])@(channel|here|everyone)(?![^\W_])")
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://|mailto:|tel:", re.IGNORECASE)
_BARE_URL = re.compile(
    r"\b[a-z][a-z0-9+]{1,15}://[^\s<>`]+"
    # Slack knows every top-level domain; these are the ones that tests are likely to use.
    r"|(?<![\w.-])(?:[a-z0-9-]+\.)+(?:com|net|org|io|dev|app|ai|co|cloud|info)(?![\w-]|\.\w)(?:/[^\s<>`]*)?",
    re.IGNORECASE,
)
_MARKDOWN_LINK = re.compile(r"\[[^\[\]]*\]\(([^\s()]+)\)")


def decoded(text):
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _objects(value, skip=()):
    if isinstance(value, dict):
        yield value
        value = [child for key, child in value.items() if key not in skip]
    if isinstance(value, list):
        for child in value:
            yield from _objects(child, skip)


def _rendered(text):
    def visible(tag):
        return tag[0] if _MENTION.fullmatch(tag[1]) else tag[2] or (tag[1] if _SCHEME.match(tag[1]) else tag[0])

    return decoded(_TAG.sub(visible, text))


def shown(text, blocks):
    """A link shows its label, and a mention stays as written. Closed dialogs and menus show nothing."""
    if not blocks:
        return _rendered(text)
    lines = []
    for node in _objects(_menus_closed(blocks), skip=("confirm",)):
        if node.get("type") == "plain_text":
            lines.append(decoded(node["text"]))
        elif node.get("type") in ("mrkdwn", "markdown"):
            lines.append(_rendered(node["text"]))
    return "\n".join(lines)


def _menus_closed(blocks):
    blocks = copy.deepcopy(blocks)
    for control in (control for block in blocks for control in controls_of(block)):
        is_menu = control["type"] in ("overflow", "static_select")
        for key in ("options", "option_groups") if is_menu else ("initial_option", "initial_options"):
            control.pop(key, None)
    return blocks


def _parse(text, bare_mentions, bare_urls):
    pings, links = [], []
    for target, label in _TAG.findall(text):
        if _MENTION.fullmatch(target):
            pings.append(f"<{target}>")
        elif target.startswith("!date^"):
            links += target.split("^")[3:]
        elif _SCHEME.match(target) or (label and target[0] not in "!#"):
            links.append(target)
    rest = _TAG.sub(lambda tag: " " if tag[2] or _SCHEME.match(tag[1]) else tag[0], text)
    if bare_mentions:
        pings += [f"<!{name}>" for name in _BARE_MENTION.findall(rest)]
    if bare_urls:
        links += [url.rstrip(".,;:!?)*_~'\"") for url in _BARE_URL.findall(decoded(rest))]
    return pings, [decoded(link) for link in links]


def pings_and_links(message):
    """Of a message or a modal, each once."""
    parse = message.get("parse")
    names = parse == "full" or is_true(message.get("link_names"))
    found = [_parse(message.get("text") or "", names, parse != "none")]
    for node in _objects(message.get("blocks")):
        if node.get("type") == "mrkdwn":
            found.append(_parse(node["text"], not node.get("verbatim"), not node.get("verbatim")))
        elif node.get("type") == "markdown":
            found.append(_parse(_MARKDOWN_LINK.sub(r"<\1|link>", node["text"]), True, True))
        elif "url" in node:
            found.append(([], [node["url"]]))
    pings, links = ([item for part in parts for item in part] for parts in zip(*found, strict=True))
    return list(dict.fromkeys(pings)), list(dict.fromkeys(links))


def is_true(argument):
    return argument in (True, "1", "true")


def echoed(blocks):
    """Blocks as Slack sends them back: with ids where there were none, and plain text escaped."""
    blocks = copy.deepcopy(blocks)
    for row, block in enumerate(blocks):
        block.setdefault("block_id", f"+b{row}")
        for column, control in enumerate(controls_of(block)):
            control.setdefault("action_id", f"+a{row}/{column}")
    for node in _objects(blocks):
        if node.get("type") == "plain_text":
            node["text"] = decoded(node["text"]).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
            node.setdefault("emoji", True)
        elif node.get("type") == "mrkdwn":
            node.setdefault("verbatim", False)
    return blocks
