"""What credentials and personal data look like in text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

TOKEN = r"\[(?:secret|email|card)#[0-9a-f]{8}\]"
SECRET_NAME = (
    r"(?:password|passwd|passphrase|pwd|secret|token|authorization|cookie|jsessionid|phpsessid|secret_key_base"
    r"|(?:api|access|private|secret|account|signing|encryption|master|license|subscription)[_-]?key|client-key-data"
    r"|(?:db|user|admin|root|smtp|redis|mysql|rabbitmq|default)[_.-]?pass)"
)
_SECRET_WORDS = ("pass", "pwd", "secret", "token", "key", "authorization", "cookie", "jsessionid", "phpsessid")
_SCHEME = (
    r"(?:bearer|basic|token|api-?key|digest|negotiate|ntlm|oauth|hawk|dpop|ssws|bot|splunk|geniekey|sharedkey"
    r"|aws4-hmac-sha256|aws)"
)
# No card starts with 20, as a date written without separators does.
_CARD = r"(?:2[2-7]|[3-6]\d)\d\d(?:[ -]?\d){9,15}"
_NOT_MASKED = rf"(?!{TOKEN})"
_QUOTE = r"\\*+[\"']"  # JSON inside JSON has backslashes before it.
_IS = rf"(?:{_QUOTE})?[ \t]*+(?>=>|:=|[=:])[ \t]*+"
# The second is Kubernetes' way: `name: DB_PASSWORD, value: ...`.
_NAMED = rf"{SECRET_NAME}(?:{_IS}|(?:{_QUOTE})?[,\r\n][ \t\r\n]*+(?:{_QUOTE})?value{_IS})"
_FLAG = rf"-(?<![\w-]-)[\w.-]{{0,40}}?{SECRET_NAME}"
_PROSE = r"(?:is|was|must|cannot|not|and|or|to|flag|option|argument|requires|required)(?!\S)"
_BEFORE_QUOTES = (
    rf"(?:{_NAMED}|{_FLAG}(?: ++|{_QUOTE}, *+)|\(b?{_QUOTE}[\w-]{{0,40}}?{SECRET_NAME}{_QUOTE}, *+"
    r"|(?:password|identified by) ++(?='))[bu]?"
)
_NOT_CLOSING = r"(?![ ,})\]]*+$)"  # As in {"error": "bad token: "}, where the quote ends a string.
_PARAMETER = r"[\w-]{1,40}=(?:\\*+\"(?![\s,}\]])[^\"\n]*+\"|[^\s,\"'=][^\s,\"']*+)"
_COOKIE_NAME = r"[^\s=;\"',&\\]{1,100}+"
_COOKIE = rf"{_COOKIE_NAME}(?:=(?:[^\s;]{{0,500}}+(?=;)|\\*+\"[^\s\";,]++\"|[^\s\"';]*+)|(?=;))"

# By a part of each one's start, in lower case.
_ISSUED_KEYS = {
    "akia": r"AKIA[A-Z0-9]{16}",
    "asia": r"ASIA[A-Z0-9]{16}\b",
    "aiza": r"AIza[\w-]{35}",
    "ya29.": r"ya29\.[\w.-]{20,}",
    "gocspx-": r"GOCSPX-[\w-]{20,}",
    "xox": r"(?i:xox[abceprs])-[\w-]{10,}",
    "xapp-": r"xapp-\d-[\w-]{10,}",
    "gh": r"(?i:gh[pousr])_\w{30,}",
    "_pat_": r"(?:github|dckr)_pat_[\w-]{20,}",
    "gl": r"gl(?:(?:pat|rt|dt|ptt)-[\w.-]{19,}\w|(?:sa|c)_[\w+/=]{30,})",
    "k_": r"[sr]k_(?:live|test)_\w{16,}",
    "whsec_": r"whsec_[\w+/=]{24,}",
    "sk-": r"sk-(?:(?:ant|proj|svcacct)-[\w-]{20,}|[A-Za-z0-9]{32,})",
    "sg.": r"SG\.[\w-]{22}\.[\w-]{20,}",
    "npm_": r"npm_[A-Za-z0-9]{36,}",
    "pypi-": r"pypi-AgE[\w-]{20,}",
    "hf_": r"hf_[A-Za-z0-9]{30,}",
    "hv": r"hv[sb]\.[\w-]{24,}",
    "_v1_": r"do[por]_v1_[0-9a-f]{64}",
    "shp": r"shp(?:at|ca|ss)_[0-9a-f]{32}",
}
_ISSUED_KEY = "(?-i:" + "|".join(_ISSUED_KEYS.values()) + ")"
_HOOK = (
    r"(?:hooks\.slack\.com/[a-z]+/|discord(?:app)?\.com/api/webhooks/|webhook\.office\.com/webhookb2/"
    r"|api\.telegram\.org/bot)"
)


@dataclass(frozen=True)
class Form:
    """A pattern reads the text in lower case, which is several times faster than ignoring case."""

    hints: tuple[str, ...]  # The pattern runs only on text that holds one of these.
    pattern: str  # Its group `value` is what gets replaced.
    kind: str = "secret"
    marks: tuple[str, ...] = ("",)  # It needs one of these as well.
    cased: bool = False  # It reads the text as written.

    def matches(self, text: str, lower: str) -> Iterator[re.Match[str]]:
        return self._compiled.finditer(text if self.cased else lower)

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile(self.pattern, re.ASCII | re.MULTILINE)


def lowered(text: str) -> str:
    """Of the same length, which `lower` does not promise beyond ASCII."""
    return (
        text.lower() if text.isascii() else text.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")
    )


# A value of several parts comes before the form that would take only its first part.
FORMS = (
    Form(
        ("private key",),
        r"(?P<value>-----begin [a-z ]*private key(?: block)?-----[\s\S]*?"
        r"(?:-----end [a-z ]*private key(?: block)?-----|\Z))",
    ),
    Form(("://",), rf"://[^\s/:@]*:{_NOT_MASKED}(?P<value>[^\s/]+)@"),
    # A password may hold a slash. Digits before one are a port.
    Form(("://",), r"://[\w.-]++:(?![\d${<]|/)(?P<value>[\w+=-]{1,100}+/[\w+=/-]{0,100}+)@(?=\w)"),
    Form(("@tcp(", "@unix("), r"(?<![\w.-])[\w.-]{1,64}+:(?P<value>[^\s:]{1,128})@(?:tcp|unix)\("),
    Form(("jdbc:oracle",), r"jdbc:oracle:\w{1,10}:\w{1,64}/(?P<value>[^\s@]{1,128}+)@"),
    Form(
        ("curl ",),
        r"curl [^\n]{0,200}?(?<= )(?:-u|--user)[ =]?[\"']?[^\s:]{1,64}+:(?P<value>[^\s\"'\\]++)",
        marks=(" -u", " --user"),
    ),
    Form(
        ("mysql",),
        r"mysql(?:dump|admin)? [^\n]{0,200}?(?<= )-p[\"']?(?P<value>[^\s\"'\\]++)",
        marks=(" -p",),
        cased=True,
    ),
    Form(("hook", "telegram"), rf"{_HOOK}(?P<value>[\w/@:-]{{20,}})"),
    Form(("sig",), r"(?:[?&;]|\\u0026)(?:sig|(?:x-amz-|x-goog-|oauth_)?signature)=(?P<value>[\w%+/=~.-]{16,})"),
    Form(("authorization",), rf"authorization\W{{1,7}}{_SCHEME} +(?P<value>{_PARAMETER}(?:, *+{_PARAMETER})*+)"),
    Form(("authorization",), rf"authorization\W{{1,7}}{_SCHEME} +(?P<value>[\w.~+/=-]+(?:[:|][\w.~+/=-]+)?)"),
    # A lower-case word after "bearer" is prose.
    Form(("bearer",), r"\b(?i:bearer) +(?![a-z]{1,15}\.?(?![\w.~+/=-]))(?P<value>[\w.~+/=-]{8,})", cased=True),
    Form(("eyj",), r"(?<![\w-])(?P<value>eyj[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"),
    *(Form((hint,), rf"\b(?P<value>{pattern})", cased=True) for hint, pattern in _ISSUED_KEYS.items()),
    # A line that was cut short has no closing quote.
    Form(
        (*_SECRET_WORDS, "identified by"),
        rf"{_BEFORE_QUOTES}(?P<quote>[\"']){_NOT_CLOSING}(?P<value>(?:\\.?|(?!(?P=quote))[^\n\\])++)",
        marks=('"', "'"),
    ),
    Form(
        _SECRET_WORDS,
        rf"{_BEFORE_QUOTES}(?P<quote>\\++[\"'])(?!(?P=quote)){_NOT_CLOSING}(?P<value>[^\n]+?)(?:(?<!\\)(?P=quote)|$)",
        marks=("\\",),
    ),
    Form(
        _SECRET_WORDS, rf"(?:{SECRET_NAME}|cookies){_IS}{_NOT_MASKED}\[(?P<value>(?:{TOKEN}|[^\]\n])++)", marks=("[",)
    ),
    Form(_SECRET_WORDS, rf"(?:{SECRET_NAME}|cookies){_IS}\{{(?P<value>[^}}\n]++)", marks=("{",)),
    Form(
        ("cookie",),
        rf"(?:cookies?{_IS}|-cookie ++)(?:{_QUOTE})?(?![\[{{]{TOKEN})(?P<value>{_COOKIE}(?: ?; *+{_COOKIE})*+)",
    ),
    Form(
        _SECRET_WORDS,
        rf"(?:{_NAMED}|{_FLAG} ++(?!-|{_PROSE}))(?!(?:{_SCHEME} +|[\[{{])?{TOKEN}|[bu]{_QUOTE})"
        r"(?P<value>[^\s\"'&,;\\\]})]+)",
        marks=("=", ":", "-"),
    ),
    Form(("</",), rf"{SECRET_NAME}>(?P<value>[^<\n]{{1,500}}+)</"),
    Form(("%3d",), rf"{SECRET_NAME}%3d(?P<value>(?:[\w.~+-]|%(?!26)[0-9a-f]{{2}})++)"),
    Form(("@",), r"(?<![\w.%+-])(?P<value>[\w.%+-]{1,64}@(?:[a-z0-9-]+\.)+[a-z]{2,})\b", "email"),
    Form(("",), rf"(?=[2-6])(?<![\w.-])(?P<value>{_CARD})(?![\w-]|\.\d)", "card"),
)

# Polars runs this over whole columns, so that Python sees only the few values that may need a mask.
# It must match wherever a form does, in plain text and in JSON.
MAY_NEED_MASK = (
    rf"(?i-u){SECRET_NAME}(?:(?:[\\\"' ,\t\r\n]|\\[trn])*(?:[=:>]|%3d|value)|\\*[\"'],)|-[\w.-]*{SECRET_NAME} "
    r"|cookies|password +'|identified by|authorization|@(?:[a-z0-9-]+\.)+[a-z]{2}|://(?u:[^ ])*@|@tcp\(|@unix\("
    r"|jdbc:oracle|curl |mysql(?:dump|admin)? |sig(?:nature)?=|bearer |PRIVATE KEY|eyJ"
    rf"|{_HOOK}|{_ISSUED_KEY}"
    # In JSON, a line break ends in a letter.
    rf"|(?:^|(?u:[^0-9a-z_.-])|\\[bfnrt]|\\u00\w\w){_CARD}(?:$|(?u:[^0-9a-z_-]))"
)
