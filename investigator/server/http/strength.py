"""Refusing a secret that can be guessed, where it guards anything beyond this machine."""

import re
from collections.abc import Iterator

from pydantic import SecretStr

from connectors.core.errors import InputError
from connectors.core.telemetry.addresses import host_of, is_loopback
from investigator.domain.settings import Settings

_MIN_LENGTH = 16
# In powers of ten. One signature lets a guesser work offline, where 10^18 guesses take years.
_ENOUGH_GUESSES = 18
# zxcvbn counts ten guesses for a random character, so it rates a short random secret far too low. Such a secret
# still gets over this much for each of its characters, and words and patterns get less.
_ENOUGH_FOR_A_CHARACTER = 0.7
_MAX_ESTIMATED = 72  # zxcvbn's own limit
_SEPARATORS = re.compile(rb"[-_. ]")
_OWN_WORDS = ["incident", "investigator", "alertmanager", "grafana", "webhook", "approver", "rollback", "token"]


def refuse_guessable_secrets(settings: Settings, listens_beyond_loopback: bool) -> None:
    """Raises InputError, which names them all."""
    weak = [name for name, secret in _exposed(settings, listens_beyond_loopback) if is_guessable(secret)]
    if weak:
        source = "; Slack issues its own, under the app's Basic Information" * ("slack.signing_secret" in weak)
        raise InputError(
            f"{', '.join(weak)}: too easy to guess for a secret that guards anything beyond loopback; "
            f"make a new one with `openssl rand -hex 32`{source}"
        )


def refuse_guessable_masking_key(settings: Settings) -> None:
    """For the commands that mask outside the service. Raises InputError."""
    key = settings.masking_key.get_secret_value()
    if key and is_guessable(key.encode(errors="surrogateescape")):
        raise InputError(
            "masking_key: too easy to guess, so a reader could test guesses against masks; "
            "remove it, and a key is made for you, or make one with `openssl rand -hex 32`"
        )


def is_guessable(secret: bytes) -> bool:
    if len(secret) < _MIN_LENGTH:
        return True
    from zxcvbn import zxcvbn  # Its dictionaries are large, and a service on loopback never needs them.

    # zxcvbn takes each separator for a random character.
    for form in (secret, _SEPARATORS.sub(b"", secret) or secret):
        guesses = zxcvbn(form[:_MAX_ESTIMATED].decode("latin-1"), [*_OWN_WORDS])["guesses_log10"]
        if guesses < min(_ENOUGH_GUESSES, _ENOUGH_FOR_A_CHARACTER * len(form)):
            return True
    return False


def _exposed(settings: Settings, listens_beyond_loopback: bool) -> Iterator[tuple[str, bytes]]:
    slack, github, webhook = settings.slack, settings.github, settings.webhook
    is_reachable = listens_beyond_loopback or _is_remote(settings.external_url) or _is_remote(settings.rollback.url)
    secrets: dict[str, SecretStr | None] = {}
    if is_reachable:
        secrets |= {
            "token": settings.token,
            "send_token": settings.send_token,
            "read_token": settings.read_token,
            "rollback.approver_token": settings.approver_token,
            "grafana.hmac_secret": settings.grafana.hmac_secret if settings.grafana else None,
        }
    # These two call from where they are, so there is a way in, whatever the settings say of our address.
    if slack and (is_reachable or _is_remote(slack.api_url)):
        secrets["slack.signing_secret"] = slack.signing_secret
    if github and (is_reachable or _is_remote(github.api_url)):
        secrets["github.webhook_secret"] = github.webhook_secret
    secrets["masking_key"] = settings.masking_key  # Reports and recordings are made to be passed on.
    for name, secret in secrets.items():
        if secret:
            yield name, secret.get_secret_value().encode(errors="surrogateescape")
    if webhook and _is_remote(webhook.url.get_secret_value()):
        yield "webhook.secret", webhook.key


def _is_remote(url: str | None) -> bool:
    return url is not None and not is_loopback(host_of(url))
