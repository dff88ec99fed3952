"""Reports go to standard output. Progress and errors go to standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

from rich.console import Console, RenderableType
from rich.text import Text

from investigator.domain import wording

if TYPE_CHECKING:
    from investigator.domain.bookmark import Bookmark
    from investigator.domain.report import Answer, Report

_STAGE_LABELS = {
    "define": "reading the alert",
    "gather": "gathering metrics, traces and logs",
    "detect": "comparing with the baseline",
    "hypothesize": "ranking the suspects",
    "probe": "probing the leading suspects",
    "revise": "revising the ranking",
    "follow": "measuring the rest of the incident",
    "conclude": "writing the report",
    "locate": "reading the repository",
    "publish": "saving",
    **dict.fromkeys(("convene", "restate", "propose", "explore", "challenge"), "asking the model"),
}


def print_error(error: object) -> None:
    print(f"error: {wording.printable(str(error))}", file=sys.stderr)


def print_warning(warning: str) -> None:
    print(f"warning: {wording.printable(warning)}", file=sys.stderr)


class Output:
    def __init__(self, form: Literal["text", "json", "markdown"]) -> None:
        self._form = form
        self._printed = False

    def report(self, report: "Report") -> None:
        if self._form == "json":
            print(report.model_dump_json(ensure_ascii=True), flush=True)
        elif self._form == "markdown":
            from investigator.render.markdown import to_markdown

            print(("\n---\n\n" if self._printed else "") + to_markdown(report), end="", flush=True)
        else:
            self._text(report)
        self._printed = True

    def first_report(self, report: "Report") -> None:
        """A person reads it while the model works. A program gets one report, at the end."""
        if self._form == "text":
            self.report(report)

    def last_report(self, report: "Report", first: "Report") -> None:
        from investigator.render import terminal

        if self._form != "text":
            self.report(report)
        elif report.model:
            _print(terminal.additions(report, first))

    def answer(self, answer: "Answer") -> None:
        from investigator.render import terminal

        _print(answer.model_dump_json(ensure_ascii=True) if self._form == "json" else terminal.answer(answer))

    def bookmark(self, found: "Bookmark") -> None:
        from investigator.render import terminal

        _print(found.model_dump_json(ensure_ascii=True) if self._form == "json" else terminal.opened(found.evidence))

    @contextmanager
    def progress(self, subject: str) -> Iterator[Callable[[str], None]]:
        """A spinner that names the stage under way. It shows only on a terminal."""
        label = wording.one_line(subject, 60)
        if not sys.stderr.isatty():
            yield lambda _: None
            return
        with Console(stderr=True).status(Text(f"{label}: loading")) as status:
            yield lambda stage: status.update(Text(f"{label}: {_STAGE_LABELS.get(stage, stage)}"))

    @contextmanager
    def counting(self, number: int, total: int) -> Iterator[None]:
        """A counter on a terminal. Unlike the spinner it needs no thread, so the process can fork under it."""
        text = f"Investigating {number} of {total}" if sys.stderr.isatty() else ""
        print(text, end="", file=sys.stderr, flush=True)
        try:
            yield
        finally:
            print(f"\r{' ' * len(text)}\r" if text else "", end="", file=sys.stderr, flush=True)

    def _text(self, report: "Report") -> None:
        from investigator.render import terminal

        console = _console()
        if self._printed:
            console.rule(style="dim")
        if console.is_terminal:
            console.print(terminal.opening_table(report))
        else:
            print("\n".join(line.plain.rstrip() for line in terminal.opening(report)))
        _print(terminal.body(report))


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else 120, highlight=False)


def _print(shown: RenderableType) -> None:
    """A string goes out as it is. In a pipe, no line is padded."""
    if isinstance(shown, str):
        print(shown, flush=True)
    elif (console := _console()).is_terminal:
        console.print(shown)
    else:
        with console.capture() as captured:
            console.print(shown)
        print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)
