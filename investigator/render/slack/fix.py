"""Slack messages about a patch."""

from connectors.slack.message import SlackMessage
from investigator.domain.fix import FixJob
from investigator.render import fix as words
from investigator.render.slack.markup import actions, button, code_block, context, escaped, link, link_buttons, section

OPEN_PULL_REQUEST = "pull_request"


def fix_message(fix_job: FixJob, diff: str | None, url: str | None, with_button: bool) -> SlackMessage | None:
    """None where there is nothing for a person to do. `diff` is masked."""
    if (fix := fix_job.fix) is None or diff is None or fix_job.state == "opening":
        return None
    if fix.pull_request or fix_job.error:
        by = escaped(fix_job.approved_by or "", 100)
        opened = f"{link('A draft pull request', fix.pull_request)} is open. {by} approved it."
        text = opened if fix.pull_request else f"No pull request was opened: {escaped(fix_job.error or '', 500)}"
        return SlackMessage(text=text, blocks=[section(text)])
    text = f"{'A validated patch' if fix.validated else words.headline(fix)} for {escaped(fix_job.repository, 100)}."
    passed = fix.accepted.checks if fix.accepted else ()
    checks = (f"{words.STEPS[check.step]}: {words.MARKS[check.result]}" for check in passed)
    approve = [button("Open a draft pull request", OPEN_PULL_REQUEST, fix_job.id, "primary")] * with_button
    blocks = [
        section(f"*{text}* {escaped(' '.join(words.opening(fix)), 1500)}"),
        section(code_block(diff, 2500)),
        context(" · ".join(checks)),
        *([section(code_block(fix.elsewhere, 1000))] if fix.elsewhere else []),
        *actions(*approve, *link_buttons(fix=("The patch and its log", url))),
    ]
    return SlackMessage(text=text, blocks=blocks)
