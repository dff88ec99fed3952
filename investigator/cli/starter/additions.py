"""The route and the receiver that bring Alertmanager's alerts to the service, as YAML."""

import json
import re
import textwrap
from dataclasses import dataclass

NAME = "investigator"
WEBHOOK_PATH = "/webhooks/alertmanager"
NOT_HEARTBEATS = 'alertname!~"Watchdog|InfoInhibitor"'  # These fire while all is well.
MATCHERS = f"matchers: ['{NOT_HEARTBEATS}']"

WHY_A_CATCH_ALL = """\
# An alert that matches any child route, ours too, no longer goes to the root's receiver.
# This route hands it back. Put new routes under it, or above it if they do not `continue`.
"""
CATCH_ALL = f"{WHY_A_CATCH_ALL}- routes: []\n"


@dataclass(frozen=True)
class Webhook:
    url: str
    token_file: str | None  # As Alertmanager will find it.


def scalar(text: str) -> str:
    return text if re.fullmatch(r"[\w/][\w:/.@%~+=-]*[\w/]", text) else json.dumps(text, ensure_ascii=False)


def route(name: str) -> str:
    """With its own grouping and timings, since the root's are set for people and would hold a report up."""
    return f"""\
- receiver: {scalar(name)}
  {MATCHERS}
  continue: true
  group_by: [alertname, cluster, namespace]
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 4h
"""


def token_lines(file: str) -> str:
    return f"http_config:\n  authorization:\n    credentials_file: {scalar(file)}\n"


def receiver(name: str, webhook: Webhook) -> str:
    token = textwrap.indent(token_lines(webhook.token_file), " " * 6) if webhook.token_file else ""
    return f"""\
- name: {name}
  webhook_configs:
    - url: {scalar(webhook.url)}
      send_resolved: true
{token}"""


def for_any_file(webhook: Webhook) -> str:
    """A catch-all after the user's routes would page the root's receiver too when one of them has `continue`."""
    routes = f"""\
{route(NAME)}\
{WHY_A_CATCH_ALL}\
- routes:
    # Move all the routes that you have here, unchanged. With none, leave this empty.
"""
    return f"""\
route:
  # Your receiver, group_by and timings stay as they are.
  routes:
{textwrap.indent(routes, "    ")}\
receivers:
  # Beside your own. If you have one named {NAME}, give ours another name, here and above.
{textwrap.indent(receiver(NAME, webhook), "  ")}"""
