"""The limits that docs/reference/security.md states."""

import gzip
import json
import zipfile
import zlib

import pytest
from fastapi.testclient import TestClient

from connectors.core.config.documents import MAX_YAML_DEPTH, parse_json, parse_yaml
from connectors.core.errors import InputError
from connectors.core.masking import Masker
from connectors.recording import unpacking
from connectors.recording.files import RecordingFolder
from investigator.incidents.intake.webhook import MAX_NAME, MAX_VALUE, parse_delivery
from tests.incidents.intake.bodies import firing, group
from tests.support.behind import Behind, Reached


@pytest.fixture(scope="module")
def client():
    with TestClient(Behind().app, "http://localhost") as client:
        yield client


@pytest.mark.parametrize("path", ["/webhooks/alertmanager", "/webhooks/grafana", "/api/changes", "/login"])
@pytest.mark.parametrize(("encoding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_a_compressed_body_is_not_unpacked(client, path, encoding, pack):
    reply = client.post(path, content=pack(b" " * 100_000), headers={"Content-Encoding": encoding})
    assert (reply.status_code, "without Content-Encoding" in reply.text) == (415, True)


@pytest.mark.parametrize("encoding", ["utf-8", "gzip"])
def test_plain_text_is_read_whatever_its_header_says(client, encoding):
    with pytest.raises(Reached):
        client.post("/api/changes", json={"service": "cart", "type": "flag"}, headers={"Content-Encoding": encoding})


@pytest.mark.parametrize(
    ("path", "limit"), [("/api/changes", 64), ("/api/incidents/a/feedback", 64), ("/incidents/a", 256), ("/login", 256)]
)
def test_a_body_may_reach_its_limit_and_not_pass_it(client, path, limit):
    headers = {"Content-Type": "application/json"}
    at, past = (client.post(path, content=b" " * (limit * 1024 + more), headers=headers) for more in (0, 1))
    assert (at.status_code in (400, 403), past.status_code, f"{limit} KiB" in past.text) == (True, 413, True)


def test_long_labels_and_annotations_are_masked_then_cut_and_stay_apart():
    whole, long = "a" * MAX_VALUE, "a " * (MAX_VALUE // 2 - 12) + "ann.lee" + ".x" * 20 + "@example.com" + " b" * 9
    alerts = [firing("Wordy", note=long + end) | {"annotations": {"n" * 2000: whole}} for end in "12"]
    first, second = parse_delivery(json.dumps(group(*alerts)).encode(), Masker()).alerts
    assert first.labels != second.labels and "ann" not in first.labels["note"]
    assert (len(first.labels["note"]), "… (cut, " in first.labels["note"]) == (MAX_VALUE, True)
    assert [(len(name), value) for name, value in first.annotations.items()] == [(MAX_NAME, whole)]


def test_json_may_nest_deeply_but_not_without_end():
    assert parse_json("[" * 500 + "]" * 500, "body")
    with pytest.raises(InputError, match="nested too deeply"):
        parse_json("[" * 200_000, "body")


def test_a_value_that_is_too_deep_to_walk_is_masked_whole():
    value = "password=hunter2"
    for _ in range(2000):
        value = [value]
    assert "hunter2" not in json.dumps(Masker().value(value))


def doubling(levels, form):
    return "k0: &k0 {a: b}\n" + "".join(f"k{n + 1}: &k{n + 1} {form.replace('*', f'*k{n}')}\n" for n in range(levels))


REFUSED_YAML = {
    "nesting": ("- " * (MAX_YAML_DEPTH + 1) + "a", "past 100 levels"),
    "nesting past Python's limit": ("- " * 2000 + "a", "past 100 levels"),
    "nesting by aliases": (doubling(MAX_YAML_DEPTH, "[*]"), "past 100 levels"),
    "lists of aliases": (doubling(60, "[*, *]"), "more than 500,000 values"),
    "merges": (doubling(60, "{<<: [*, *]}"), "more than 500,000 values"),
    "aliases as keys": (doubling(60, "{? [*, *] : a}"), "more than 500,000 values"),
    "aliases of a long text": (doubling(12, "[*, *]").replace("b}", "b" * 20_000 + "}"), "more than 500,000 values"),
    "a loop": ("a: &a [*a]", r"line 1: a\[0\]: an alias stands inside"),
}


@pytest.mark.parametrize(("text", "cause"), REFUSED_YAML.values(), ids=REFUSED_YAML)
def test_yaml_that_would_never_end_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_yaml(text, "own.yaml")


def test_yaml_within_the_limits_is_read():
    assert parse_yaml("- " * MAX_YAML_DEPTH + "a", "own.yaml")
    assert len(parse_yaml(f"- &all [{'a, ' * 200}]\n" + "- *all\n" * 1000, "own.yaml")) == 1001


def packed(folder, content, how):
    content = gzip.compress(content) if "gzip" in how else content
    if how == "gzip":
        (folder / "logs.jsonl.gz").write_bytes(content)
        return RecordingFolder.at(folder).find("logs.jsonl")
    with zipfile.ZipFile(folder / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("logs.jsonl", content)
    return RecordingFolder.at(folder / "all.zip").find("logs.jsonl")


@pytest.mark.parametrize("how", ["gzip", "zip", "gzip in zip"])
def test_a_file_that_unpacks_to_far_more_than_telemetry_would_is_refused(tmp_path, monkeypatch, how):
    monkeypatch.setattr(unpacking, "ALWAYS_ALLOWED_BYTES", 2**18)
    for content in (b" " * 2**18, b"".join(b"line %d of a log\n" % number for number in range(20_000))):
        assert packed(tmp_path, content, how).read() == content
    bomb = packed(tmp_path, b" " * (2**18 + 1), how)
    for read in (bomb.read, lambda: list(bomb.lines())):
        with pytest.raises(InputError, match=r"logs\.jsonl.*300 times its size"):
            read()
