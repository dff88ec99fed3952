"""E-mail addresses, and the numbers of telephones, cards and bank accounts."""

import re
from collections.abc import Iterator

from connectors.core.masking.rule import MaskingRule, Span, compiled, pattern_rule

# Letters of the scripts that put spaces between words, so that an address does not swallow the sentence before it.
_LETTER = r"a-z0-9\u00c0-\u052f\u1e00-\u1eff"
_DOMAIN = (
    rf"@(?P<domain>(?:[{_LETTER}\u4e00-\u9fff-]{{1,63}}+\.){{1,10}}"
    r"(?:[a-z]{2,24}+|[\u0430-\u044f]{2,}+|[\u4e00-\u9fff]{2}))(?![\w-])"
)
_REVERSED_USER = rf"(?>(?:[{_LETTER}_.+-]|%|'(?=[a-z]{{1,2}}(?![\w=]))(?<=[a-z]'))+)|[^\x00-\x7f\s]++"
# Units of systemd, files, hosts in a cluster, and names that only programs have.
_NO_MAILBOX = (
    r"\.(?:service|socket|timer|mount|slice|scope|target|path|device|png|jpe?g|gif|svg|webp|m?js|css|json|tgz|jar|svc"
    r"|cluster\.local|gserviceaccount\.com)\Z|\A(?:openssh\.com\Z|v?\d+\.\d)"
)


def _emails(text: str, lower: str) -> Iterator[Span]:
    for domain in compiled(_DOMAIN).finditer(lower):
        at = domain.start()
        user = compiled(_REVERSED_USER).match(lower[max(at - 64, 0) : at][::-1])
        if not user or compiled(_NO_MAILBOX).search(domain["domain"]):
            continue
        start = at - user.end()
        if lower[start - 1 : start] == "\\" and lower[start] in "nrt" and start + 1 < at:  # An escaped line break.
            start += 1
        in_url = compiled(r"://[^\s/?,;\"']*\Z").search(lower, max(start - 200, 0), start)
        # In `smtp://ann@example.com:password@host`, the user's name is an address after all.
        is_login = in_url and not compiled(r"(?::[^\s/@]{0,200}+)?@").match(lower, domain.end())
        if not is_login and lower[start:at] != "git":
            yield start, domain.end()


# No card starts with 20, as a date written without separators does, nor with 1, as a time since 1970 does.
_CARD = r"(?:2[2-7]|[3-6]\d)\d\d(?:[ +-]?\d){9,15}"
# A pattern that starts with a set of characters is searched for several times faster.
_CARD_IN_TEXT = r"[2-6](?:(?<![\w.-].)|(?<=\\[nrt].))(?:(?<=2)[2-7]|(?<!2)\d)\d\d(?:[ +-]?\d){9,15}(?![\w-]|\.\d)"
# The ranges and lengths that card networks issue in volume. One random number in ten passes the Luhn check.
_ISSUED = (
    r"4\d{12}(?:\d{3})?"  # Visa
    r"|(?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}"  # Mastercard
    r"|3[47]\d{13}"  # American Express
    r"|3(?:0[0-5]|[689]\d)\d{11}(?:\d\d)?"  # Diners Club
    r"|(?:35(?:2[89]|[3-8]\d)|220[0-4]|50[4-9]\d|60\d\d|63[6-9]\d|64[4-9]\d|65\d\d)\d{12}"  # JCB, Mir, Discover, others
    r"|62\d{14,17}"  # UnionPay
    r"|(?:501[89]|5020|5038|5893|6304|6759|676[1-3])\d{9,15}"  # Maestro, Dankort
)
_GROUPED = r"\d{4}(?:[ +-]\d{4}){2,3}(?:[ +-]\d{1,3})?|\d{4}[ +-]\d{6}[ +-]\d{4,5}"
_OF_A_CARD = r"card|visa|amex|maestro|discover|jcb|unionpay|credit|debit|(?<![a-z])(?:pan|cc)(?![a-z])"
_OF_AN_ID = (
    r"(?:(?<![A-Za-z])(?i:ids?|ts|time|timestamp|offset|seq|sequence|trace|span|snowflake|nonce|hash|inode|bytes|ns)"
    r"|[a-z]I[dD]s?)[\\\"' :=#>(\[]{1,8}\Z"
)


def _passes_luhn(digits: str) -> bool:
    return (sum(map(int, digits[-1::-2])) + sum(sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])) % 10 == 0


def is_card(written: str, before: str) -> bool:
    """`before` is the text that leads up to the number, which may call it a card or an id."""
    digits = re.sub(r"\D", "", written)
    if not 13 <= len(digits) <= 19 or not _passes_luhn(digits):
        return False
    if compiled(_GROUPED).fullmatch(written):
        return True
    if before.endswith("s/"):  # In a path such as /cards/N, a word says no more than that an id may follow.
        return compiled(_ISSUED).fullmatch(digits) is not None
    is_of_a_card = compiled(_OF_A_CARD).search(before.lower())
    if compiled(_OF_AN_ID).search(before):
        return bool(is_of_a_card and compiled(_ISSUED).fullmatch(digits))
    return bool(is_of_a_card or compiled(_ISSUED).fullmatch(digits))


def _cards(text: str, lower: str) -> Iterator[Span]:
    position = 0
    search = compiled(_CARD_IN_TEXT).search
    while number := search(lower, position):
        start, before = number.start(), text[max(number.start() - 40, 0) : number.start()]
        # An expiry date or a code may follow, with only a space between.
        ends = [start + part.end() for part in compiled(r"[\d-]+").finditer(number[0])]
        end = next((end for end in reversed(ends) if is_card(text[start:end], before)), None)
        if end:
            yield start, end
        position = end or ends[0]


_IBAN = r"[A-Z](?<![A-Za-z0-9].)[A-Z]\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?(?![A-Za-z0-9])"


def _ibans(text: str, lower: str) -> Iterator[Span]:
    for number in compiled(_IBAN).finditer(text):
        if len(number[0]) < 15:
            continue
        from stdnum import iban  # It takes 70 ms, and few recordings need it.

        ends = [part.end() for part in compiled(r"\w+").finditer(number[0])]
        if end := next((end for end in reversed(ends) if iban.is_valid(number[0][:end], check_country=False)), None):
            yield number.start(), number.start() + end


PERSONAL = (
    MaskingRule(("@",), _emails, r"@(?:(?u:[^ @\"])*\.)(?:[a-z]{2}|(?u:[^\x00-\x7f])|\\u)", "email"),
    # Only the international form tells a telephone's number from an id.
    pattern_rule(("+",), r"(?P<value>\+(?<![\w+%)].)[1-9]\d{9,13}+)(?![\w-]|\.\d)", r"\+[1-9]\d{9}"),
    # In JSON, a line break ends in a letter.
    MaskingRule(("",), _cards, rf"(?:^|(?u:[^0-9a-z_.-])|\\[bfnrt]|\\u\w{{4}}){_CARD}(?:$|(?u:[^0-9a-z_-]))", "card"),
    MaskingRule(("",), _ibans, r"(?-i:(?:^|(?u:[^0-9A-Za-z])|\\[bfnrt]|\\u\w{4})[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2})"),
)
