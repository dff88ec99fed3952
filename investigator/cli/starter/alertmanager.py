"""Adding our route to Alertmanager's file, so that each alert keeps exactly the receivers that it had.

A route's key is the path of matchers that leads to it, and PagerDuty and the like tell incidents apart by that key.
So as few routes are moved as can be.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, Field, model_validator

from connectors.core.config.documents import naming_no_break_spaces, parse_yaml, validate
from connectors.core.errors import InputError
from investigator.cli.starter import additions
from investigator.cli.starter.additions import CATCH_ALL, MATCHERS, NAME, NOT_HEARTBEATS, WEBHOOK_PATH, Webhook
from investigator.cli.starter.yaml_edits import Edit, YamlDocument

_NO_ROUTE = "it has no `route` at the top; give Alertmanager's own file, not Helm values or a Kubernetes object"


class _Part(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, part: Any) -> Any:
        return {key: value for key, value in part.items() if value is not None} if isinstance(part, dict) else part


class _Route(_Part):
    receiver: str = ""
    continues: bool = Field(default=False, alias="continue")
    match: dict[str, Any] = {}
    match_re: dict[str, Any] = {}
    matchers: list[str] = []
    routes: list["_Route"] = []

    @property
    def matches_all(self) -> bool:
        return not (self.match or self.match_re or self.matchers)

    @property
    def matches_all_real_alerts(self) -> bool:
        return not (self.match or self.match_re) and self.matchers in ([], [NOT_HEARTBEATS])

    def receivers(self) -> Iterator[str]:
        yield self.receiver
        for child in self.routes:
            yield from child.receivers()


class _WebhookConfig(_Part):
    url: str = ""
    http_config: dict[str, Any] = {}


class _Receiver(_Part):
    name: str
    webhook_configs: list[_WebhookConfig] = []

    def webhook_to(self, url: str) -> _WebhookConfig | None:
        """Other products use the same path, so at another address it is ours only under our name."""
        named = self.name.startswith(NAME)
        ours = (hook for hook in self.webhook_configs if hook.url == url or (named and hook.url.endswith(WEBHOOK_PATH)))
        return next(ours, None)


class _Config(_Part):
    route: _Route
    receivers: list[_Receiver] = Field(min_length=1)


@dataclass(frozen=True)
class EditedConfig:
    text: str  # The whole file.
    steps: list[str] = field(default_factory=list)  # The same by hand. Empty if it sends to the service already.
    notes: list[str] = field(default_factory=list)
    has_new_keys: bool = False


def add_route(text: str, file: Path, webhook: Webhook) -> EditedConfig:
    """Raises InputError."""
    with naming_no_break_spaces(text, file):
        before = parse_yaml(text, file)
        if not isinstance(before, dict) or "route" not in before:
            raise InputError.at(file, None, _NO_ROUTE)
        config = validate(_Config, before, text, file)
    ours = {receiver.name: found for receiver in config.receivers if (found := receiver.webhook_to(webhook.url))}
    notes = [note for name, found in ours.items() for note in _differences(name, found, webhook)]
    if routed := next((name for name in config.route.receivers() if name in ours), None):
        return EditedConfig(text, notes=[*_already_there(config.route, routed), *notes])

    name = next(iter(ours), None) or _free_name(config)
    receiver = None if ours else additions.receiver(name, webhook)
    nested_from = _nested_from(config.route.routes)
    try:
        document = YamlDocument(text)
        edits = list(_edits(document, additions.route(name), nested_from, receiver))
        merged = document.edited(edits)
        is_right = parse_yaml(merged, file) == _expected(before, additions.route(name), nested_from, receiver)
    except (InputError, yaml.YAMLError):
        is_right = False
    if not is_right:
        raise InputError.at(file, None, "its layout cannot be edited safely; leave it out to get a form for any file")
    return EditedConfig(merged, list(document.in_words(edits)), notes, has_new_keys=nested_from is not None)


def _nested_from(routes: Sequence[_Route]) -> int | None:
    """The first route that must go under the catch-all. None if no alert was ever left to the root.

    An alert passes a route with `continue` though it matched, and a catch-all after that would take it too.
    """
    if any(route.matches_all for route in routes):
        return None
    return next((index for index, route in enumerate(routes) if route.continues), len(routes))


def _edits(document: YamlDocument, route: str, nested_from: int | None, receiver: str | None) -> Iterator[Edit]:
    root, receivers = document.entry(document.root, "route"), document.entry(document.root, "receivers")
    if not (root and isinstance(root[1], yaml.MappingNode) and root[1].value and receivers and _items(receivers[1])):
        raise InputError("they come from an alias or a merge")
    routes = document.entry(root[1], "routes")
    if routes is None or not _items(routes[1]):
        yield from document.start_list(root[1], "routes", route + CATCH_ALL)
    else:
        yield from document.insert(*routes, 0, route)
        if nested_from == _items(routes[1]):
            yield from document.insert(*routes, nested_from, CATCH_ALL)
        elif nested_from is not None:
            yield from document.nest(*routes, nested_from, "routes", additions.WHY_A_CATCH_ALL)
    if receiver:
        yield from document.insert(*receivers, _items(receivers[1]), receiver)


def _items(node: yaml.Node) -> int:
    return len(node.value) if isinstance(node, yaml.SequenceNode) else 0


def _expected(before: dict[str, Any], route: str, nested_from: int | None, receiver: str | None) -> dict[str, Any]:
    """What the edited text must mean. Pages depend on it, so it is checked and not assumed."""
    after = deepcopy(before)
    own = after["route"].get("routes") or []
    kept = own if nested_from is None else [*own[:nested_from], {"routes": own[nested_from:]}]
    after["route"]["routes"] = [*parse_yaml(route, NAME), *kept]
    after["receivers"] += parse_yaml(receiver, NAME) if receiver else []
    return after


def _free_name(config: _Config) -> str:
    taken = {receiver.name for receiver in config.receivers}
    return next(name for number in count(1) if (name := f"{NAME}-{number}" if number > 1 else NAME) not in taken)


def _already_there(root: _Route, name: str) -> Iterator[str]:
    yield f"It sends to the service already, through the receiver {name}, so nothing is added."
    ours = next((route for route in root.routes if route.receiver == name and route.matches_all_real_alerts), None)
    if ours is None or ours is not root.routes[0]:
        yield "The service gets only the alerts that your routes bring to that receiver."
    if ours and ours.matches_all and ours.continues:
        yield f"Alerts that always fire would be investigated. To keep them out, add to that route:\n\n{MATCHERS}"
    if ours and ours.continues and not any(route.matches_all for route in root.routes if route is not ours):
        yield (
            f"Warning: of the alerts that match that route, none falls back to the root's receiver, {root.receiver}. "
            "Take it out, and run this again."
        )


def _differences(name: str, found: _WebhookConfig, webhook: Webhook) -> Iterator[str]:
    if found.url != webhook.url:
        yield f"The URL of the receiver {name} is not {webhook.url}. Check that it reaches the service."
    if webhook.token_file and not found.http_config.keys() & {"authorization", "bearer_token", "bearer_token_file"}:
        lines = additions.token_lines(webhook.token_file).rstrip()
        yield f"The receiver {name} sends no token, and will be refused. Add beside its url:\n\n{lines}"
