"""Alertmanager files, as teams lay them out."""

import json

import yaml

RECEIVERS = """\
receivers:
  - name: default
    webhook_configs:
      - &hook
        url: http://127.0.0.1:1/hunter2  # Never called.
  - name: pager
    webhook_configs: [*hook]
  - name: audit
  - name: dba
    email_configs:
      - to: dba@example.com
        from: am@example.com
        smarthost: 127.0.0.1:1
        text: |
          # Not a comment.
          - Not an item.

# The last word.
"""

CHILDREN = f"""\
# Ask the platform team before you edit this.
route:
  receiver: default  # The fallback.
  group_by: [namespace]
  group_wait: 5m
  routes:
    # Silence the heartbeat.
    - &quiet
      receiver: audit
      match:
        alertname: Watchdog
    # Everything critical is audited, and goes on.
    - &copied
      receiver: audit
      matchers:
        - severity="critical"
      continue: true

    - match_re:
        team: db|storage
      receiver: dba
      routes:
        - <<: *copied
          match: {{env: prod}}
        - matchers: ['severity="critical"']
          receiver: pager
        - *quiet
    - matchers:
        - |-
          team="web"
      group_by: [alertname]
  repeat_interval: 12h
{RECEIVERS}"""

NO_CHILDREN = f"route:\n  receiver: default\n  group_by: ['...']\n{RECEIVERS}"
NO_CONTINUE = CHILDREN.replace("      continue: true\n", "")
_FLOW_RECEIVERS = "receivers: [{name: default}, {name: audit},]\n"

FILES = {
    "child routes": CHILDREN,
    "no child routes": NO_CHILDREN,
    "no continue": NO_CONTINUE,
    "continue first, by a merge": (
        "route:\n  receiver: default\n  routes:\n  - <<: {continue: yes}\n    receiver: audit\n    match: {team: db}\n"
        f"{RECEIVERS}"
    ),
    "its own catch-all": CHILDREN.replace("  repeat_interval", "    - receiver: pager\n  repeat_interval"),
    "a child for every alert": NO_CHILDREN.replace(
        "  group_by", "  routes: [{receiver: audit, continue: true}]\n  group_by"
    ),
    "an empty list": NO_CHILDREN.replace("  group_by", "  routes: []  # None yet.\n  group_by"),
    "null routes": NO_CHILDREN.replace("  group_by", "  routes:\n  group_by"),
    "the route last, with no line end": f"---\n{RECEIVERS}route:\n    receiver: default",
    "dumped by a program": yaml.safe_dump(yaml.safe_load(CHILDREN)),
    "CRLF and a byte-order mark": "\ufeff" + CHILDREN.replace("\n", "\r\n"),
    "JSON": json.dumps(yaml.safe_load(CHILDREN), indent=1),
    "JSON with no continue": json.dumps(yaml.safe_load(NO_CONTINUE)),
    "flow style": "route: {receiver: default}\n" + _FLOW_RECEIVERS,
    "flow style with an empty list": "route: {receiver: default, routes: []}\n" + _FLOW_RECEIVERS,
}

# Between them they end at every route, at the root, and at `continue` routes with nothing after.
ALERTS = [
    "alertname=WatchdogDown",
    "alertname=Watchdog severity=critical",
    "severity=critical",
    "team=db",
    "team=storage severity=critical env=prod",
    "team=web severity=critical",
    "alertname=InfoInhibitor",
]
HEARTBEATS = ("alertname=Watchdog severity=critical", "alertname=InfoInhibitor")
