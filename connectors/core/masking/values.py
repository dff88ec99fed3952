"""Whether a value looks like a secret, or like a placeholder, a measurement or a message."""

import re
from itertools import pairwise

from connectors.core.masking.names import Sensitivity, sensitivity_of
from connectors.core.masking.rule import MASK, compiled
from connectors.core.masking.vocabulary import COMMON_PAIRS, ERROR_WORDS, KNOWN, OPENERS, STATES

MAX_JUDGED = 400  # Characters of a value. Judging no more keeps masking linear in time.

_UUID = r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_PLACEHOLDER = (
    rf"(?i){MASK}|[*#?.\u2022\u2026_ -]*|x{{3,}}|\$\d{{1,3}}|\?\d{{1,3}}|[:@]p?\d{{1,3}}|%[svq]|%\(\w+\)s"
    r"|[$#]\{[\w.-]+\}|\$\(\w+\)|\$?\{\{[^{}]*\}\}|\{\d*\}|(?-i:\$[A-Z]+_[A-Z_]+|DEFAULT)|<[a-z _-]+>|\[object object\]"
)
_PARAMETER = r"[:@$]([\w.]+)|\{([\w.]+)\}"
_PATH = r"(?:~|\.{1,2})?/(?:[a-z][a-z0-9._-]*(?:/[\w.@-]*)*|(?:Users|Library)/\S*)?"
# A secret may start with a slash too.
_USUAL_PATH = (
    r"(?:~|\.{1,2})/[\w./@-]*|/(?:(?:etc|run|var|home|srv|opt|usr|tmp|root|mnt|dev|proc|app|data|code|src|builds?|work"
    r"|workspace|vault|secrets?|conf|config|certs|Users|Library)(?:/[\w.@-]*)*)?"
)
_MEASUREMENT = r"-?\d{1,3}|-?\d+\.\d+|\d{1,6}(?:\.\d+)?(?:[nu\u00b5m]?s|[mhd%])(?:[\d.]+[ms])*|\d+/\d+"
_ADDRESS = r"[a-z][a-z0-9+]*://\S*|\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?|[a-z][a-z0-9.-]*:\d{2,5}"
_VERSION = r"v?\d+(?:\.\d+)+(?:[+-][\w.-]+)?|v\d+|\d{4}-\d\d-\d\d(?:T[\d:.+Z-]+)?"
_ALGORITHM = (
    r"(?i)(?:(?:hmac|scram)[_-]?)?(?:sha|md|aes|[ehpr]s|rsa|ed|utf|base|oauth|asn|pbkdf|argon|pkcs|tlsv?|x|ipv|http|ntlmv)"
    r"[_-]?\d[\d_.-]*(?:id|mb4)?|bf|hex|bcrypt"
)
_RESOURCE_NAME = r"[a-z][a-z0-9]*(?:[./-][a-z0-9]+)+|[A-Z]{2,}-\d+"
_IN_A_NAMESPACE = r"[a-z][a-z-]*/[a-z][a-z0-9.]*(?:-[a-z0-9.]+)+"  # As Kubernetes names a Secret.
_CLASS_NAME = r"[\w.$]*(?:Error|Exception)|AADSTS\d+"
_WORDS = r"[A-Za-z]+(?:(?:[ _./'-]|::)[A-Za-z]+)*"
_WORD = re.compile(r"[A-Z]?[a-z]+(?:'t)?|[A-Z]+(?![a-z])")
_COMPLAINT = (
    r"(?i)(?:(?:(?:this|the|your) )?(?:(?:password|field|value|size|length|string) ){1,2})?"
    r"(?:(?:is |are )?(?:too (?:short|long|weak|common|simple|similar)|required|invalid|incorrect|missing)"
    r"|(?:must|should|cannot|can't|may not|does not|doesn't) (?:not )?(?:be|have|contain|include|match|meet)"
    r"|is not (?:valid|set|allowed|strong)|ensure this|please (?:enter|provide|choose))\b.*"
)
_NO_PASSWORD = ("required", "missing", "invalid", "expired", "empty", "unset", "undefined")


def _is(pattern: str, value: str) -> bool:
    return compiled(pattern).fullmatch(value) is not None


def is_secret(sensitivity: Sensitivity, value: str) -> bool:
    """For a value whose ends are known: it is in quotes, or is a field of its own."""
    value = value[:MAX_JUDGED]
    if sensitivity in (Sensitivity.RANDOM, Sensitivity.KEY):
        if _is(_UUID, value):
            return sensitivity is Sensitivity.RANDOM
        return looks_random(value) and not compiled(r"/?[a-z_-]{3,}[:/]").match(value)
    if sensitivity is Sensitivity.DIGITS:
        return _is(r"\d[\d -]+\d|(?=.*\d)[A-Z0-9-]{6,}", value)
    if sensitivity is Sensitivity.MIXED:
        return (looks_like_password(value) or _is(r"[a-z]{16,}|[A-Z]{16,}", value)) and not is_placeholder(value)
    if sensitivity is Sensitivity.TOKEN and _is(_IN_A_NAMESPACE, value):
        return looks_random(value)
    if (_is(_USUAL_PATH, value) and not looks_random(value)) or _is(_COMPLAINT, value):
        return False
    if sensitivity is Sensitivity.PASSWORD:
        return not (_is_substitute(value) or _bare_word(value) in STATES or _bare_word(value) in _NO_PASSWORD)
    # A made-up secret has hyphens between its words, as in `not-a-secret`.
    is_error = "-" not in value and describes_error(value, unknown=value.count(" ") // 2)
    return not (is_error or is_placeholder(value) or _is(_MEASUREMENT, value))


def _bare_word(value: str) -> str:
    return value.strip("[]()<>*").lower()


def _is_substitute(value: str) -> bool:
    """A bound parameter, a variable or a mask."""
    if _is(_PLACEHOLDER, value):
        return True
    parameter = compiled(_PARAMETER).fullmatch(value)
    name = parameter and (parameter[1] or parameter[2])
    return bool(name and not name[-1].isdigit() and sensitivity_of(name))


def is_placeholder(value: str) -> bool:
    """Whether it stands where a value would: a bound parameter, a variable, another tool's mask, or a state."""
    return (word := _bare_word(value)) in STATES or word in ERROR_WORDS or _is_substitute(value)


def is_given(value: str) -> bool:
    """For a place where no message can be, such as the password of a URL."""
    return not (_is_substitute(value) or _bare_word(value) in ("redacted", "filtered", "masked", "hidden", "null"))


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


def is_resource_name(value: str) -> bool:
    return _is(_RESOURCE_NAME, value) and not is_unreadable(value)


def _is_known(word: str) -> bool:
    stems = (word.removesuffix(ending) for ending in ("", "s", "es", "d", "ed", "ing"))
    return len(word) == 1 or any(stem in KNOWN or f"{stem}e" in KNOWN for stem in stems)


def is_error_english(value: str, unknown: int = 0) -> bool:
    """Whether it is made of the words of error messages, but for so many `unknown` ones."""
    return _is(_WORDS, value) and sum(not _is_known(word.lower()) for word in _WORD.findall(value)) <= unknown


def describes_error(value: str, unknown: int = 0) -> bool:
    """As `invalid_grant`, `TimeoutError` and `ECONNRESET` do."""
    if _is(r"E(?:CONN|NO|ACCES|PERM|PIPE|TIMED|HOST|NET|AI_|ADDR)[A-Z]*", value):
        return True
    return any(word.lower() in ERROR_WORDS for word in _WORD.findall(value)) and is_error_english(value, unknown)


def is_unreadable(value: str) -> bool:
    """Whether its letters were drawn by chance. Then over half of their pairs are rare in words."""
    if len(value) < 6 or is_error_english(value):
        return False
    runs = compiled(r"[a-z0-9]+").findall(value[:64].lower())
    pairs = [before + after for run in runs for before, after in pairwise(run) if not (before + after).isdigit()]
    return sum(pair not in COMMON_PAIRS for pair in pairs) >= max(2, 0.27 * len(pairs))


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
    if len(value) < 10 or not _is(r"[\w+/=.~:%|$!*-]+", value := value[:MAX_JUDGED]):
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
