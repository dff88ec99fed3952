"""What the name of a field, a header, a flag or a column says about its value."""

import re
from enum import Enum, auto
from functools import lru_cache

from connectors.core.masking.rule import compiled
from connectors.core.masking.vocabulary import words


class Sensitivity(Enum):
    """The less certain the name, the more the value must look like a secret."""

    PASSWORD = auto()  # Any text.
    TOKEN = auto()  # Any text but a small number or an error message.
    DIGITS = auto()
    MIXED = auto()  # Letters with digits or symbols.
    RANDOM = auto()  # A long random string, or a UUID.
    KEY = auto()  # A long random string. A UUID under such a name mostly identifies a record.


_KEY_KINDS = (
    "api|access|private|priv|secret|account|signing|encryption|master|license|subscription|client|shared|auth|app"
    "|application|session|hmac|admin|integration|crypto|aes|jwt"
)
# These count at the end of any name, as in PGPASSWORD.
_ENDINGS = {
    Sensitivity.PASSWORD: r"pass(?:word|wd|phrase|code|wort)|pwd|pswd?|masterauth"
    r"|(?:db|user|admin|root|smtp|mail|ftp|ldap|proxy|auth|redis|mysql|pg|rabbitmq|default|store|key|require|ssh)pass",
    Sensitivity.TOKEN: rf"secret|token|authorization|cookies?|(?:{_KEY_KINDS})key|jsessionid|phpsessid|mnemonic",
    Sensitivity.DIGITS: r"cvv|cvc|(?:card|cc|account|socialsecurity)(?:number|num|no)|creditcard"
    r"|(?:security|verification|otp|mfa|2fa|pin|recovery)code",
    Sensitivity.MIXED: (
        r"credentials?|creds|(?:secret|security)answer|sess(?:ion)?(?:id)?|(?:password|secret|token|apikey)s"
    ),
    Sensitivity.RANDOM: r"signature|saml(?:response|request)|assertion|codeverifier|authcode"
    r"|authorizationcode",
}
# These count only as a whole word, or `bypass` and `shipping` would.
_LAST_WORDS = {
    **dict.fromkeys(("pass", "pw", "psk", "jwt"), Sensitivity.TOKEN),
    **dict.fromkeys(("pin", "otp", "totp", "ssn"), Sensitivity.DIGITS),
    **dict.fromkeys(("auth", "bearer", "csrf", "xsrf", "iban"), Sensitivity.MIXED),
    **dict.fromkeys(("sid", "sig", "salt", "hmac"), Sensitivity.RANDOM),
    "key": Sensitivity.KEY,
}
# Words after which a name still holds the secret, as in `password_confirmation`.
_SUFFIXES = (
    "confirmation|confirm|repeat|again|new|old|hash|digest|value|string|str|text|plaintext|plain|raw|encrypted|enc"
    "|base64|base|b64|hex|pem|data|header|live|prod|test"
)
_IS_SUFFIX = frozenset(_SUFFIXES.split("|"))
# Words that make it a fact about the secret, as in `token_id`.
_FACTS = words(
    """id ids uid uuid name names ref arn file path dir url uri endpoint type kind version count length size ttl
    expiry expires at owner issuer subject accessor fingerprint thumbprint checksum prefix address"""
)
# Words before `key`, `token` or `secret` that make it no credential.
_OTHER_SENSES = {
    "key": words(
        """cache partition routing idempotency primary foreign sort range hash object s3 blob file message msg record
        public pub dedup group issue lock row shard unique duplicate map index redis lookup business correlation
        entity item job task resource config flag translation host"""
    ),
    "token": words("""unexpected illegal unrecognized page next continuation cancellation fencing max per first"""),
    "tokens": words("input output prompt completion total max cached reasoning"),
    "secrets": words("pull"),
    "secret": frozenset(("existing", "pull", "tls")),
    "pass": frozenset(("first", "second", "render", "compiler", "proxy")),
    "signature": frozenset(("method", "function", "type")),
}
_WORD = re.compile(r"2fa|s3|(?:base|b)64|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_FIELD_NAME = re.compile(r"(?>(?:[A-Za-z_./-]++\d{0,3}+){0,3})[A-Za-z_./-]*+")
_OPEN_ENDED = r"(?:secret|token|password|api_?key)_"

# How every such name ends, in lower case. It finds the candidates in a text, and `sensitivity_of` decides.
NAME_END = (
    r"(?:(?:p(?:ass(?:words?|wd|phrase|code|wort)?|wd?|swd?|sk|hpsessid|in(?:[_. -]?code)?)"
    r"|tokens?|keys?|mnemonic|jwt|hmac|iban|account[_. -]?n(?:umber|um|o)"
    r"|s(?:e(?:crets?|ss(?:ion)?(?:[_. -]?id)?|curity[_. -]?(?:code|number))|i(?:d|g(?:nature)?)|sn"
    r"|a(?:lt|ml[_.-]?re(?:sponse|quest)))|a(?:uth(?:orization)?(?:[_.-]?code)?|ssertion|nswer)|bearer|xsrf|otp"
    r"|c(?:ookies?|red(?:entials?|s|it[_. -]?card)|v[vc]|srf|(?:ard[_. -]?|c[_.-]?)n(?:umber|um|o))"
    r"|verifier"
    rf"|(?:verification|otp|mfa|2fa|recovery)[_. -]?code)(?:[_.-]?(?:{_SUFFIXES})){{0,2}}(?:[_-]?[0-9]{{1,3}})?"
    rf"|{_OPEN_ENDED}[a-z0-9_]{{1,30}})"
)
# Counted repeats make Polars' automaton large.
NAME_PREFILTER = re.sub(r"\{0,\d+\}", "*", re.sub(r"\{1,\d+\}", "+", NAME_END))
NAME_HINTS = words(
    """iban account pass pw psw psk pin token key mnemonic jwt hmac secret security sess sid sig ssn salt
    saml auth assertion answer bearer srf otp cookie cred cvv cvc card ccn cc_ cc- cc. verifi 2fa mfa recovery"""
)


def sensitivity_of(name: str) -> Sensitivity | None:
    return _sensitivity_of(name[-100:])


@lru_cache(maxsize=4096)
def is_field_name(name: str) -> bool:
    """False for a map's key that may itself be an address or a token."""
    return _FIELD_NAME.fullmatch(name) is not None


def is_suffix(name: str) -> bool:
    """Whether a field of this name holds what its parent does, as in {"password": {"new": "x"}}."""
    return name.lower() in _IS_SUFFIX


@lru_cache(maxsize=4096)
def _sensitivity_of(name: str) -> Sensitivity | None:
    name = name.rstrip("]")
    if compiled(r"(?:^|\.)cookies\.[^.]+$").search(name.lower()):
        return Sensitivity.TOKEN
    if not compiled(rf"{NAME_END}\Z").search(name.lower()):
        return None
    parts = [word.lower() for word in _WORD.findall(name)]
    while len(parts) > 1 and parts[-1] in _IS_SUFFIX:
        parts.pop()
    if not parts or (len(parts) > 1 and parts[-2] in _OTHER_SENSES.get(parts[-1], ())):
        return None
    joined = "".join(parts)
    for sensitivity, ending in _ENDINGS.items():
        if compiled(rf"(?:{ending})(?:{_SUFFIXES}){{0,2}}\Z").search(joined):
            return sensitivity
    if parts[-1] == "key" and len(parts) > 1 and name.isupper():  # An environment variable.
        return Sensitivity.MIXED
    if parts[-1] in _LAST_WORDS:
        return _LAST_WORDS[parts[-1]]
    return Sensitivity.RANDOM if parts[-1] not in _FACTS and compiled(_OPEN_ENDED).search(name.lower()) else None
