"""Whether a value looks like a secret, or like a placeholder, a measurement or a message."""

import re
from itertools import pairwise

from connectors.core.masking.names import Holds, holds
from connectors.core.masking.rule import MASK, compiled
from connectors.core.masking.vocabulary import OPENERS, STATES, TROUBLE

JUDGED = 400  # Characters of a value. Judging no more keeps masking linear in time.

_UUID = r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_PLACEHOLDER = (
    rf"(?i){MASK}|[*#?.\u2022\u2026_ -]*|x{{3,}}|\$\d{{1,3}}|\?\d{{1,3}}|[:@]p?\d{{1,3}}|%[svq]|%\(\w+\)s"
    r"|[$#]\{[\w.-]+\}|\$\(\w+\)|\$?\{\{[^{}]*\}\}|\{\d*\}|(?-i:\$[A-Z]+_[A-Z_]+|DEFAULT)|<[a-z _-]+>|\[object object\]"
)
_PARAMETER = r"[:@$]([\w.]+)|\{([\w.]+)\}"
_PATH = r"(?:~|\.{1,2})?/(?:[a-z][a-z0-9._-]*(?:/[\w.@-]*)*|(?:Users|Library)/\S*)?"
_MEASUREMENT = r"-?\d{1,3}|-?\d+\.\d+|\d+(?:\.\d+)?(?:[nu\u00b5m]?s|[mhd%])(?:[\d.]+[ms])*|\d+/\d+"
_ADDRESS = r"[a-z][a-z0-9+]*://\S*|\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?|[a-z][a-z0-9.-]*:\d{2,5}"
_VERSION = r"v?\d+(?:\.\d+)+(?:[+-][\w.-]+)?|v\d+|\d{4}-\d\d-\d\d(?:T[\d:.+Z-]+)?"
_ALGORITHM = (
    r"(?i)(?:(?:hmac|scram)[_-]?)?(?:sha|md|aes|[ehpr]s|rsa|ed|utf|base|oauth|pbkdf|argon|pkcs|tlsv?|x|ipv|http|ntlmv)"
    r"[_-]?\d[\d_.-]*(?:id|mb4)?|bf|hex|bcrypt"
)
_RESOURCE_NAME = r"[a-z][a-z0-9]*(?:[./-][a-z0-9]+)+|[A-Z]{2,}-\d+"
_IN_A_NAMESPACE = r"[a-z][a-z-]*/[a-z][a-z0-9.]*(?:-[a-z0-9.]+)+"  # As Kubernetes names a Secret.
_CLASS_NAME = r"[\w.$]*(?:Error|Exception)"
_WORDS = r"[A-Za-z]+(?:(?:[ _./'-]|::)[A-Za-z]+)*"
_WORD = re.compile(r"[A-Z]?[a-z]+(?:'t)?|[A-Z]+(?![a-z])")
_COMPLAINT = r"(?i)(?:is|are|must|should|cannot|can't|may|does|doesn't|has|too|this|the|ensure|please|size|field) .+"


def _is(pattern: str, value: str) -> bool:
    return compiled(pattern).fullmatch(value) is not None


def is_secret(held: Holds, value: str) -> bool:
    """For a value whose ends are known: it is in quotes, or is a field of its own."""
    value = value[:JUDGED]
    if held in (Holds.RANDOM, Holds.KEY):
        if _is(_UUID, value):
            return held is Holds.RANDOM
        return looks_random(value) and not compiled(r"/?[a-z_-]{3,}[:/]").match(value)
    if held is Holds.DIGITS:
        return _is(r"\d[\d -]+\d|(?=.*\d)[A-Z0-9-]{6,}", value)
    if held is Holds.MIXED:
        return (looks_like_password(value) or _is(r"[a-z]{16,}|[A-Z]{16,}", value)) and not is_placeholder(value)
    if held is Holds.TOKEN and _is(_IN_A_NAMESPACE, value):
        return looks_random(value)
    if is_placeholder(value) or (_is(_PATH, value) and not looks_random(value)) or _is_complaint(value):
        return False
    return held is Holds.PASSWORD or not (
        _is(_MEASUREMENT, value) or (tells_of_trouble(value) and _is_one_phrase(value))
    )


def _is_one_phrase(value: str) -> bool:
    """A made-up secret has hyphens between its words, as in `not-a-secret`."""
    return "-" not in value


def _is_complaint(value: str) -> bool:
    """What a validator says of a field, under the field's name."""
    words = value.lower().rstrip(".").split()
    is_about_a_rule = any(word in TROUBLE or word in ("least", "characters", "match", "taken") for word in words)
    return is_about_a_rule and (_is(_COMPLAINT, value) or all(word in TROUBLE or word in OPENERS for word in words))


def is_placeholder(value: str) -> bool:
    """Whether it stands where a value would: a bound parameter, a variable, another tool's mask, or a state."""
    if _is(_PLACEHOLDER, value) or (word := value.strip("[]()<>*").lower()) in STATES or word in TROUBLE:
        return True
    parameter = compiled(_PARAMETER).fullmatch(value)
    return bool(parameter and (name := parameter[1] or parameter[2]) and not name[-1].isdigit() and holds(name))


def is_given(value: str) -> bool:
    return not is_placeholder(value)


def is_credential(value: str) -> bool:
    """For what follows a scheme such as `Bearer`, where a message may go on instead."""
    word = value.rstrip(".:").lower()
    return not (
        is_placeholder(word) or word in OPENERS or word in ("token", "scheme", "auth", "authentication", "header")
    )


def is_technical(value: str) -> bool:
    """A number with its unit, an address, a version, an algorithm or an exception's class."""
    return any(_is(pattern, value) for pattern in (_MEASUREMENT, _ADDRESS, _VERSION, _ALGORITHM, _CLASS_NAME))


def is_algorithm(value: str) -> bool:
    return _is(_ALGORITHM, value)


def is_words(value: str) -> bool:
    return _is(_WORDS, value) and not looks_random(value)


def tells_of_trouble(value: str) -> bool:
    """As `invalid_grant`, `TimeoutError` and `ECONNRESET` do."""
    return is_words(value) and (
        any(word.lower() in TROUBLE for word in _WORD.findall(value))
        or _is(r"E(?:CONN|NO|ACCES|PERM|PIPE|TIMED|HOST|NET|AI_|ADDR)[A-Z]*", value)
    )


def looks_like_password(value: str) -> bool:
    """Letters with digits or symbols, which no word of a sentence has."""
    if len(value) < 6 or " " in value:
        return False
    if looks_random(value):
        return True
    is_mixed = compiled(r"[A-Za-z]").search(value) and compiled(r"[\d!@#$%^&*]").search(value)
    return bool(is_mixed) and not (is_technical(value) or _is(_RESOURCE_NAME, value) or _is(_PATH, value))


def looks_random(value: str) -> bool:
    """Whether a program made it. Words and numbers change between letters, digits and capitals far less often."""
    if len(value) < 10 or not _is(r"[\w+/=.~:%|$!*-]+", value := value[:JUDGED]):
        return False
    if _is(_UUID, value):
        return True
    if _is(_ADDRESS, value) or _is(_CLASS_NAME, value):
        return False
    for run in compiled(r"[A-Za-z0-9]{10,}").findall(value):
        numbers = compiled(r"\d+").findall(run)
        if not run.isdigit() and (len(numbers) >= 3 or (len(run) >= 12 and sum(map(len, numbers)) >= 4)):
            return True
    classes = [character.islower() + 2 * character.isdigit() for character in value[:48] if character.isalnum()]
    changes = sum(before != after for before, after in pairwise(classes))
    return len(classes) >= 12 and 0 in classes and 1 in classes and changes >= 0.42 * len(classes)
