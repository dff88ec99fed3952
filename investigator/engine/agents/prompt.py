"""A prompt that is cut to a budget, by leaving out the lines that matter least."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from connectors.core.masking import Masker
from investigator.domain import wording

_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^ ]")
_TEMPLATE_TOKENS = 30  # What a chat template puts around two messages.
_LONGEST_WORD = 13  # A longer run of letters is no word, and a tokenizer takes it in twos.
_LINE = 450


@dataclass(frozen=True)
class PromptLine:
    text: str
    rank: float = 0  # The lowest is the last to be left out.
    is_code: bool = False  # Its spaces matter, and no line may be left out of the middle.


@dataclass(frozen=True)
class Prompt:
    instructions: str  # Ours alone. Nothing from an incident goes in here.
    lines: Sequence[PromptLine]

    def within(self, budget: int, masker: Masker) -> str:
        """The lines that fit beside the instructions, masked, in their order."""
        room, kept = budget - tokens_in(self.instructions) - _TEMPLATE_TOKENS, {}
        is_full = False
        for index, line in sorted(enumerate(self.lines), key=lambda numbered: numbered[1].rank):
            text = masker.text(line.text)
            text = text[:_LINE] if line.is_code else wording.one_line(text, _LINE)
            while line.rank == 0 and len(text) > _LINE // 8 and tokens_in(text) > room // 2:
                text = wording.one_line(text, len(text) // 2)
            size = tokens_in(text) + 1 + line.is_code
            is_full = is_full or (line.is_code and size > room)
            if size <= room and not (line.is_code and is_full):
                kept[index], room = text, room - size
        return "\n".join(kept[index] for index in sorted(kept))


def ranked(texts: Iterable[str], first: float, step: float = 0.1) -> list[PromptLine]:
    return [PromptLine(text, first + index * step) for index, text in enumerate(texts)]


def tokens_in(text: str) -> int:
    """An estimate that errs high, since we cannot know the model's tokenizer. Many take each digit alone."""

    def size(piece: str) -> int:
        if not piece.isascii():
            return len(piece.encode(errors="replace"))
        return math.ceil(len(piece) / (2 if piece.isupper() or len(piece) > _LONGEST_WORD else 4))

    return sum(map(size, _PIECE.findall(text)))
