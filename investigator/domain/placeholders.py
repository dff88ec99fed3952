"""`$name` and `${name|fallback}` in a playbook's texts and queries."""

import re
from collections.abc import Callable, Mapping

_PLACEHOLDER = re.compile(r"\$\$|\$([a-z_]+)|\$\{([a-z_]+)(?:\|([^}]*))?\}")
# Only such a value goes into a command: no shell expands it, however it is quoted, and none takes it for an option.
PLAIN = re.compile(r"\w[\w.+:@/-]*", re.ASCII)


def names_in(text: str) -> list[str]:
    return [bare or braced for bare, braced, _ in _PLACEHOLDER.findall(text) if bare or braced]


def can_fill(text: str, facts: Mapping[str, str]) -> bool:
    found = _PLACEHOLDER.finditer(text)
    return all(match[0] == "$$" or match[3] is not None or facts.get(match[1] or match[2]) for match in found)


def fill_command(command: str, facts: Mapping[str, str | None]) -> str | None:
    """None if a value is missing, or is not safe to paste into a shell."""
    plain = {name: value for name, value in facts.items() if value and PLAIN.fullmatch(value)}
    return fill(command, plain) if can_fill(command, plain) else None


def fill(text: str, facts: Mapping[str, str], escape: Callable[[str], str] = str) -> str:
    """Values come from telemetry, so they are never searched for placeholders themselves."""

    def value(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if name is None:
            return "$"
        return escape(facts[name]) if facts.get(name) else f"(unknown {name})" if match[3] is None else match[3]

    return _PLACEHOLDER.sub(value, text)
