"""A kubectl command on one object, for a person to paste."""

import shlex

from investigator.domain.placeholders import PLAIN


def kubectl(verb: str, kind: str, name: str, namespace: str, *more: str) -> str | None:
    """None if a name is not safe to paste into a shell."""
    if not all(PLAIN.fullmatch(each) for each in (kind, name, namespace or "default")):
        return None
    place = [f"--namespace={namespace}"] if namespace else []
    return shlex.join(["kubectl", *verb.split(), f"{kind}/{name}", *place, *more])
