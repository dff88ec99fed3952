"""The shipped dashboards and rules, and asking a Prometheus as Grafana would."""

import json
import re
import subprocess
from pathlib import Path

import yaml

from tests.servers.fixtures import needs_server
from tests.servers.network import http
from tests.servers.programs import apt_program

FOLDER = Path(__file__).parents[3] / "dashboards"
BOARDS = {file.stem: json.loads(file.read_text()) for file in sorted(FOLDER.glob("*.json"))}
PANELS = {panel["title"]: (board, panel) for board in BOARDS.values() for panel in board["panels"]}
RULES_TEXT = (FOLDER / "rules.yaml").read_text()
RULES = {rule["alert"]: rule for group in yaml.safe_load(RULES_TEXT)["groups"] for rule in group["rules"]}
JOB = "incident-investigator"

_POINTS = 360
_SCRAPE_SECONDS = 15  # What Grafana assumes of a data source.


@needs_server()
def promtool(*arguments, given=""):
    command = [apt_program("promtool", "prometheus"), *arguments]
    return subprocess.run(command, input=given, capture_output=True, text=True, timeout=60, check=False)


def ask(url, path, **parameters):
    reply = http.get(f"{url}/api/v1/{path}", params=parameters)
    assert reply.is_success, reply.text
    return reply.json()["data"]


def drawn(url, board, target, at):
    """The values of each series of one query, by its legend, over the dashboard's own time range up to `at`."""
    count, unit = re.fullmatch(r"now-(\d+)([hd])", board["time"]["from"]).groups()
    seconds = int(count) * {"h": 3600, "d": 86400}[unit]
    step = seconds // _POINTS
    rate_interval = max(step + _SCRAPE_SECONDS, 4 * _SCRAPE_SECONDS)
    query = target["expr"].replace("$job", JOB).replace("$__range", f"{seconds}s")
    query = query.replace("$__rate_interval", f"{rate_interval}s")
    if target["instant"]:
        found = ask(url, "query", query=query, time=f"{at:.3f}")
    else:
        found = ask(url, "query_range", query=query, start=f"{at - seconds:.3f}", end=f"{at:.3f}", step=step)
    series = {
        _legend(target, series["metric"]): [float(value) for _, value in series.get("values") or [series["value"]]]
        for series in found["result"]
    }
    assert len(series) == len(found["result"]), "two series have one legend"
    return series


def shown(url, title, at):
    """The last value of each series of a panel."""
    board, panel = PANELS[title]
    return {name: values[-1] for target in panel["targets"] for name, values in drawn(url, board, target, at).items()}


def _legend(target, labels):
    return re.sub(r"\{\{(\w+)\}\}", lambda name: labels[name[1]], target["legendFormat"])
