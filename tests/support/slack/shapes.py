"""Checks of JSON, to be combined. A check takes a value and its JSON pointer, and raises Invalid."""

from urllib.parse import urlsplit


class Invalid(Exception):
    pass


def require(condition, problem, at):
    if not condition:
        raise Invalid(f"[ERROR] {problem} [json-pointer:{at}]")


def boolean(value, at):
    require(isinstance(value, bool), "must provide a boolean", at)


def string(most, least=1):
    def check(value, at):
        require(isinstance(value, str), "must provide a string", at)
        require(least <= len(value) <= most, f"must be {least} to {most} characters, not {len(value)}", at)

    return check


def integer(least, most):
    return lambda value, at: require(type(value) is int and least <= value <= most, f"must be {least} to {most}", at)


def one_of(*choices):
    return lambda value, at: require(value in choices, f"must be one of {', '.join(choices)}", at)


def absolute_url(value, at):
    string(3000)(value, at)
    try:
        url = urlsplit(value)
        absolute = url.scheme and (url.hostname or url.scheme == "mailto")
    except ValueError:
        absolute = False
    require(absolute and not any(map(str.isspace, value)), "invalid url", at)


def array(item, most, least=1, unique=None):
    """`unique` names a key whose value no two items may share."""

    def check(values, at):
        require(isinstance(values, list), "must provide an array", at)
        require(least <= len(values) <= most, f"must have {least} to {most} items, not {len(values)}", at)
        seen = set()
        for index, value in enumerate(values):
            item(value, f"{at}/{index}")
            if unique and unique in value:
                require(value[unique] not in seen, f'{unique} "{value[unique]}" already exists', f"{at}/{index}")
                seen.add(value[unique])

    return check


def record(required, optional=None, rule=None):
    """An object with these keys and no others. `rule` checks the keys against each other."""
    known = required | (optional or {})

    def check(value, at):
        require(isinstance(value, dict), "must provide an object", at)
        for key in required:
            require(key in value, f"missing required field: {key}", at)
        for key, child in value.items():
            require(key in known, f"invalid additional property: {key}", at)
            known[key](child, f"{at}/{key}")
        if rule:
            rule(value, at)

    return check


def by_type(**kinds):
    """An object whose `type` says which check the rest of it gets."""

    def check(value, at):
        require(isinstance(value, dict), "must provide an object", at)
        kind = value.get("type")
        require(isinstance(kind, str) and kind in kinds, f"unsupported type: {kind}", f"{at}/type")
        kinds[kind]({key: child for key, child in value.items() if key != "type"}, at)

    return check
