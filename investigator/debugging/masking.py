"""Masking a program's values and its source."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from io import BytesIO
from tokenize import detect_encoding

from connectors.core.masking import Masker
from connectors.git.repository import Repository
from investigator.domain import wording
from investigator.domain.recorded_run import ChainStep

_WIDTH = 600


def masked_value(masker: Masker, expression: str, value: str) -> str:
    """A variable's name may be all that shows it to be a secret."""
    lead = "".join(re.findall(r"[^\W\d]\w*", expression)[-1:]) + " = "
    masked = masker.text(lead + value)
    masked = masked.removeprefix(lead) if masked.startswith(lead) else masker.text(value)
    return wording.cut(wording.printable(masked).replace("\n", " "), _WIDTH)  # A string's spaces are a part of it.


def masked_chain(masker: Masker, chain: Sequence[ChainStep]) -> tuple[list[ChainStep], Masker]:
    """A secret has its telling name in only some of the steps. The masker that is returned knows it under any."""
    named = (
        masked_value(masker, step.expression, text) for step in chain for text in (step.value, step.before) if text
    )
    masker = masker.knowing(named)
    return [_masked_step(masker, step) for step in chain], masker


def _masked_step(masker: Masker, step: ChainStep) -> ChainStep:
    masked = {
        "value": step.value and masked_value(masker, step.expression, step.value),
        "before": step.before and masked_value(masker, step.expression, step.before),
        "refused": step.refused and masker.text(step.refused),
        "source": wording.one_line(masker.text(step.source), 200),
        "expression": wording.one_line(masker.text(step.expression), 200),
    }
    return step.model_copy(update=masked)


def read_sources(repository: Repository, tree: str, paths: Collection[str]) -> dict[str, str]:
    files = {path: entry for path, entry in repository.files(tree).items() if path in paths}
    texts = (_decoded(data).replace("\r\n", "\n") for data in repository.read_all(list(files.values())))
    return dict(zip(files, texts, strict=True))


def _decoded(source: bytes) -> str:
    """A Python file may name its encoding. A byte order mark is kept, since a rerun may need the text as it was."""
    with suppress(SyntaxError, LookupError, ValueError):
        return source.decode(detect_encoding(BytesIO(source).readline)[0].removesuffix("-sig"))
    return source.decode(errors="replace")


def masked_source(masker: Masker, text: str) -> str:
    """With each line at its own number, though a key that spans lines becomes one mask."""
    lines, masked = text.split("\n"), masker.text(text)
    if masked.count("\n") + 1 == len(lines):
        return masked
    kept = set(masked.split("\n"))
    # A secret within a line keeps its own mask, by which it is known under other names.
    singly = (line if line in kept else masker.text(line) for line in lines)
    return "\n".join(line if line in kept else "[masked]" for line in singly)
