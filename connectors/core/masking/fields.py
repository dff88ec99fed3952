"""Values that a text gives a name: in JSON, YAML, logfmt, forms, headers, object dumps, flags, XML and sentences."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from connectors.core.masking import values
from connectors.core.masking.names import NAME_END, NAME_HINTS, NAME_PREFILTER, Sensitivity, sensitivity_of
from connectors.core.masking.rule import MASK, QUOTE, MaskingRule, Span, compiled
from connectors.core.masking.shapes import SCHEME
from connectors.core.masking.values import MAX_JUDGED
from connectors.core.masking.vocabulary import CONNECTIVES, ERROR_WORDS, OPENERS

_CLOSE = rf"(?>(?:\]|%5d){{0,2}})(?>(?:\"\"|{QUOTE})?)\]?+"
_BREAK = r"(?:\r?\n|(?:\\{1,4}r)?\\{1,4}n)"
_SIGN = r"(?>=>|->|:=|={1,3}|!=|<>|:(?!:)|\uff1a)"
_LINK = r"(?:is|was|provided|given|used|received|(?:re)?set to|changed to|like|in)"
_WHOSE = r"for(?: user)? [\w@.'-]{1,64}+(?: is|:)"
_FIELD = (
    rf"(?P<name>{NAME_END})(?:"
    # Spring and Pydantic name a field, and then quote what they refused.
    rf"(?P<refused>{QUOTE}: rejected value (?=\[)|{_BREAK}  [^\n\[]{{1,200}}+\[type=\w++, input_value=(?={QUOTE}))"
    rf"|(?P<assigned>(?:\)(?= = [^(])|::\w{{1,20}}+(?= ?=)|{_CLOSE})[ \t]{{0,40}}+{_SIGN}[ \t]*+)"
    # Kubernetes, HTML and .NET put the name beside the value: `name: DB_PASSWORD, value: ...`.
    rf"|(?P<beside>{_CLOSE}(?>(?:[,\s]|{_BREAK}){{1,40}})(?:{QUOTE})?value(?:{QUOTE})?[ \t]?[=:][ \t]*+"
    rf"(?:\{{ ?{QUOTE}stringvalue{QUOTE}: ?)?|{QUOTE}{_BREAK}{{2}})"
    rf"|(?P<paired>{QUOTE}(?:, *+| )(?=[bu]?{QUOTE}))"
    rf"|(?P<element>(?: [\w:]++=[^<>]{{0,300}}+)?>|{QUOTE}>|</(?:name|key)>\s{{0,40}}+<(?:value|string)>)"
    rf"|(?P<argument>\((?={QUOTE}))"
    rf"|(?P<spaced> ++(?:(?:{_LINK}:?|{_WHOSE}) ++)?))"
)
_NAME_START = r"(?>(?:[\w.\[\]-]|[bB]5%)*)"  # For the reversed text.
_PREFIX = r"(?:[bnerufBNE]{1,2}|_utf8(?:mb4)?|_binary ?|string\(\d+\) )?"
# As in {"error": "bad token: "}, a quote may end a string and not begin one.
_ENDS_A_STRING = r"(?:[ ,})\]]{0,20}+$|[})\]]{0,9}+, ?[\\\"'{]| \+ )"
_OPENING = rf"{_PREFIX}(?P<quote>\"\"(?=\w)|{QUOTE})(?!{_ENDS_A_STRING})"
_STRING = (
    r"[bBrRuUfF]{0,2}(?P<quote>(?P<long>\"\"\"|''')|[\"'])"
    r"(?P<text>(?>(?:(?!(?P=quote))(?(long)\\?(?s:.)|\\?.))*))(?P=quote)(?! ?[:=])"
)
_TO_A_STRING = r"(?=[bBrRuUfF]{0,2}[\"'])"
_WRAPPED = rf"(?:\(|\\)\s++{_TO_A_STRING}|(?=[bBrRuUfF]{{0,2}}(?:\"\"\"|''')(?![,\"]))"
_TYPE = r"[A-Za-z_][\w.]{0,40}+(?:\[[\w.\[\], |]{1,60}\])?(?: \| None)?"
# By whether it follows a colon, after which a type may come first.
_LITERAL_IN_CODE = _WRAPPED, rf"{_WRAPPED}|{_TYPE} = (?:\(\s*+)?{_TO_A_STRING}"
_JOINT_ANYWHERE = r"\s*+\+\s*+| if [^\n\"']{1,100}? else | or "
_JOINT = rf"{_JOINT_ANYWHERE}|[ \\]*+\r?\n[ \t]++(?!\"\"\")| ++"
_CALL = r"(?:[A-Za-z_][\w.:]{0,60}+[(\[] ?){1,3}"
_LITERAL = rf"(?P<quote>{QUOTE})(?P<text>(?>(?:(?!(?P=quote))\\?.)*))(?:(?P=quote)|$)(?P<is_key> ?(?::|=>))?|[)\]}}\n]"
_WRAPPER = (
    r"(?i)crypt|hash|md5|sha|digest|encode|decode|b64|password\(|secret|some|optional|string|str\(|bytes|cast|convert"
)
# A separator ends a bare value only before a space, another separator or the next name. A password may hold one.
_BARE = (
    rf"(?>(?:[^\s\"'`&,;\\\[\]}})<\x1b]++|{MASK}|\[(?!\\)|<(?!/)"
    rf"|[&,;](?![\s\"'\\&,;{{\[]|$|[\w.%\[\]-]{{1,60}}+[=:]|#?\w{{2,4}};)"
    r"|[\]})\"'`](?=[A-Za-z0-9!@#$%^*])|`(?![\s,;.:)\]}\"']|$)|\\(?![\\\"'nrtuxe0]))+)"
)
_FAILED_TO = (
    r"(?:(?:fail\w+|unable) to|(?:could|can) ?not|couldn't|can't|(?:error|failed|exception)(?: while| when)? \w+ing)"
    r"(?: (?!with |using )[\w'-]+){0,5} \Z"
)
_RECEIVER = r"(?:self|this|settings|config|cfg|conf|process|os|env|req|request|user|form|args|opts|options|params)\."
_NEXT_WORDS = r"(?:,? [A-Za-z][A-Za-z']*+(?![\w=:-])){1,8}"


@dataclass(slots=True)
class _Field:
    text: str
    name: str
    sensitivity: Sensitivity
    name_start: int
    separator: str
    start: int  # Of the value.

    @property
    def before(self) -> str:
        return self.text[max(self.name_start - 80, 0) : self.name_start]

    @property
    def is_credential(self) -> bool:
        return self.sensitivity in (Sensitivity.PASSWORD, Sensitivity.TOKEN)

    @property
    def is_in_sentence(self) -> bool:
        """Whether its colon may be the one that joins an error to its cause."""
        return self.separator == ": " and compiled(r"(?:[A-Za-z] |/)\Z").search(self.before[-2:]) is not None

    @property
    def follows_failure(self) -> bool:
        """As in `failed to refresh token: `, where a reason comes next."""
        return self.separator == ": " and compiled(_FAILED_TO).search(self.before.lower()) is not None

    def read(self, pattern: str, start: int) -> re.Match[str] | None:
        return compiled(pattern).match(self.text, start, start + MAX_JUDGED)

    def whole(self, match: re.Match[str]) -> Span:
        """What a pattern matches when it may read on."""
        return (match.re.match(self.text, match.start()) or match).span()


def _find(text: str, lower: str) -> Iterator[Span]:
    position, search = 0, compiled(_FIELD).search
    while match := search(lower, position):
        position = match.end("name")
        if (field := _field_at(text, match)) and (spans := _READERS[str(match.lastgroup)](field)):
            yield from spans
            position = max(position, spans[-1][1])


def _field_at(text: str, match: re.Match[str]) -> _Field | None:
    found, end = match.span("name")
    head = text[max(found - 60, 0) : found]
    start = found - compiled(_NAME_START).match(head[::-1]).end()  # type: ignore[union-attr]  # It matches anything.
    if text[start - 1 : start] == "\\" and start < found:  # The letter of an escaped line break.
        start += 1
    name = text[start:end]
    # A sentence spells `api_key` as `API key`.
    word = compiled(r"[A-Za-z0-9]+ \Z").search(head[-16:]) if start == found else None
    qualified = f"{word[0]}{name}" if word and name.lower() in ("key", "token", "signature") else name
    if (sensitivity := sensitivity_of(qualified.replace("%5B", "[").replace("%5b", "["))) is None:
        return None
    return _Field(text, name, sensitivity, start, text[end : match.end()], match.end())


def _assigned(field: _Field) -> list[Span]:
    if field.read(MASK, field.start):
        return []
    in_code = field.read(_LITERAL_IN_CODE[field.separator.strip() == ":"], field.start)
    if in_code and field.read(_STRING, in_code.end()):
        return _joined(field, in_code.end(), is_in_code=True)
    if opening := field.read(_OPENING, field.start):
        spans = _quoted(field, opening, field.sensitivity)
        if spans and field.follows_failure and _names_a_secret(field, field.text[slice(*spans[0])]):
            return []
        return spans + [span for span in _joined(field, field.start) if span[0] > opening.end()]
    if field.read(QUOTE, field.start):
        return []
    if field.sensitivity is not Sensitivity.PASSWORD and (scheme := field.read(rf"(?i){SCHEME} ++", field.start)):
        credential = field.read(r"[\w.~+/:|-]++=*+(?![\w\\\"])", scheme.end())
        return [field.whole(credential)] if credential and values.is_credential(credential[0]) else []
    if field.read(r"\[[^\]\n]*+(?:\](?!\w)|$)|\{(?!\{)|\((?=[\"'])", field.start):
        return _bracketed(field)
    if block := field.read(rf"[|>][+-]?{_BREAK} ++", field.start):
        line = field.read(r"[^\n\\]++", block.end())
        return [field.whole(line)] if line and values.is_secret(field.sensitivity, line[0]) else []
    if (call := field.read(_CALL, field.start)) and (arguments := _in_call(field, call)) is not None:
        return arguments
    if field.sensitivity is Sensitivity.DIGITS:
        return _digits(field)
    if field.read(r"\$?\{\{[^{}]*\}\}|[$#]\{[\w.-]+\}|\$\(\w+\)|%\(\w+\)s|<[A-Za-z _-]+>(?!\w)", field.start):
        return []
    bare = field.read(_BARE, field.start)
    if not bare or not values.is_secret(field.sensitivity, bare[0].rstrip(".:") or bare[0]) or _is_code(field, bare):
        return []
    if (field.separator.strip() in (":", "->") or field.separator.endswith(('": ', "': "))) and _is_message(
        field, bare
    ):
        return []
    return [_with_more_words(field, bare)]


def _joined(field: _Field, start: int, is_in_code: bool = False) -> list[Span]:
    """The literals of a value in source code, as in `"a" + "b"` or `"a" if test else "b"`."""
    spans, position = [], start
    is_argument = field.separator == "=" and compiled(r"(?:\(|,)\s*\Z").search(field.before)
    joint = _JOINT if is_in_code or is_argument or field.separator.endswith(" = ") else _JOINT_ANYWHERE
    while literal := field.read(_STRING, position):
        if literal["text"].strip() and values.is_secret(field.sensitivity, literal["text"]):
            spans.append(literal.span("text"))
        if not (following := field.read(joint, literal.end())):
            break
        position = following.end()
    return spans


def _quoted(field: _Field, opening: re.Match[str], sensitivity: Sensitivity) -> list[Span]:
    """A line that was cut short has no closing quote."""
    quote = opening["quote"]
    if len(quote) == 1:
        inside = rf"(?>(?:[^{quote}\n\\]++|\\.?)+)(?>(?:{quote * 2}(?>(?:[^{quote}\n\\]++|\\.?)+))*)"
    else:
        inside = rf"(?>(?:(?!(?<!\\){re.escape(quote)})[^\n])+)"
    content = field.read(inside, opening.end())
    return [field.whole(content)] if content and values.is_secret(sensitivity, content[0]) else []


def _bracketed(field: _Field) -> list[Span]:
    """A list of values, or an object. Under an uncertain name, the fields inside are judged by their own names."""
    bracket = field.text[field.start]
    closing = re.escape({"[": "]", "{": "}", "(": ")"}[bracket])
    if not (content := field.read(rf"(?>(?:[^{closing}\[\n]++|{MASK}|\[)+)", field.start + 1)):
        return []
    inside = content[0].strip("\\\"' ")
    if values.is_placeholder(field.text[field.start : content.end() + 1]):
        return []
    if not field.is_credential and (bracket == "{" or compiled("[\"',]").search(inside)):
        is_list = "{" not in field.text[field.start : content.end()] or field.name.lower().endswith("s")
        return _literals(field, content.start(), field.sensitivity) if is_list else []
    is_message = field.follows_failure or (field.is_in_sentence and compiled(r"(?i)err|\d{3}\b").search(inside))
    return (
        [field.whole(content)]
        if values.is_secret(Sensitivity.MIXED if is_message else field.sensitivity, inside)
        else []
    )


def _in_call(field: _Field, call: re.Match[str]) -> list[Span] | None:
    """As in `crypt('x', ...)` and `Some("x")`. None where the bracket may as well be a part of a password."""
    function = call[0]
    if function in ("Some(", "Optional[") and (bare := field.read(_BARE, call.end())) and bare[0][0] not in "\"'":
        return [field.whole(bare)] if values.is_secret(field.sensitivity, bare[0]) else []
    wraps = compiled(_WRAPPER).search(function) and not compiled(r"(?i)get|env|read").search(function)
    spans = _literals(field, call.end(), field.sensitivity if wraps else Sensitivity.MIXED)
    has_argument = field.read(rf"{QUOTE}|[a-z_]{{3,}}={QUOTE}", call.end())
    is_code = wraps or " =" in field.separator or compiled("[._]").search(function) or has_argument
    is_closed = field.read(r"""[^\n]*[)\]](?![\w!@#$%^&*])|\s*$|["']""", call.end())
    return spans if spans or (is_code and is_closed) else None


def _literals(field: _Field, start: int, sensitivity: Sensitivity) -> list[Span]:
    """The secrets among the quoted texts up to the next closing bracket, but for the keys of an object."""
    spans = []
    for literal in compiled(_LITERAL).finditer(field.text, start, start + MAX_JUDGED):
        if (text := literal["text"]) is None:
            break
        if not literal["is_key"] and not values.is_algorithm(text) and values.is_secret(sensitivity, text):
            spans.append((literal.re.match(field.text, literal.start()) or literal).span("text"))
    return spans


def _digits(field: _Field) -> list[Span]:
    number = field.read(r"(?:\d{4}(?:[ +]\d{3,6}){2,4}|[A-Z0-9]++(?>(?:-[A-Z0-9]++)*))(?!\w|[.:]\d)", field.start)
    return [number.span()] if number and values.is_secret(Sensitivity.DIGITS, number[0].replace("+", " ")) else []


def _is_code(field: _Field, bare: re.Match[str]) -> bool:
    """A variable or a column, as a stack trace or a statement shows it."""
    value = bare[0].rstrip(":")
    if field.separator == " = " and compiled(r"[:@][A-Za-z_]+").fullmatch(value):  # A bound parameter.
        return not values.is_unreadable(value)
    if field.separator == "= " and value in CONNECTIVES:  # As in `pass secret= or key=`.
        return True
    if not compiled(r"[A-Za-z_]+(?:\.[A-Za-z_]+)*").fullmatch(value) or values.looks_random(value):
        return False
    if "." in value:
        same_name = value.lower().rpartition(".")[2] == field.name.lower().rpartition(".")[2]
        in_code = " =" in field.separator or field.before.endswith(("(", ", "))
        return (same_name and in_code) or bool(compiled(_RECEIVER).match(value) and (in_code or sensitivity_of(value)))
    if field.separator.startswith((")", " ==")) or field.name.startswith(("self.", "this.")):
        return bool(sensitivity_of(value))
    return value == field.name and field.separator == "=" and field.before.endswith(("(", ", "))


def _is_message(field: _Field, bare: re.Match[str]) -> bool:
    """After a colon there may be a value, or the next part of an error, or a port or an image's tag."""
    value, is_password = bare[0].rstrip(".:"), field.sensitivity is Sensitivity.PASSWORD
    if field.separator == ":":
        is_name = compiled(r"(?:/|arn:\S*|image\W{1,3})\Z").search(field.before) or field.read(
            r"(?:latest|\d{2,5})(?![\w!@#$])", field.start
        )
        if is_password and not field.before.endswith("/") and not compiled("[a-z]+-[a-z-]+").fullmatch(field.name):
            return False
        if is_password:
            return values.is_technical(value) or field.read(r"(?:latest|\d{2,5})(?![^\s:/])", field.start) is not None
        return not values.looks_random(value) and bool(is_name or values.is_technical(value))
    following = field.read(_NEXT_WORDS, bare.end())
    words = following[0].lower().replace(",", "").split() if following else []
    goes_on = bool(words) and words[0] not in CONNECTIVES
    if value.isdigit():
        if is_password:
            return len(value) < 4 and goes_on
        return len(value) < 4 or (len(value) < 6 and (goes_on or field.follows_failure))
    if values.is_technical(value):
        return not is_password or field.is_in_sentence
    if values.is_placeholder(value) or values.describes_error(value):
        return True
    if values.is_error_english(value):
        has_more = field.read(r" \S", bare.end()) is not None
        if bare[0].endswith(":") or (has_more and (not is_password or value.lower() in OPENERS)):
            return True
        if is_password:
            return not ERROR_WORDS.isdisjoint(words) or (goes_on and field.follows_failure)
        return field.is_in_sentence and (field.follows_failure or value.endswith(("ed", "ing")))
    if is_password or values.looks_like_password(value) or values.is_unreadable(value):
        return False
    if _names_a_secret(field, value) and (field.follows_failure or words[:2] == ["not", "found"]):
        return True
    if ("-" not in value and values.describes_error(value, unknown=1)) or (bare[0].endswith(":") and "/" in value):
        return True
    if not values.is_error_english(value, unknown=1):
        return False
    # One unknown word is the value where the sentence only passes judgement on it, as in `token: X was rejected`.
    is_verdict = len(words) == 1 and words[0] in ERROR_WORDS
    is_judged = not goes_on or following is None or following[0][0] == "," or is_verdict
    if field.follows_failure:
        return bare[0].endswith(":") or not is_judged or value.endswith(("ed", "ing"))
    return field.name.isalpha() and not is_judged


def _names_a_secret(field: _Field, value: str) -> bool:
    """As in `failed to get secret: db-login`. Kubernetes and vaults call what they store a secret."""
    is_name = values.is_resource_name(value) or values.is_error_english(value)
    return field.name.lower() == "secret" and field.is_in_sentence and is_name


def _with_more_words(field: _Field, bare: re.Match[str]) -> Span:
    """A password may have spaces where it runs to the `;` of a connection string, or to the end of a line of YAML."""
    start, end = field.whole(bare)
    if field.is_in_sentence and field.text[end - 1 : end + 1] == ": ":  # The error goes on.
        return start, end - 1
    if field.sensitivity is Sensitivity.PASSWORD:
        if field.before.endswith((";", "; ")) and (rest := field.read(r"(?: [^\s;=\"]++){1,8}(?=;)", end)):
            return start, rest.end()
        if bare[0].isalpha() and not field.is_in_sentence and ":" in field.separator:
            rest = field.read(rf"(?: \w++){{1,24}}(?=$|{_BREAK})", end)
            return start, rest.end() if rest and rest[0].split()[0] not in CONNECTIVES else end
    return start, end


def _paired(field: _Field) -> list[Span]:
    """As in `('token', 'x')` and `['--token', 'x']`, but not in a list of names."""
    opening = field.read(_OPENING, field.start)
    if not opening or not (spans := _quoted(field, opening, field.sensitivity)):
        return []
    value = field.text[slice(*spans[0])]
    if field.name.startswith("-"):
        return [] if value.startswith("-") else spans
    if "," not in field.separator:  # Redis' monitor quotes each word.
        return spans if values.looks_like_password(value) else []
    if not compiled(rf"[(\[] ?[bu]?{QUOTE}\Z").search(field.before[-20:]):
        return []
    is_pair = field.read(rf"{QUOTE} ?[)\]]", spans[0][1])
    in_list_of_pairs = compiled(rf"[\[(,] ?[(\[][bu]?{QUOTE}\Z").search(field.before[-20:])
    is_name = compiled(r"[a-z_]+|[a-z]+(?:[A-Z][a-z]+)+|[A-Z_]+").fullmatch(value)
    if not is_name or values.is_unreadable(value):
        return spans
    in_tuple = is_pair and is_pair[0].endswith(")") and not values.is_error_english(value)
    return spans if in_tuple or (is_pair and in_list_of_pairs) else []


def _element(field: _Field) -> list[Span]:
    if not compiled(rf"<(?:[\w-]+:|(?:name|key)>|[\w:]+ (?:name|key)={QUOTE})?\Z").search(field.before[-40:]):
        return []
    content = compiled(r"\s*+(?:<!\[CDATA\[(.{1,5000}?)\]\]>|([^<\n]++)\s*+(?:</|\Z))").match(field.text, field.start)
    if not content or not content.lastindex:
        return []
    is_closed = content[0].endswith((">", "</")) or field.text[field.start] != " "
    return (
        [content.span(content.lastindex)]
        if is_closed and values.is_secret(field.sensitivity, content[content.lastindex])
        else []
    )


def _argument(field: _Field) -> list[Span]:
    """As in `setPassword("x")`. That of `getSecret("db")` is a name."""
    opening = field.read(_OPENING, field.start)
    is_getter = field.name.lower().rpartition(".")[2].startswith(("get", "read"))
    is_certain = field.sensitivity is Sensitivity.PASSWORD and not is_getter
    return _quoted(field, opening, Sensitivity.MIXED if is_certain else Sensitivity.RANDOM) if opening else []


def _spaced(field: _Field) -> list[Span]:
    """After a flag comes its value. In a sentence, only what is no word can be one."""
    is_flag = field.name.startswith("-") and field.separator.isspace()
    if field.sensitivity is Sensitivity.DIGITS:
        return _digits(field)
    if not is_flag and not field.is_credential and ":" not in field.separator:
        return []
    if field.separator.lower().split() == ["in"]:
        return _bracketed(field) if field.read(r"\('", field.start) else []
    in_sentence = Sensitivity.MIXED if field.sensitivity is Sensitivity.PASSWORD else Sensitivity.RANDOM
    if opening := field.read(_OPENING, field.start):
        is_certain = is_flag or field.sensitivity is Sensitivity.PASSWORD or "like" in field.separator.lower()
        return _quoted(field, opening, field.sensitivity if is_certain else in_sentence)
    if enclosed := field.read(r"[(\[]([^\s)\]]++)[)\]]", field.start):
        return [enclosed.span(1)] if values.is_secret(in_sentence, enclosed[1]) else []
    if not (bare := field.read(_BARE, field.start)) or bare[0].startswith(("-", "[", "(")):
        return []
    if is_flag:
        return [field.whole(bare)] if bare[0] not in OPENERS and values.is_secret(field.sensitivity, bare[0]) else []
    value = bare[0].rstrip(".:")
    if compiled(r"[=:].*[^=]|@.*\.").search(value) or not compiled(r"\d").search(value):  # Another field, or a word.
        return []
    start, end = field.whole(bare)
    return [(start, end - len(bare[0]) + len(value))] if values.is_secret(in_sentence, value) else []


_READERS = {
    "assigned": _assigned,
    "beside": _assigned,
    "refused": _assigned,
    "paired": _paired,
    "argument": _argument,
    "element": _element,
    "spaced": _spaced,
}

_GAP = r"(?:[\\\"'`\] \t\r\n]|\\[trn]|%5d)*"
_AFTER_A_NAME = (
    rf"{_GAP}(?:[=:>]|->|!=|<>|\) = |</|\(\\*[\"'`]|(?u:\x{{ff1a}})|\\uff1a|,?{_GAP}value)",
    r"\\*[\"'`](?:[, \r\n]|\\+[rn])",
    r" [\w:]+=",
    r"(?:[\r\n]|\\+[rn])+  ",
    rf" +(?:{_LINK}:? +)?(?:(?u:[^ ])*[0-9\"'`]|string\(|[(\[])",
    rf" +(?:{_LINK}:|for )",
)
_FLAG = rf"(?:^|(?u:[^a-z0-9])|\\[a-z0-9]+)-[\w.\[\]%-]*{NAME_PREFILTER} "
FIELDS = MaskingRule(tuple(NAME_HINTS), _find, rf"{NAME_PREFILTER}(?:{'|'.join(_AFTER_A_NAME)})|{_FLAG}")
