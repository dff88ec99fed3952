"""A report as one Slack message. All text is escaped and verbatim, so that a log line cannot ping or link."""

from typing import Any

from connectors.core.http import check_url
from connectors.slack import SlackMessage
from investigator.domain import wording
from investigator.domain.report import Evidence, Report
from investigator.report import outline

_ICONS = {"root_cause": ":red_circle:", "inconclusive": ":large_yellow_circle:", "no_anomaly": ":large_green_circle:"}
# Slack refuses a whole message for one text over its limit. These keep all of it under 13,000 characters too.
_HEADER, _LINE, _LINK = 150, 550, 1500
_EVIDENCE_SHOWN, _CHANGES_SHOWN = 3, 2


def to_slack(report: Report, incident_id: str, is_update: bool = False) -> SlackMessage:
    verdict = ("Update: " if is_update else "") + outline.VERDICTS[report.verdict]
    header = wording.one_line(f"{verdict}: {report.title}", _HEADER)
    # The first and the last hold statements and a command, which are of no use cut short.
    limits = zip(outline.five_lines(report), (800, 200, 500, 400, 800), strict=True)
    five = "\n".join(f"*{label}:* {_escaped(line, limit)}" for (label, line), limit in limits)
    blocks: list[dict[str, Any]] = [
        {"type": "header", "text": {"type": "plain_text", "text": header, "emoji": False}},
        section(five),
    ]
    if len(report.chain) > 1:
        blocks.append(section("*Chain:* " + _escaped(" → ".join(link.service for link in report.chain), _LINE)))
    if report.verdict == "inconclusive":  # Then these may be all that there is to go on.
        lines = (
            _escaped(line, 400)
            for line in (*outline.alert_lines(report), *outline.event_lines(report)[:_EVIDENCE_SHOWN])
        )
        blocks += [section(text) for text in ["\n".join(lines)] if text]
    if report.changes:
        more = f"\nAnd {len(report.changes) - _CHANGES_SHOWN} more." if report.changes[_CHANGES_SHOWN:] else ""
        lines = (_escaped(line, 400) for line in outline.change_lines(report)[:_CHANGES_SHOWN])
        blocks.append(section("*Changes:* " + "\n".join(lines) + more))
    cited = report.causes[0].evidence[:_EVIDENCE_SHOWN] if report.chain else []
    blocks += [section(_evidence(evidence)) for evidence in report.evidence if evidence.id in cited]
    notes = [f"Gap in {gap.source}: {gap.reason}" for gap in report.gaps[:3]] + outline.further_actions(report)[:2]
    footer = [*(_escaped(note, 250) for note in notes), f"Incident `{incident_id}`"]
    blocks.append({"type": "context", "elements": [_markup("\n".join(footer))]})
    text = f"{_ICONS[report.verdict]} {_escaped(header, 300)}. {_escaped(report.summary.what, _LINE)} {footer[-1]}"
    return SlackMessage(text=text, blocks=blocks)


def failure_message(title: str, incident_id: str) -> SlackMessage:
    text = f"The investigation of {_escaped(title, 300)} failed, so look at it by hand. Incident `{incident_id}`"
    return SlackMessage(text=text, blocks=[section(text)])


def _evidence(evidence: Evidence) -> str:
    link = (evidence.link or "").replace("&", "&amp;")
    label = f"<{link}|{evidence.id}>" if _is_usable(link) else f"*{evidence.id}*"
    return f"{label} {_escaped(evidence.summary, _LINE)}"


def _is_usable(link: str) -> bool:
    try:
        check_url(link)
    except ValueError:
        return False
    return outline.is_web_link(link) and len(link) <= _LINK and not set(link) & set("<>|")


def section(text: str) -> dict[str, Any]:
    return {"type": "section", "text": _markup(text)}


def _markup(text: str) -> dict[str, Any]:
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def _escaped(text: str, limit: int) -> str:
    """Slack counts characters after escaping, and an entity must not be cut in two."""
    escaped = wording.one_line(text, limit).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    if len(escaped) <= limit:
        return escaped
    cut = escaped[: limit - 1]
    return (cut[: cut.rindex("&")] if cut.rfind("&") > cut.rfind(";") else cut) + "…"
