"""Which runbook fits a report. None is better than one for another service or another fault."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import quote

from investigator.domain import wording
from investigator.domain.alert import Alert
from investigator.domain.case import Runbook
from investigator.domain.exhibits import Exhibits
from investigator.domain.hypothesis import Kind
from investigator.domain.report import SURE_OF_KIND, Report
from investigator.memory.runbooks import Document, RunbookSettings, index, searchable

# What people call each kind of fault in a title. A plural counts too.
_WORDS: dict[Kind, tuple[str, ...]] = {
    "code": ("exception", "bug", "stack trace", "panic", "bad deploy", "bad release"),
    "config": ("config", "configuration", "setting", "credential", "certificate", "rate limit", "image pull"),
    "cpu": ("cpu", "throttling"),
    "memory": ("memory", "oom", "oomkilled", "heap"),
    "disk": ("disk", "volume", "inode"),
    "network": ("network", "dns", "packet loss", "ingress"),
    "database": (
        "database",
        "db",
        "postgres",
        "postgresql",
        "mysql",
        "sql",
        "lock",
        "deadlock",
        "pool",
        "index",
        "slow query",
    ),
    "dependency": ("third party", "provider", "vendor"),
    "crash": ("crash", "crashing", "crashloop", "crashloopbackoff", "down", "restart"),
    "traffic": ("traffic", "surge", "spike", "overload", "retry storm"),
    "node": ("node",),
}
_OF_ONE_FAULT = (
    "lock",
    "deadlock",
    "pool",
    "index",
    "credential",
    "certificate",
    "rate limit",
    "image pull",
    "setting",
)
# Names of exceptions, tables and settings, which no other fault's runbook would hold by chance.
_NAME = re.compile(r"\b(?:[A-Z]+[a-z]+[A-Z]\w+|[A-Za-z]\w*_\w+)\b")
_IN_HEADING, _IN_TEXT = 3, 1
_ENOUGH = 3
_MOST_ALERTS = 20


@dataclass(frozen=True)
class _Sought:
    service: str | None
    kind: Kind | None
    alerts: Sequence[str]
    names: Sequence[str]
    told: str  # The cause in words, as `searchable` text.
    others: Sequence[str]  # The services that are not the cause.


def runbook_for(report: Report, alerts: Sequence[Alert], settings: RunbookSettings) -> Runbook | None:
    sought = _sought(report, alerts)
    fits = [(*_fit(each, sought), each) for each in index(settings.folder).values()]
    score, reasons, best = max(fits, key=lambda fit: (fit[0], -len(fit[2].text)), default=(0, [], None))
    if best is None or score < _ENOUGH:
        return None
    url = settings.url and f"{settings.url.rstrip('/')}/{quote(best.path)}"
    return Runbook(title=best.title, path=best.path, url=url, why=f"it names {wording.listed(reasons)}")


def _sought(report: Report, alerts: Sequence[Alert]) -> _Sought:
    lead, exhibits = report.lead, report.exhibits or Exhibits()
    service = lead.service if lead else next((each.service for each in report.subjects), None)
    told = " ".join(filter(None, [*(lead.details if lead else ()), exhibits.particulars.error]))
    known = [
        *(each.service for each in report.chain),
        *(each.name for each in exhibits.map.nodes),
    ]
    return _Sought(
        service=service,
        kind=lead.kind if lead and lead.kind_confidence >= SURE_OF_KIND else None,
        alerts=list(dict.fromkeys(each.name for each in alerts))[:_MOST_ALERTS],
        names=list(dict.fromkeys(_NAME.findall(told))),
        told=searchable(told),
        others=[each for each in known if each != service],
    )


def _fit(document: Document, sought: _Sought) -> tuple[int, list[str]]:
    service = [sought.service] if sought.service else []
    stated = [(document.services, service), (document.alerts, sought.alerts), (document.kinds, [sought.kind or ""])]
    matched = [_first_match(patterns, names) for patterns, names in stated if patterns]
    if not all(matched):
        return 0, []
    found = dict.fromkeys(filter(None, matched), 2 * _IN_HEADING)  # The author's own word beats any guess.
    heading, own_words = document.heading, _WORDS.get(sought.kind or "unknown", ())
    for longer in (each for each in sought.others if not any(_has(searchable(own), each) for own in service)):
        heading = heading.replace(searchable(longer), " | ")  # payment-provider is not payment.
    names_it = any(_has(heading, each) for each in (*service, *sought.alerts))
    unnamed = heading.replace(searchable(sought.service or "|"), " ")
    topics = [word for words in _WORDS.values() for word in words if _has(unnamed, word)]
    if not found and (("|" in heading and not names_it) or (topics and not set(topics) & set(own_words))):
        return 0, []
    for each in (*service, *sought.alerts, *sought.names):
        if each not in found and _has(document.text, each):
            found[each] = _IN_HEADING if _has(heading, each) else _IN_TEXT
    on_topic = [word for word in topics if word in own_words]
    # Where the report says which fault of its kind this is, a runbook for another one does not fit.
    precise = [word for word in on_topic if _has(sought.told, word)]
    rivals = [word for word in on_topic if word in _OF_ONE_FAULT and any(_has(sought.told, w) for w in _OF_ONE_FAULT)]
    if rivals and not precise and not matched:
        return 0, []
    found |= dict.fromkeys(on_topic[:1], _IN_HEADING) | dict.fromkeys(precise, _IN_HEADING + 1)
    return sum(found.values()), sorted(found, key=lambda each: -found[each])


def _first_match(patterns: Iterable[str], names: Sequence[str]) -> str | None:
    return next((name for each in patterns for name in names if fnmatchcase(name.lower(), each.lower())), None)


def _has(text: str, phrase: str) -> bool:
    words = searchable(phrase)
    return bool(words.strip()) and (words in text or f"{words.rstrip()}s " in text)
