"""`investigator playbooks`."""

from collections.abc import Iterable
from pathlib import Path

from rich.box import SIMPLE_HEAD
from rich.table import Column, Table

from connectors.core.errors import InputError
from investigator.analysis.gather.conventions import read_conventions
from investigator.analysis.gather.playbooks import (
    convention_files,
    playbook_files,
    read_all,
    read_playbook,
    shipped_playbooks,
)
from investigator.cli.output import console, print_error
from investigator.domain import wording
from investigator.domain.playbook import PlaybookHypothesis
from investigator.domain.settings import Settings
from investigator.render.terminal import plain


def list_playbooks(settings: Settings) -> None:
    rows = {playbook.name: (playbook, "shipped") for playbook in shipped_playbooks()}
    for file, own in (read_all(playbook_files(settings.playbooks)) if settings.playbooks else {}).items():
        rows[own.name] = (own, f"{file}, in place of the shipped one" if own.name in rows else str(file))
    columns = (Column(heading, overflow="fold") for heading in ("Playbook", "Hypotheses", "About", "From"))
    table = Table(*columns, box=SIMPLE_HEAD, pad_edge=False)
    for name, (playbook, origin) in sorted(rows.items()):
        count = str(_count(playbook.hypotheses)) if playbook.enabled else "off"
        table.add_row(*map(plain, (name, count, playbook.description, origin)))
    console(200).print(table)


def check_playbooks(paths: list[Path], settings: Settings) -> int:
    """Prints the first mistake in each file, and returns the exit status."""
    noun = "playbook" if paths or settings.playbooks else "built-in playbook"
    paths = paths or [settings.playbooks or Path(__file__).parents[1] / "playbooks" / "diagnostics"]
    found = list(dict.fromkeys(file for path in paths for file in playbook_files(path)))
    conventions = [file for path in paths for file in convention_files(path)]
    conventions += (named := [file for file in found if file in convention_files(file.parent.parent)])
    found = [file for file in found if file not in named]
    if not found and not conventions:
        raise InputError.at(paths[0], None, "it holds no .yaml file")
    mistakes = 0
    for file in (*found, *conventions):
        try:
            read_playbook(file) if file in found else read_conventions(file)
        except InputError as error:
            print_error(error)
            mistakes += 1
    if mistakes:
        return 2
    others = f" and {wording.counted(len(conventions), 'file')} of conventions" if conventions else ""
    print(f"No mistakes in {wording.counted(len(read_all(found)), noun)}{others}.")
    return 0


def _count(hypotheses: Iterable[PlaybookHypothesis]) -> int:
    return sum(1 + _count(hypothesis.children) for hypothesis in hypotheses)
