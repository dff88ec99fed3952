"""Making a database's text fit to keep. Literals and comments can hold personal data that no pattern would find."""

from connectors.core.masking import Masker
from connectors.postgres.tokens import tokens

_MAX_STATEMENT = 500
_MAX_PLAN = 4000
_MAX_READ = 50_000
_REPLACEMENTS = {"string": "?", "number": "?", "mask": "?", "comment": " "}


class Redactor:
    def __init__(self, masker: Masker) -> None:
        self._masker = masker

    def statement(self, sql: str) -> str:
        return self.text(" ".join(_without_literals(sql).split()))

    def plan(self, text: str) -> str:
        return self.text(_without_literals(text), _MAX_PLAN)

    def text(self, text: str, limit: int = _MAX_STATEMENT) -> str:
        masked = self._masker.text(text)
        return masked if len(masked) <= limit else masked[: limit - 1] + "…"


def _without_literals(sql: str) -> str:
    return "".join(_REPLACEMENTS.get(kind, text) for kind, text in tokens(sql[:_MAX_READ]))
