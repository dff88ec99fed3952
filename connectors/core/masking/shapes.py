"""Secrets that are known by their shape, or by their place in a URL, a header or a command."""

import base64

from connectors.core.masking.rule import MASK, QUOTE, pattern_rule
from connectors.core.masking.values import (
    is_credential,
    is_error_english,
    is_given,
    is_unreadable,
    looks_like_password,
    looks_random,
)

SCHEME = (
    r"(?:bearer|basic|token|api-?key|digest|negotiate|ntlm|oauth|hawk|dpop|ssws|bot|splunk|geniekey|sharedkey"
    r"|aws4-hmac-sha256|aws)"
)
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
    "shp": r"shp(?:at|ca|pa|ss)_[0-9a-f]{32}",
    "sq0": r"sq0(?:atp|csp)-[\w-]{22,}",
    "dapi": r"dapi[0-9a-f]{32}",
    "atatt": r"ATATT3[\w=-]{50,}",
    "nrak-": r"NRAK-[A-Z0-9]{27}",
    "pmak-": r"PMAK-[0-9a-f-]{59}",
    "sntry": r"sntry[su]_[\w+/=]{40,}",
    "lin_api_": r"lin_api_\w{40}",
    "dp.": r"dp\.(?:pt|st|sa)\.[\w.]{40,}",
    "tskey-": r"tskey-[a-z]+-[\w-]{20,}",
    "akc": r"AKC[A-Za-z0-9]{60,}",
    "key-": r"key-[0-9a-f]{32}\b",
    "age-secret": r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
}
_HOOK = (
    r"(?:hooks\.slack\.com/[a-z]+/|discord(?:app)?\.com/api/webhooks/|webhook\.office\.com/webhookb2/"
    r"|api\.telegram\.org/bot)"
)
_USERINFO = r"://(?u:[^ ])*@"
# After a host and a colon, these are a port. The @ that comes later then belongs to a path or to another field.
_PORT = r"(?:\d{1,5}+|\$?\{[\w.:-]{0,40}+\}|\$[a-z_]{0,40}port|<\w{1,20}+>|%[sdv]|port)"
_NO_NEXT_FIELD = r"(?!\"[}\]]{0,9}+[,:][\[{]{0,9}+\\{0,15}+\")"
_ARGUMENT = r"(?P<quote>[\"'](?!,))?(?P<value>(?(quote)[^\"'\n]++|(?!(?<=[ \"'])-)[^\s\"'\\]++))"
_NEXT_ARGUMENT = r"(?: |[\"'], ?[\"'])"  # A command is logged as a line, or as a list.
# For each program, what comes between its name and a password.
_COMMANDS = {
    "curl": r" (?:-u|-U|--user|--proxy-user)(?: |=)?[\"']?[^\s:]{1,64}+:",
    "mysql": r" -p",
    "mariadb": r" -p",
    "mongo": r" -p ",
    "login": r" (?:-u|--username) \S{1,100}+ -p ",
    "sshpass": r" -p ?",
    "redis-cli": r" -a ",
    "sqlcmd": r" -P ?",
    "ldap": r" -w ",
}


def _is_user_and_password(encoded: str) -> bool:
    try:
        decoded = base64.b64decode(encoded + "==").decode("ascii")
    except ValueError:
        return False
    return decoded.isprintable() and ":" in decoded


def _follows_bearer(value: str) -> bool:
    """A word there is prose."""
    word = value.rstrip(".")
    is_plain_word = word.isalpha() and word.islower() and len(word) <= 15 and not is_unreadable(word)
    return not (is_plain_word or is_error_english(word))


SHAPES = (
    pattern_rule(
        ("private key",),
        r"(?P<value>-----begin [a-z ]*private key(?: block)?-----[\s\S]*?"
        r"(?:-----end [a-z ]*private key(?: block)?-----|\Z))",
        "private key",
    ),
    pattern_rule(
        ("://",),
        rf"://(?!\[[\da-f]*:)[^\s/:\"]*+:(?!{MASK}@|{_PORT}\\*+\"[,;>)}}\]])"
        rf"(?P<value>(?:{_NO_NEXT_FIELD}[^\s/])+)@(?!sha256:)",
        _USERINFO,
        check=is_given,
    ),
    # A password may hold a slash. One letter before a colon and a slash is a drive.
    pattern_rule(
        ("://",),
        rf"://(?![a-z]:[/\\])[\w.%-]*+:(?!{_PORT}(?:[/?\"',;)\\]|#/))"
        rf"(?P<value>[^\s/@]{{0,100}}+/(?>(?:{_NO_NEXT_FIELD}[^\s@]){{0,100}}))@(?=\w)(?!sha256:)",
        _USERINFO,
    ),
    pattern_rule(("://",), r"://(?P<value>[\w-]{16,}+)(?::|:x-oauth-basic)?@", _USERINFO, check=looks_random),
    pattern_rule(
        ("@tcp(", "@unix("),
        r"(?<![\w.-])[\w.-]{1,64}+:(?P<value>[^\s:]{1,128})@(?:tcp|unix)\(",
        r"@(?:tcp|unix)\(",
        check=is_given,
    ),
    pattern_rule(
        ("jdbc:oracle", "sqlplus "),
        r"(?:jdbc:oracle:\w{1,10}:|sqlplus (?:-\w )?)\w{1,64}/(?P<value>[^\s@]{1,128}+)@",
        "jdbc:oracle|sqlplus ",
    ),
    *(
        pattern_rule(
            (program,),
            rf"{program}[a-z]{{0,8}}+(?={_NEXT_ARGUMENT})(?:[^\n|;,]|(?<=[\"']),){{0,200}}?"
            + flag.replace(" ?", "(?: )?").replace(" ", _NEXT_ARGUMENT)
            + _ARGUMENT,
            rf"{program}[a-z]*[ \\\"'](?u:.*)-",
            cased=True,
            check=is_given,
        )
        for program, flag in _COMMANDS.items()
    ),
    pattern_rule(
        ("auth",),
        r"auth ?(?:= ?)?\(b?[\"'][^\"'\n]{1,100}+[\"'], ?b?[\"'](?P<value>[^\"'\n]++)",
        r"auth ?(?:= ?)?\(",
        check=is_given,
    ),
    # Redis' AUTH, where a user's name may come first: as typed, as its monitor shows it, and in a client's error.
    pattern_rule(
        ("auth ",),
        r"\bAUTH (?:[a-z_-]{1,40}+ )?(?P<value>[^\s\"'\\=:]++)(?!\S)",
        "(?-i:AUTH )",
        cased=True,
        check=looks_like_password,
    ),
    pattern_rule(
        ("auth",),
        rf"[\"']auth(?:{QUOTE} |{QUOTE},\s{{0,20}}+(?:{QUOTE})?args(?:{QUOTE})?: ?\[\s{{0,20}}+)"
        rf"(?:{QUOTE}[\w.-]{{1,64}}+{QUOTE},? ?(?={QUOTE}))?{QUOTE}(?P<value>[^\s\"'\\]++)",
        r"auth\\*[\"'][ ,]",
        check=is_given,
    ),
    # PHP's stack traces show arguments, and these take a password third.
    pattern_rule(
        ("pdo", "mysql"),
        r"(?:pdo(?:->__construct|::connect)?|mysqli(?:->__construct|->real_connect|_connect)?)"
        r"\((?:'[^'\n]{0,200}+', ){2}'(?P<value>(?>(?:[^'\n\\]|\\.)+))",
        r"(?:pdo|mysqli)[a-z_:>-]*\('",
        check=is_given,
    ),
    pattern_rule(("hook", "telegram"), rf"{_HOOK}(?P<value>[\w/@:-]{{20,}})", _HOOK),
    pattern_rule(
        ("sig",),
        r"[?&;](?:sig|(?:x-amz-|x-goog-|oauth_)?signature)=(?P<value>[\w%+/=~.-]{16,})",
        "sig(?:nature)?=",
    ),
    # In a URL, these plain names carry API keys and one-time codes.
    pattern_rule(
        ("key=", "code=", "ticket=", "appid="),
        r"(?:[?&]|^)(?:key|code|ticket|appid)=(?P<value>[\w%+/=~.-]++)",
        "(?:key|code|ticket|appid)=",
        check=looks_random,
    ),
    pattern_rule(
        ("reset", "token/", "verify", "confirm", "invit", "magic"),
        r"(?:reset|reset[_-]password|token|verify|verify-email|confirm|invite|invitation|magic-link)/"
        r"(?:[\w-]{1,19}+/)?(?P<value>[\w-]{20,}+)",
        r"(?:reset|password|token|verify|email|confirm|invite|invitation|link)/(?:[\w-]+/)?[\w-]{20}",
        check=looks_random,
    ),
    pattern_rule(
        ("authorization",),
        rf"authorization\W{{1,7}}{SCHEME} +(?!realm=[^,]{{0,200}}+$)(?P<value>{_PARAMETER}(?>(?:, *+{_PARAMETER})*))",
        rf"authorization(?u:.*){SCHEME} ",
    ),
    pattern_rule(
        ("authorization",),
        rf"authorization\W{{1,7}}{SCHEME} +(?!realm=)(?P<value>[\w.~+/=-]+(?:[:|][\w.~+/=-]+)?)",
        rf"authorization(?u:.*){SCHEME} ",
        check=is_credential,
    ),
    pattern_rule(
        ("bearer",), r"\bbearer +(?![a-z_]++=[^=\s])(?P<value>[\w.~+/=-]{8,})", "bearer ", check=_follows_bearer
    ),
    pattern_rule(
        ("basic ",), r"\bbasic (?P<value>[a-z0-9+/]{8,}+=*+)", "basic [a-z0-9+/]{8}", check=_is_user_and_password
    ),
    pattern_rule(
        ("cookie",),
        rf"(?:cookies?(?:{QUOTE})?[ \t]*+(?>=>|:=|[=:])[ \t]*+|-cookie ++)(?:{QUOTE})?(?![\[{{])"
        rf"(?P<value>{_COOKIE}(?>(?: ?; *+{_COOKIE})*))",
        "cookie",
    ),
    pattern_rule(
        ("eyj",), r"(?<![\w-])(?P<value>eyj[\w-]{8,}+(?:\.[\w-]{8,}+\.[\w-]*+|\.\.[\w-]++)(?:\.[\w-]{8,}+){0,2})", "eyj"
    ),
    # Hashes of passwords, as crypt and Django write them.
    pattern_rule(
        ("$",),
        r"(?P<value>(?:\$(?:2[abxy]|argon2(?:id|i|d)|scrypt|apr1|[56y])|pbkdf2_sha\d{1,3})\$[\w./+=,$-]{20,}+)",
        r"(?:\$(?:2[abxy]|argon2(?:id|i|d)|scrypt|apr1|[56y])|pbkdf2_sha\d+)\$",
    ),
    *(
        pattern_rule((hint,), rf"(?:\b|(?<=\\[nrt]))(?P<value>{pattern})", f"(?-i:{pattern})", cased=True)
        for hint, pattern in _ISSUED_KEYS.items()
    ),
)
