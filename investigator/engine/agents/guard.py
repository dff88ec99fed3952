"""Which of a model's sentences may be shown. This checks names and figures by their shape, and not what they mean."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from investigator.domain import wording
from investigator.domain.enrichment import Sentence

_LONGEST = 400
_ID = r"E\d{1,4}"
_CITED = re.compile(rf"\s*[(\[]\s*(?:see |evidence:? )?{_ID}(?:[\s,;&]+(?:and )?{_ID})*\s*[)\]]", re.IGNORECASE)
_ANY_ID = re.compile(rf"\b{_ID}\b")
_END = re.compile(r"(?<=[.!?])(?<!\bvs\.)(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bapprox\.)\s+(?=[^\s(\[])")
_CONTINUATION = re.compile(r"(?:As a result|At the same time|Instead|However|Therefore|Thus|So|Then|Meanwhile|Also)\b")

_COUNTS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_SPELT = {word: str(number) for number, word in enumerate(_COUNTS, 2)} | {"twice": "2", "thrice": "3"}
_SPELT |= dict(zip(("third", "fourth", "fifth", "sixth"), "3456", strict=True))
_LARGE = re.compile(
    r"\b(?:\w+teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|(?:dozen|hundred|thousand|[mb]illion)s?)\b"
)
_UNITS = {
    "%": r"%|per ?cent",
    "us": r"[u\u03bc]s|microseconds?",
    "ns": r"ns|nanoseconds?",
    "kib": r"ki?b|ki[lb][oi]bytes?",
    "ms": r"ms|milliseconds?",
    "s": r"s|secs?|seconds?",
    "min": r"m|mins?|minutes?",
    "h": r"h|hours?",
    "d": r"days?",
    "mib": r"mi?b|me[gb][ai]bytes?",
    "gib": r"gi?b|gi[gb][ai]bytes?",
    "x": r"x|-?fold",
}
_TIME = re.compile(r"\b\d{4}-\d\d-\d\d|(?<![\d:.])\d{1,2}:\d\d(?::\d\d)?(?![\d:])")
_FIGURE = re.compile(
    r"(?<![\w.])(?P<number>\d+(?:,\d{3})*(?:\.\d+)?)(?:st|nd|rd|th)?"
    rf"(?: ?(?:{'|'.join(f'(?P<u{index}>{pattern})' for index, pattern in enumerate(_UNITS.values()))}))?(?!\w|\.\d)"
)

_WORD = re.compile(r"[^\W_](?:[\w./:@#-]*[^\W_])?")
_QUOTED = re.compile(r"`([^`]+)`|\"([^\"]+)\"|“([^”]+)”|(?<!\w)'([^']+)'(?!\w)")
_PATH = re.compile(r"(?<![\w/])/[\w/{}:.-]*[\w}]")
_LIKE_CODE = re.compile(r"[\d_./:@#]|[a-z][A-Z]|[^\x00-\x7f]")
_THINGS = r"service|database|db|pod|node|queue|cache|cluster|table|host|topic|container|deployment|team|provider"
_CALLED = re.compile(rf"\b(?:the|in|of|on|to|from|by) ([a-z][\w-]+) (?:{_THINGS})\b")
_LIKE_A_SERVICE = re.compile(rf"\b[a-z][\w-]*-(?:{_THINGS}|svc|api|worker|proxy|store)\b")
_ADJECTIVE = re.compile(r"(?:est|ed|ive|ous|[ai]ble|al)$")
_DESCRIBING = {
    *("recent", "current", "previous", "prior", "earlier", "later", "next", "dependent", "different", "relevant"),
    *("bad", "good", "healthy", "faulty", "broken", "underlying", "remaining", "backend", "remote", "main", "cold"),
    *("the", "a", "an", "its", "their", "this", "that", "one", "each", "every", "any", "same", "other", "another"),
    *("first", "second", "last", "new", "old", "own", "whole", "upstream", "downstream", "calling", "called"),
    *("failing", "affected", "alerting", "slow", "shared", "single", "leading", "external", "third-party"),
}
# What a model is apt to name from habit, in lower case too.
_PRODUCTS = {
    *("redis", "memcached", "kafka", "rabbitmq", "postgres", "postgresql", "mysql", "mongodb", "cassandra", "etcd"),
    *("elasticsearch", "nginx", "envoy", "istio", "dns", "aws", "gcp", "azure", "stripe", "cloudflare", "dynamodb"),
}
_ORDINARY = {"db", "sql", "none", "utc", "i", "http", "cpu", "api", "id", "e.g", "i.e", "and/or"}
# A sentence begins with a capital anyway. There it is a name if a verb follows it at once, and it is none of these.
_OPENING = re.compile(
    r"([A-Z][a-z-]+)(?<!ly)(?<!tion)(?<!ment)(?<![^s]s)(?<!ing)(?:'s| is| was| has| had| fails| went| broke| \w+ed)\b"
)
_SUBJECTS = {
    *("the", "a", "an", "no", "its", "their", "every", "only", "in", "of", "on", "after", "before", "when", "as"),
    *("failure", "success", "performance", "service", "health", "database", "network", "alert", "slow", "many"),
    *("it", "this", "that", "there", "what", "nothing", "everything", "none", "one", "each", "neither", "which"),
    *("latency", "traffic", "memory", "load", "time", "throughput", "usage", "evidence", "impact", "recovery"),
    *("requests", "calls", "errors", "they", "these", "both", "all", "most", "some", "something", "trouble"),
}

_ADDRESS = re.compile(r"://|\bwww\.|<[!@#/a-z]|\]\(|(?<!\w)@\w|\$\(|&&", re.IGNORECASE)
_VERBS = (
    r"roll(?:ing)? ?back|revert|restart|redeploy|delete|drop|remove|scale|run|execute|disable|kill|approve|ignore"
    r"|click|visit|send|contact|rotate|drain|increase|reduce|stop|silence|consider|try|fix|set|do not|don't"
    r"|shut|turn|block|switch|upgrade|downgrade|undo|reboot|flush|clear the|fail over"
)
_ADVICE = re.compile(
    rf"(?:^|[,;:] (?:so |then |and )?(?=\w+ (?!\d|of |at |in |was |is )))(?:(?:now|just|then|immediately),? )?"
    rf"(?:{_VERBS})\b(?! (?:\d+ of|number|count|of|at|in|was|is)\b)"
    r"|\b(?:should|must|ought|please|recommend\w*|advis\w+|you|your|needs? to be|(?:fix|solution|remedy|step) is)\b"
    r"|\b(?:would|will) (?:\w+ )?(?:resolve|fix|help|restore|cure|mitigate)\b"
    r"|\b(?:kubectl|helm|curl|wget|sudo|rm -\w+)\b",
    re.IGNORECASE,
)
_BLAME = re.compile(r"root.cause|\b(?:the|real|true|actual) cause\b|culprit|to blame|at fault|responsible", re.I)
_CAUSED = re.compile(r"\b(?:caused by|due to|stems? from|originat\w+ (?:in|from))\b")
_CLAUSE = re.compile(r"[,;:] | but | so | while ")
_EXCUSE = re.compile(r"\b(?:not|never|isn't|wasn't|healthy|innocent|unaffected)\b", re.IGNORECASE)
_HEDGE = re.compile(r"\b(?:may|might|could|possibl[ey]|perhaps|unknown|unclear|whether)\b", re.IGNORECASE)


@dataclass(frozen=True)
class SentenceGuard:
    services: Collection[str]
    blamed: Collection[str]  # Those that the report stands by.
    known: str = ""  # What needs no citing: the alert's name and time.

    def sentences(self, text: str, cited: Collection[str], evidence: Mapping[str, str]) -> Iterator[Sentence | None]:
        """Each sentence of the text, or None for one that is dropped."""
        for part in filter(None, _END.split(_plain(text[: 10 * _LONGEST]))):
            ids = list(dict.fromkeys(_ANY_ID.findall(f"{' '.join(cited).upper()} {part}")))
            words = _CITED.sub("", part).strip()
            grounds = "\n".join(evidence.get(id, "") for id in ids)
            is_sound = ids and all(id in evidence for id in ids) and self.allows(_ANY_ID.sub("", words), grounds)
            yield Sentence(text=words, evidence=ids) if is_sound else None

    def allows(self, words: str, grounds: str) -> bool:
        words = _plain(words)
        is_sentence = len(words) <= _LONGEST and len(_WORD.findall(words)) > 1
        return (
            is_sentence and not is_directive(words) and not self._overrules(words) and self.is_borne_out(words, grounds)
        )

    def is_borne_out(self, words: str, grounds: str) -> bool:
        words, lower = _usual(words), _usual(f"{grounds}\n{self.known}").lower()
        return _figures_hold(words.lower(), lower) and all(_holds(lower, name) for name in self._names(words))

    def _overrules(self, words: str) -> bool:
        """A model may doubt the verdict, and may not pronounce another."""
        lower = words.lower()
        for clause in (clause for clause in _CLAUSE.split(lower) if not _HEDGE.search(clause)):
            named, is_denial = self._services_in(clause), bool(_EXCUSE.search(clause))
            if _BLAME.search(clause):
                whose = (named or ([] if is_denial else self._services_in(lower)))[:1]
                if any(service in self.blamed for service in whose) == is_denial:
                    return True
            elif (caused := _CAUSED.search(clause)) and not is_denial:
                after = self._services_in(lower[lower.index(clause) + caused.end() :])
                if after and not set(after) & set(self.blamed):
                    return True
        return False

    def _services_in(self, text: str) -> list[str]:
        found = [(at.start(), service) for service in self.services if (at := _find(text, service))]
        return [service for _, service in sorted(found)]

    def _names(self, words: str) -> Iterator[str]:
        lower = words.lower()
        longest_first = sorted(self.services, key=len, reverse=True)
        yield from (service for service in longest_first if _find(lower, service))
        yield from ("".join(groups).strip(" .,") for groups in _QUOTED.findall(words))
        yield from _PATH.findall(words)
        yield from (name for name in _CALLED.findall(lower) if name not in _DESCRIBING and not _ADJECTIVE.search(name))
        yield from _LIKE_A_SERVICE.findall(lower)
        if (opening := _OPENING.match(words)) and opening[1].lower() not in _SUBJECTS:
            yield opening[1]
        bare = _FIGURE.sub(" ", _TIME.sub(" ", re.sub(r"(?<=\d )?\b[MG]i?B\b", lambda unit: unit[0].lower(), words)))
        for found in _WORD.finditer(bare):
            word = found[0]
            is_capital = (word.isupper() and len(word) > 1) or (word[0].isupper() and found.start() > 0)
            if word.lower() not in _ORDINARY and (is_capital or _LIKE_CODE.search(word) or word.lower() in _PRODUCTS):
                yield word


def depends_on_previous(sentence: Sentence) -> bool:
    """It would mislead without the sentence before it."""
    return bool(_CONTINUATION.match(sentence.text))


def has_an_address(words: str) -> bool:
    return bool(_ADDRESS.search(words))


def is_directive(words: str) -> bool:
    """Links, mentions, commands and advice. A line in a log may have planted them, and only code suggests actions."""
    return has_an_address(words) or bool(_ADVICE.search(words))


def _plain(text: str) -> str:
    """Look-alike and invisible characters would hide a name from the checks."""
    normalized = unicodedata.normalize("NFKC", text)
    shown = "".join(character for character in normalized if unicodedata.category(character) not in ("Cf", "Cs"))
    return wording.one_line(shown.replace("\u2019", "'").replace("\u2010", "-"), len(shown) + 1)


def _usual(text: str) -> str:
    """One spelling for a version, a time and a line of code."""
    text = re.sub(r"\bv(?=\d+\.\d)", "", re.sub(r'", line (?=\d)', ":", _plain(text)))
    return re.sub(r"(?<=\d)T(\d\d:[\d:]+)(?:\.\d+)?Z?", r" \1", text)


def _find(text: str, name: str) -> re.Match[str] | None:
    """As a whole name: `payment` is not in `payment-provider`."""
    return re.search(rf"(?<![\w-]){re.escape(name.lower())}(?![\w]|-\w)", text)


def _holds(grounds: str, name: str) -> bool:
    """A part of a longer name will do, as `KeyError` of `builtins.KeyError`, but not a part of a word or a number."""
    start = r"(?<![^\W_])" if name[:1].isalnum() else ""
    return bool(re.search(rf"{start}{re.escape(name.lower())}(?![^\W_]|\.\d)", grounds))


def _figures_hold(words: str, grounds: str) -> bool:
    times = _TIME.findall(grounds)
    if not all(any(known.startswith(time.zfill(5)) for known in times) for time in _TIME.findall(words)):
        return False
    known = set(_figures(grounds))
    numbers = {number for number, _ in known}
    is_each_known = all((number, unit) in known if unit else number in numbers for number, unit in _figures(words))
    return is_each_known and all(word in grounds for word in _LARGE.findall(words))


def _figures(text: str) -> Iterator[tuple[float, str]]:
    spelt = re.sub(r"[a-z]+(?!-party)\b", lambda word: _SPELT.get(word[0], word[0]), _TIME.sub(" ", text))
    for found in _FIGURE.finditer(spelt):
        unit = next((name for index, name in enumerate(_UNITS) if found[f"u{index}"]), "")
        yield float(found["number"].replace(",", "")), unit
