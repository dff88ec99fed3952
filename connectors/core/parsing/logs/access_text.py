"""Access lines in plain text, as proxies and web frameworks write them by default."""

import re

from connectors.core.parsing.logs.access import AMOUNT, METHOD, UNIT, Access
from connectors.core.parsing.logs.line import any_pattern

_HEAD = 2000  # Patterns see only this much of a line, which bounds their cost.
_METHOD, _PATH = f"(?P<method>{METHOD})", r'(?P<path>(?:/|https?://)[^ "]*)'
_REQUEST = rf'"{_METHOD} {_PATH}(?: HTTP/[0-9.]+)?"'
_STATUS = "(?P<status>[1-5][0-9][0-9])"
_TOOK = rf"(?:(?P<minutes>[0-9]{{1,2}})m)?(?P<duration>{AMOUNT}) ?(?P<unit>{UNIT})(?:$|[ ,(|])"
_MILLISECONDS = "(?P<duration>[0-9]{1,15})"

_HAPROXY = (
    rf" (?P<upstream>[^ /]+)/[^ /]+ (?:-?[0-9]+/){{4}}\+?{_MILLISECONDS} {_STATUS} \+?[0-9]+ [^ ]+ [^ ]+"
    rf' (?P<flags>[A-Za-z-]{{4}}) (?:[^"]*"{_METHOD} {_PATH})?'
)
# Istio adds details after the flags.
_ENVOY = (
    rf'{_REQUEST} {_STATUS} (?P<flags>[A-Z][A-Za-z,]*|-) (?:[^ "]+ (?:[^ "]+ )?(?:"[^"]*" )?)?[0-9]+ [0-9]+'
    rf' {_MILLISECONDS} [0-9-]+ "'
)
# The common log format: nginx, Apache, Traefik, gunicorn, uvicorn, Django, Werkzeug, Puma, Tomcat, PHP-FPM and morgan.
_COMMON = rf"{_REQUEST} {_STATUS}(?: |$)"
_UWSGI = rf"{_METHOD} {_PATH} => generated [0-9]+ bytes in {_MILLISECONDS} msecs .{{0,40}}\(HTTP/[0-9.]+ {_STATUS}\)"
_FORMATS = (
    _HAPROXY,
    _ENVOY,
    _COMMON,
    _UWSGI,
    rf"Completed {_STATUS} (?:[A-Z][A-Za-z -]{{1,40}})? in (?P<duration>{AMOUNT})ms",  # Rails
    rf"\[{_STATUS}\]: {_METHOD} {_PATH}",  # PHP's own server
    rf"Sent {_STATUS} in {_TOOK}",  # Phoenix
    # morgan's short formats, Next.js, Koa and Serilog. With a host, it is a call that the program made.
    rf"{_METHOD} (?P<path>/[^ ]*) (?:HTTP/[0-9.]+ |responded )?{_STATUS} (?:[0-9-]+ - |in )?{_TOOK}",
    rf"{_REQUEST} from [^ ]+ - {_STATUS} [0-9]+B in {_TOOK}",  # chi
    rf'\| {_STATUS} \| +{_TOOK}[^"]{{0,60}}\| {_METHOD} +"{_PATH}',  # Gin
    rf"{_STATUS} {_METHOD} {_PATH} \([^ ]+\) {_TOOK}",  # Tornado
    rf"Request finished HTTP/[0-9.]+ {_METHOD} {_PATH} (?:[^ ]+ ){{0,2}}- {_STATUS} .{{0,100}} {_TOOK}",  # ASP.NET
)
ACCESS_LINE = any_pattern(*_FORMATS)
# Each format has one of these, and they are several times quicker to search for.
ACCESS_HINTS = (f"{METHOD}|Completed |Sent ", r"/\+?[0-9]+ [1-5][0-9][0-9] ")

_PATTERNS = {text: re.compile(text) for text in _FORMATS}
# What is added to the common format for the duration, and its unit. A whole number may be in any unit, or bytes.
_TAILS = [
    (re.compile(pattern), unit)
    for pattern, unit in (
        (rf'\b(?:rt|request_time)[=:] ?"?({AMOUNT})', "s"),
        (rf'" [0-9]+ ({AMOUNT}) \[', "s"),  # ingress-nginx
        (rf" ({AMOUNT}) ?ms$", "ms"),  # Traefik
        (r'(?:^[0-9-]+|") ([0-9]{1,6}\.[0-9]{3,6})(?: |$)', "s"),  # nginx's $request_time, gunicorn's %(L)s and Puma
    )
]
_UPSTREAM = {
    _ENVOY: re.compile(r' ((?:in|out)bound\|[^ ]+|(?:Passthrough|BlackHole)Cluster)|" "([^" /]+:[0-9]+)"$'),
    _COMMON: re.compile(r'[0-9] \[([^] ]+)\] \[|" [0-9]+ "([^" ]+)" "[^" ]+" [0-9]+ms$'),  # ingress-nginx and Traefik
}
# HAProxy answered by itself, or had no backend to choose. A backend with no server left has a first timer.
_UNROUTED = re.compile(r"/<NOSRV> (?:-1/|[^ ]+ [0-9]+ [^ ]+ [^ ]+ [^ ]+ [PL]R)")
_ASP_NET_HEADING = re.compile(r".*Hosting\.Diagnostics\[2\]\n")  # Its console logger gives the message a line below.
_CLIENTS_LINE = re.compile(r"https?://[^ /]+ $")  # urllib3 logs its calls in the common format, after the host.


def access_in_text(text: str) -> Access | None:
    heading = _ASP_NET_HEADING.match(text, 0, _HEAD)
    line = text[heading.end() if heading else 0 : _HEAD].partition("\n")[0].rstrip()
    for name, pattern in _PATTERNS.items():
        if found := pattern.search(line):
            parts = found.groupdict("")
            access = Access(int(parts.pop("status")), **{"unit": "ms"} | parts)
            if name == _HAPROXY and _UNROUTED.search(found[0]):
                access.upstream, access.flags = "", "NR"  # Envoy's flag for no route
            if name in _UPSTREAM:
                if _CLIENTS_LINE.search(line, 0, found.start()):
                    return None
                _read_tail(access, line[found.end() :], _UPSTREAM[name])
            return access
    return None


def _read_tail(access: Access, tail: str, upstreams: re.Pattern[str]) -> None:
    if upstream := upstreams.search(tail):
        access.upstream = next(filter(None, upstream.groups()))
    for pattern, unit in () if access.duration else _TAILS:
        if took := pattern.search(tail):
            access.duration, access.unit = took[1], unit
            return
