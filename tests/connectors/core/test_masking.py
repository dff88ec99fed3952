import json
import random
import re
import string
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from stdnum import luhn

from connectors.core.masking import Masker

mask = Masker().text
JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjMifQ.c2lnbmF0dXJl"
KEY = "-----BEGIN RSA PRIVATE KEY-----\nMIIB\n-----END RSA PRIVATE KEY-----"
SECRETS = [
    ("login password={} failed", "hunter2"),
    ("SECRET_KEY={} loaded", "hunter2"),
    ('{{"api_key": "{}", "user": 7}}', "two words"),
    ('body=\\"token\\":\\"{}\\" sent', "abc"),
    ("GET /cb?access_token={}&page=2", "abc123"),
    ("postgres://shop:{}@db:5432/shop", "p@ss"),
    ("Authorization: Bearer {}", "abc"),
    ("Authorization: Basic {}", "YW5uOnB3"),
    ("Authorization: Token {} refused", "9944b09199c6"),
    ('"authorization": "ApiKey {}"', "VnVhQ2ZH=="),
    ("sent bearer {} upstream", "a1b2c3d4e5"),
    ("Cookie: {} from proxy", "theme=dark; session=abc123"),
    ("jwt {} expired", JWT),
    ("key {} loaded", KEY),
    ("using {} now", "AKIA" + "A1" * 8),
    ("using {} now", "ghp_" + "a1" * 18),
    ("using {} now", "xoxb-" + "12345-" * 2 + "abc"),
    ("mail to <{}> bounced", "ann.lee+x@example.co.uk"),
    ("card {} declined", "4111 1111 1111 1111"),
    ("card {}.", "378282246310005"),
    ("cookie={} sent", "sid=abc; other=def"),
    ("Cookie = {} sent", "sid=abc;  Secure; __Host-a[0]=def"),
    ("Cookie: {} sent", 'a="abc"; prefs={"b":1}; c="def"'),
    ("cookies: {}", "sid=abc; other=def"),
    ("cookies={{{}}} sent", "'sid': 'abc', 'other': 'def'"),
    ("map[Cookie:[{}] Host:[shop]]", "sid=abc; other=def"),
    ('{{"Set-Cookie":[{}]}}', '"sid=abc","other=def"'),
    ("[(b'cookie', b'{}')]", "sid=abc; other=def"),
    ("curl --cookie {} shop", "sid=abc;other=def"),
    ("Authorization: Digest {} sent", 'username="ann", response="6629fae4"'),
    ("Authorization: AWS4-HMAC-SHA256 {}", "Credential=a/b, SignedHeaders=host;date, Signature=fe5f80f7"),
    ("Authorization: Token {}", 'token="abc"'),
    ("Authorization: NTLM {}", "TlRMTVNTUAAB"),
    ("Authorization: SharedKey {}", "shop:Y3RhbXBsZQ=="),
    ('{{"password": "{}", "user": 7}}', 'ab\\"cd'),
    ('cut short: password="{}', "two wor"),
    (r"\\\"password\\\":\\\"{}\\\"", "abc"),
    (":password => '{}', :user => 7", "two words"),
    ("password=b'{}'", "abc"),
    ("password:\t{}", "abc"),
    ("<password>{}</password>", "two words"),
    ("next=%2Fcb%3Ftoken%3D{}%26page%3D2", "ab%2Fc"),
    ('{{"name":"DB_PASSWORD","value":"{}"}}', "abc"),
    ("- name: API_TOKEN\n  value: {}", "abc"),
    ("psql --password {} --host db", "hunter2"),
    ("run --db-password '{}' now", "two words"),
    ("['login', '--token', '{}']", "abc"),
    ("curl -s -u ann:{} shop", "hunter2"),
    ("mysql -u root -p{} shop", "hunter2"),
    ("ALTER ROLE ann PASSWORD '{}'", "hunter2"),
    ("CREATE USER ann IDENTIFIED BY '{}'", "hunter2"),
    ("Server=db;Uid=ann;Pwd={};", "hunter2"),
    ("DSN=db;PWD={{{}}};", "a;b"),
    ("DB_PASS={} set", "hunter2"),
    ("AccountName=shop;AccountKey={};", "a2V5+/a=="),
    ("shop:{}@tcp(db:3306)/shop", "p@ss"),
    ("jdbc:oracle:thin:shop/{}@db:1521", "hunter2"),
    ("amqp://shop:{}@queue/", "ab/cd+e"),
    ("GET /a;jsessionid={}", "1A2B3C"),
    ("https://b.example/a?X-Amz-Signature={}&x=1", "0f" * 32),
    ("https://b.example/a?sv=2022&sig={}", "a1%2B" * 8),
    ("https://hooks.slack.com/services/{} failed", "T0000/B0000/" + "a1" * 12),
    ("https://discord.com/api/webhooks/{}", "1234/" + "a1" * 20),
    ("key {} loaded", KEY.replace("RSA", "PGP").replace("KEY", "KEY BLOCK")),
    ("using {} now", "ASIA" + "A1" * 8),
    ("using {} now", "AIza" + "a1b2c" * 7),
    *(
        ("using {} now", start + "a1" * 32)
        for start in (
            *("ya29.", "GOCSPX-", "xapp-1-", "github_pat_", "dckr_pat_", "glpat-", "glsa_", "sk_live_", "whsec_"),
            *("sk-", "sk-proj-", f"SG.{'a' * 22}.", "npm_", "pypi-AgE", "hf_", "hvs.", "dop_v1_"),
        )
    ),
    ("using {} now", "shpat_" + "a1" * 16),
]
HARMLESS = [
    "2026-03-01T12:00:05.123456789Z took 1772366400123 ms at 1772366400123456789",
    *(f"backup 2026030112000{digit} done" for digit in range(10)),
    "trace 4bf92f3577b34da6a3ce929d0e0e4736 user 550e8400-e29b-41d4-a716-446655440000",
    "order 4111111111111112 costs 0.4111111111111111",
    "the token has expired, so reset your password",
    "Bearer authentication failed",
    "max_tokens=512 token_count: 3",
    "--password is required, or --password-file /run/pw, or --token --verbose",
    "bypass=true pass=3 sig=9 signature=mismatch",
    "disk-pressure-on-the-node-pool-of-the-asia-region task_live_migration_of_nodes npm_config_registry",
    "mysql -P3306 is down; curl http://shop:8080/a/b@2x failed",
    '{"password": "", "error": "bad token: "}',
    "GET http://10.0.0.1:8080/users/@me with lodash@4.17.21 at Object@1b6d3586",
]


@pytest.mark.parametrize(("template", "secret"), SECRETS)
def test_masks_the_secret_and_keeps_the_rest(template, secret):
    masked = mask(template.format(secret))
    assert secret not in masked
    assert re.sub(r"\[\w+#[0-9a-f]{8}\]", "*", masked) in (template.format("*"), '"authorization": "*"')


@pytest.mark.parametrize("text", HARMLESS)
def test_leaves_times_ids_and_prose(text):
    assert mask(text) == text


# Lines in the style of common frameworks. What must be hidden is between « and ».
LINES = Path(__file__).with_name("masking_lines.txt").read_text(encoding="utf-8").splitlines()


def starred(text):
    return re.sub(r"\[\w+#[0-9a-f]{8}\]", "*", text)


def test_hides_what_frameworks_log_and_leaves_their_errors_whole():
    masked = {line: mask(re.sub("[«»]", "", line)) for line in LINES}
    assert {line: text for line, text in masked.items() if starred(text) != re.sub("«.*?»", "*", line)} == {}
    assert [text for text in masked.values() if mask(text) != text] == []


@pytest.mark.parametrize(
    "source",
    [
        'API_TOKEN = (\n    "«ghx8d7f6g5h4j3»"\n    "«k2l1m0n9b8v7»"\n)\nname = "pear"',
        'connect(password="«correct-»"\n        "«horse-9»", host="db")',
        'password = """«correct\nhorse-9»"""\nname = "pear"',
        'password = "«correct-horse-9»"\n"name" = "pear"',
    ],
)
def test_a_secret_that_source_code_spreads_over_lines_is_hidden_whole(source):
    assert starred(mask(re.sub("[«»]", "", source))) == re.sub("«.*?»", "*", source, flags=re.DOTALL)


@pytest.mark.parametrize("written", [str, quote, json.dumps])
def test_the_filter_over_a_column_lets_no_line_of_any_rule_past(written):
    texts = [written(re.sub("[«»]", "", line)) for line in LINES]
    masked = Masker().table(pl.DataFrame({"body": texts, "attributes": [json.dumps({"a": text}) for text in texts]}))
    assert masked["body"].to_list() == [json.loads(cell)["a"] for cell in masked["attributes"]] == [*map(mask, texts)]


@pytest.mark.parametrize(
    "template",
    [
        "token: {} rejected",
        "secret: {} is invalid",
        "failed to verify token: {}",
        "failed to connect to db password: {}",
        "invalid api_key: {}: expired",
        "('token', '{}')",
        "sent Bearer {} upstream",
    ],
)
@pytest.mark.parametrize("alphabet", [string.ascii_lowercase, string.ascii_uppercase, string.ascii_letters])
def test_random_letters_are_not_taken_for_a_message(template, alphabet):
    rng = random.Random(1)
    secrets = ["".join(rng.choices(alphabet, k=20)) for _ in range(100)]
    assert [secret for secret in secrets if secret in mask(template.format(secret))] == []


def test_a_password_in_a_url_may_hold_any_punctuation():
    rng = random.Random(1)
    passwords = ["p" + "".join(rng.choices(string.ascii_letters + string.punctuation, k=13)) for _ in range(300)]
    urls = [f"postgres://shop:{password}@db/shop" for password in passwords if "@" not in password]
    assert {starred(mask(url)) for url in urls} == {"postgres://shop:*@db/shop"}


def test_a_value_gets_one_mask_however_it_is_written():
    assert mask("to=ann%40example.com") == mask("to=ann\\u0040example.com") == mask("to=ann@example.com")


def card_number(start, length, rng):
    digits = start + "".join(rng.choices("0123456789", k=length - len(start) - 1))
    return digits + luhn.calc_check_digit(digits)


@pytest.mark.parametrize(
    ("start", "length"),
    [("4", 13), ("4", 16), ("51", 16), ("2221", 16), ("37", 15), ("36", 14), ("6011", 16), ("3530", 16), ("62", 19)],
)
def test_a_card_of_any_network_is_hidden_with_no_word_beside_it(start, length):
    rng = random.Random(1)
    assert {starred(mask(f"paid with {card_number(start, length, rng)}")) for _ in range(20)} == {"paid with *"}


def test_a_card_of_a_rare_length_is_hidden_where_it_is_called_one_or_written_as_one():
    number = card_number("4", 19, random.Random(1))
    assert starred(mask(f"card {number}, {' '.join(re.findall('.{1,4}', number))}")) == "card *, *"
    assert Masker().value({"pan": int(number)}) == Masker().value({"pan": number}) == {"pan": mask(f"cc {number}")[3:]}


@pytest.mark.parametrize(
    ("template", "length", "most"), [("got {}", 19, 0.003), ("got {}", 18, 0.003), ("order_id={}", 16, 0)]
)
def test_few_random_ids_are_taken_for_cards(template, length, most):
    rng = random.Random(1)
    texts = [template.format(rng.randrange(10 ** (length - 1), 10**length)) for _ in range(3000)]
    assert sum(mask(text) != text for text in texts) <= most * len(texts)


@pytest.mark.parametrize(
    "attributes",
    [
        {"user.password_confirmation": "Zq7planted9"},
        {"password": {"new": "Zq7planted9"}},
        {"http.request.header.x_api_key": ["Zq7planted9"]},
        {"headers": ["Accept", "*/*", "X-Api-Key", "Zq7planted9"]},
        {"env": [{"key": "DB_PASS", "value": "Zq7planted9"}]},
        {"url.query": "key=Zq7planted9a1b2&page=2"},
        {"db.statement": "INSERT INTO u (name, password) VALUES ('ann', 'Zq7planted9')"},
        {"peer.service": "pg://app:Zq7planted9@db"},
        {"service.peer.name": "pg://app:Zq7planted9@db"},
        {"sent": {"Zq7planted9@example.com": True}},
    ],
)
def test_a_secret_in_attributes_is_hidden(attributes):
    masked = Masker().table(pl.DataFrame({"attributes": [json.dumps(attributes)]}))["attributes"].item()
    assert "Zq7planted9" not in masked
    assert json.loads(masked) == Masker().value(attributes)


@pytest.mark.parametrize("key", ["peer.service", "service.peer.name"])
def test_a_peers_name_is_not_taken_for_an_address(key):
    assert Masker().value({key: "orders@db.example.com"}) == {key: "orders@db.example.com"}


def test_an_attribute_on_every_span_is_masked_as_it_would_be_alone():
    spans = [
        *({"é": number, "session.id": f"a1b2c3d4e5f{number % 3}", "url": "/cart"} for number in range(9)),
        {"session.id": "none"},
        {"session.id": "4111111111111111"},
        {"session.id": "a1b2c3d4e5f0", "user": "ann@example.com"},
        {"session.id": "a1b2c3d4e5f0", "old": {"session.id": "a1b2c3d4e5f9"}},
        {"session.id": 'a1b2"c3d4e5f0'},
        {"secrets": {"session.id": "abcdef1"}},
        {"url": "/cart"},
    ]
    cells = [json.dumps(span, separators=(",", ":"), ensure_ascii=False) for span in spans]
    masked = Masker().table(pl.DataFrame({"attributes": cells}))["attributes"]
    assert [*map(json.loads, masked)] == [*map(Masker().value, spans)]
    assert "a1b2c3d4e5f" not in "".join(masked)


def test_states_and_names_in_attributes_stay():
    plain = {"token": "expired", "authorization": "declined by issuer", "cache.key": "a1b2c3d4e5f6a7b8", "pass": 41}
    assert Masker().value(plain) == plain


def test_an_instance_loses_only_its_credentials():
    names = ["https://ann:hunter2@shop.example/up", "orders@db.example.com", "auth-token:8080"]
    masked = Masker().table(pl.DataFrame({"instance": names}, {"instance": pl.Categorical()}))
    assert [*map(starred, masked["instance"])] == ["https://ann:*@shop.example/up", *names[1:]]


def test_tokens_compare_as_their_values_do():
    assert mask("4111-1111-1111-1111") == mask("4111111111111111")
    assert mask("password=one").removeprefix("password=") == Masker().value("one", "db.password")
    assert mask("ann@example.com") != mask("bob@example.com")
    assert mask("ann@example.com") != Masker("key").text("ann@example.com")


def test_masks_by_key_but_leaves_identities():
    plain = {"service.name": "orders@db.example.com", "count": 7, "has_token": True}
    masked = Masker().value({**plain, "password": 1234, "headers": {"cookie": ["abc"]}})
    assert masked.items() >= plain.items()
    assert masked["password"].startswith("[secret#")
    assert masked["headers"]["cookie"][0].startswith("[secret#")


PIECES = ["password", "token", "Bearer ", "authorization", "Cookie: ", "://", "a@b.io", "4111111111111111", JWT, "x1"]
hostile = st.lists(st.sampled_from([*PIECES, *"=: \"'\\@[]#.;-\n/é"]), max_size=14).map("".join)


@settings(max_examples=600)
@given(hostile)
def test_masking_twice_is_masking_once(text):
    assert mask(mask(text)) == mask(text)


@given(st.lists(hostile | st.sampled_from([template.format(secret) for template, secret in SECRETS]), min_size=10))
@example(["card:\n4111111111111111"])
def test_a_table_is_masked_as_its_cells_would_be(texts):
    table = pl.DataFrame({"body": texts, "attributes": [json.dumps({"note": text}) for text in texts]})
    masked = Masker().table(table)
    assert masked["body"].to_list() == [mask(text) for text in texts]
    assert [json.loads(cell)["note"] for cell in masked["attributes"]] == [mask(text) for text in texts]


def test_long_hostile_text_does_not_hang():
    """A quadratic pattern would need minutes for any of these. A regex can only be stopped in another process."""
    units = [
        "eyJ-",
        "a.",
        "a@a.",
        "://a:",
        "token=\\",
        "token ",
        "4 ",
        "bearer ",
        "-----BEGIN ",
        "cookie:a",
        "cookie:a=;",
        'cookie:a="',
        "token=[",
        " -token",
        "authorization: aws a=",
        "(token) values ('a",
        "token%3D",
    ]
    program = (
        "import signal, sys; from connectors.core.masking import Masker\n"
        "for unit in sys.argv[1:]:\n"
        "    signal.setitimer(signal.ITIMER_PROF, 4.5)\n"  # It kills after that CPU time. The slowest takes a second.
        "    print(Masker().text(unit * (200_000 // len(unit)) + ' password=hunter2')[-30:])"
    )
    done = subprocess.run([sys.executable, "-c", program, *units], capture_output=True, text=True, check=True)
    assert len(done.stdout.splitlines()) == len(units)
    assert "hunter2" not in done.stdout


def test_a_label_with_a_secret_is_masked_among_labels_that_were_seen_before():
    masker = Masker("key")
    for names in (["GET /"], ["GET /", "GET /?token=abc123def456"], ["GET /?token=abc123def456", None, "GET /"]):
        masked = masker.table(pl.DataFrame({"name": pl.Series(names, dtype=pl.Categorical)}))["name"].to_list()
        assert masked == [name and masker.text(name) for name in names]
        assert "abc123def456" not in str(masked)
