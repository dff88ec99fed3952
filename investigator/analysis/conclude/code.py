"""The line and the commit, as part of a report."""

from collections.abc import Iterator
from urllib.parse import quote

from connectors.git.repository import Commit
from investigator.domain import wording
from investigator.domain.hypothesis import Hypothesis
from investigator.domain.report import Evidence, EvidenceContent, Gap, Report
from investigator.domain.source_context import CodeSearch, SourceContext, Tie

# Each tie's share of its mechanism, and its words. A change to a caller is often innocent.
_TIES: dict[Tie, tuple[float, str]] = {
    "line": (0.9, "changed that line"),
    "function": (0.8, "changed that function"),
    "stack": (0.6, "changed a caller in the stack"),
    "only": (0.8, "is the only one in this release"),
}
_LINE_ALONE = 0.8  # A fault may lie before the line at which it shows.


def with_code(report: Report, search: CodeSearch | None, threshold: float) -> Report:
    """It adds detail below the leading cause, and changes no score."""
    gaps = [*report.gaps, *([Gap(source="git", reason=search.gap)] if search and search.gap else [])]
    code, lead = search.code if search else None, report.lead
    if code is None or lead is None or lead.service != code.service:
        return report.model_copy(update={"gaps": gaps})
    numbered = enumerate(_evidence(code), len(report.evidence) + 1)
    evidence = [Evidence(id=f"E{number}", **dict(piece)) for number, piece in numbered]
    added = {"code": code, "gaps": gaps, "evidence": [*report.evidence, *evidence]}
    mechanisms = (node for node in report.hypotheses if (node.service, node.kind) == (lead.service, lead.kind))
    if (parent := next(mechanisms, None)) is None or not (code.place or code.suspect):
        return report.model_copy(update=added)
    confidence = round(parent.confidence * (_TIES[code.tie][0] if code.tie else _LINE_ALONE), 3)
    node = Hypothesis(
        id=f"H{len(report.hypotheses) + 1}",
        parent=parent.id,
        description=wording.one_line(claim_of(code), 300),
        confidence=confidence,
        status="confirmed" if confidence >= threshold and not code.is_assumed else "investigating",
        evidence_for=[piece.id for piece in evidence],
        evidence_against=[],
        service=lead.service,
        kind=lead.kind,
        group=parent.group,
    )
    tree = list(report.hypotheses)
    tree.insert(tree.index(parent) + 1, node)
    summary = report.summary.model_copy(update={"what": f"{report.summary.what} {node.description}."})
    return report.model_copy(update=added | {"hypotheses": tree, "summary": summary})


def claim_of(code: SourceContext) -> str:
    assumed = ", if the latest commit is what runs" if code.is_assumed else ""
    where = f"It is raised at {code.place}{assumed}" if code.place else ""
    if code.suspect is None or code.tie is None:
        return where
    commit = f"{_named(code.suspect)} {_TIES[code.tie][1]}"
    return f"{where}, and commit {commit}" if where else f"Commit {commit}"


def _evidence(code: SourceContext) -> Iterator[EvidenceContent]:
    at, web = code.commit[:10], code.web
    if (place := code.place) and (blame := code.blame):
        inside = f", in {place.function}," if place.function else ""
        yield EvidenceContent(
            summary=f"{place}{inside} was last changed by commit {_named(blame)}, on {blame.time:%Y-%m-%d}",
            source="git",
            query=f"git blame -w -M -L{place.line},{place.line} {at} -- {place.file}",
            link=web and f"{web}/blame/{code.commit}/{quote(place.file)}#L{place.line}",
            detail=place.excerpt,
        )
    if code.good and code.commits:
        count = wording.counted(code.commit_count, "commit")
        yield EvidenceContent(
            summary=f"The release has {count}, from {code.good[:10]} to {at}",
            source="git",
            query=f"git log {code.good[:10]}..{at}",
            link=web and f"{web}/compare/{code.good}...{code.commit}",
            detail="\n".join(f"{commit.short} {commit.subject} ({commit.author})" for commit in code.commits),
        )
    if place and code.callers:
        yield EvidenceContent(
            summary=f"{place.function} is called at {wording.listed(code.callers)}",
            source="git",
            query=f"git grep -nw {place.function} {at}",
            detail="\n".join(f"{caller}: {caller.excerpt}" for caller in code.callers),
        )


def _named(commit: Commit) -> str:
    return f'{commit.short} ("{wording.one_line(commit.subject, 72)}")'
