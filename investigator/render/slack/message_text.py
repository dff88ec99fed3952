"""The words of an incident's message: ours, or a team's template."""

import logging
from dataclasses import dataclass

from connectors.core.errors import InputError
from connectors.slack.message import Block
from connectors.slack.settings import SlackSettings
from investigator.domain.case import Case
from investigator.domain.links import Links
from investigator.render import outline
from investigator.render.slack.markup import escaped, is_usable, lines, link, section
from investigator.render.templates import VARIABLES, Template, variables_of

_log = logging.getLogger(__name__)

# The first and the last hold statements and a command, which are of no use cut short.
_FIVE_LIMITS = (800, 200, 500, 400, 800)


@dataclass(frozen=True)
class MessageText:
    links: Links
    settings: SlackSettings | None = None

    def template(self) -> Template | None:
        """It is read each time, so an edit needs no restart. Raises InputError."""
        file = self.settings.template if self.settings else None
        return Template(file, VARIABLES, lambda text: escaped(text, 800), {"link": link}) if file else None

    def custom_text(self, case: Case) -> str | None:
        """An error in the template must not stop the message."""
        try:
            template = self.template()
            return template.render(variables_of(case, self.links)) if template else None
        except InputError as error:
            _log.warning("Incident %s: the usual text takes the place of slack.template: %s", case.id, error)
            return None

    def finding(self, case: Case) -> list[Block]:
        if own := self.custom_text(case):
            return [section(own)]
        five = zip(outline.five_lines(case.report), _FIVE_LIMITS, strict=True) if case.report else ()
        past = {"Do next": "It advised"} if case.resolved_at or case.is_overruled else {}
        return lines("", (f"*{past.get(label, label)}:* {escaped(line, limit)}" for (label, line), limit in five))

    def history_and_runbooks(self, case: Case) -> list[Block]:
        """What helped before, and what to read."""
        told = []
        for past in case.similar[:1]:
            often = f" ({case.recurrences} times in all)" if case.recurrences > 1 else ""
            when = link(f"{past.started_at:%Y-%m-%d %H:%M} UTC", self.links.page(past.id))
            told.append(f"*Seen before:* {when}{often}, with {escaped(past.why, 200)}.")
            if past.misled:
                told.append(":warning: A person marked that report as wrong, so this one may be too.")
            told += [
                f"*{label}:* {escaped(text, 400)}"
                for label, text in (("The cause then", past.cause), ("The fix then", past.fix))
                if text
            ]
        runbooks = [link("the alert's own", case.runbook_url)] if is_usable(case.runbook_url) else []
        if case.runbook_url and not runbooks:
            runbooks.append(escaped(case.runbook_url, 200))
        if case.runbook:
            runbooks.append(link(case.runbook.title, self.links.runbook(case.runbook)))
        return [*lines("", told), *lines("*Runbook:* ", filter(None, [" · ".join(runbooks)]))]
