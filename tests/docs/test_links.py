"""Links within the manual, and from the source code to it."""

import re
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SOURCE_FOLDERS = ("connectors", "dashboards", "examples", "helm", "investigator", "scripts", "tests")


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    targets = (child.attrs.get("href") or child.attrs.get("src") for child in inline)
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    """As GitHub makes them."""
    headings = (tokens(page)[index + 1] for index, token in enumerate(tokens(page)) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.content.lower()).replace(" ", "-") for heading in headings}


def resolves(link, origin):
    path, _, anchor = link.partition("#")
    target = origin.parent / path if path else origin
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_relative_link_and_anchor_resolves():
    found = [(page, link) for page in PAGES for link in links(page)]
    assert found
    assert not [f"{page.relative_to(ROOT)}: {link}" for page, link in found if not resolves(link, page)]


def test_every_page_that_the_source_names_exists():
    files = (file for folder in SOURCE_FOLDERS for file in (ROOT / folder).rglob("*") if file.is_file())
    found = [
        (file, link)
        for file in files
        if file.suffix in ("", ".py", ".yaml", ".yml", ".tpl", ".txt", ".html")
        for link in re.findall(r"(?<![\w/])docs/[\w/-]+\.md(?:#[\w-]+)?", file.read_text(errors="replace"))
    ]
    assert found
    assert not [f"{file.relative_to(ROOT)}: {link}" for file, link in found if not resolves(link, ROOT / "README.md")]


def test_every_module_that_the_developer_pages_name_exists():
    text = (ROOT / "CONTRIBUTING.md").read_text() + (ROOT / "docs/how-it-works.md").read_text()
    paths = re.findall(r"`(\w+/[\w/]+(?:\.py|/))`", text)
    assert paths
    assert not [path for path in paths if not ((ROOT / path).exists() or (ROOT / "investigator" / path).exists())]


def test_the_readme_lists_every_page():
    listed = {ROOT / link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert set(PAGES) - listed == {ROOT / "README.md"}
