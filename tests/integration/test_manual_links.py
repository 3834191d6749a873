"""Every relative link, image and anchor in the repository's Markdown files resolves, and every page is listed."""

import re
from collections import Counter
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support.environment import REPOSITORY

DOCS_DIRECTORY = REPOSITORY / "docs"
MANUAL_PAGES = sorted(DOCS_DIRECTORY.rglob("*.md"))
PAGES = [*sorted(REPOSITORY.glob("*.md")), *MANUAL_PAGES]
SOURCE_DIRECTORIES = ("plugin", "benchmarks", "model_zoo", "scripts")


@cache
def parse_page(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def list_link_targets(page):
    """Return the target of each link and image in `page`, outside code."""
    targets = []
    for block in parse_page(page):
        for token in block.children or []:
            if target := token.attrGet("href") or token.attrGet("src"):
                targets.append(target)
    return targets


def list_anchors(page):
    """Return the anchor that GitHub gives each heading of `page`. `make docs` checks the site's anchors."""
    tokens = parse_page(page)
    slug_counts = Counter()
    anchors = []
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(child.content for child in tokens[index + 1].children)
            slug = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            anchors.append(f"{slug}-{slug_counts[slug]}" if slug_counts[slug] else slug)
            slug_counts[slug] += 1
    return anchors


def find_broken_links(page):
    broken_links = []
    for target in list_link_targets(page):
        url = urlsplit(target)
        if url.scheme:
            continue
        path = page.parent / unquote(url.path) if url.path else page
        if not path.exists() or (url.fragment and unquote(url.fragment) not in list_anchors(path)):
            broken_links.append(target)
    return broken_links


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(REPOSITORY).as_posix())
def test_links_resolve_to_files_and_headings(page):
    assert find_broken_links(page) == []


def test_broken_links_are_detected(tmp_path):
    (tmp_path / "other.md").write_text(
        "# [The `V4` column](page.md)\n\n## Notes\n\n## Notes\n\n```sh\n# comment\n```\n"
    )
    page = tmp_path / "page.md"
    page.write_text(
        "[a](other.md#the-v4-column) [b](other.md#notes-1) [c](https://example.org/#x) `[d](code.md)`\n"
        "[e](missing.md) ![f](missing.png) [g](other.md#comment) [h](#notes)\n"
    )
    assert find_broken_links(page) == ["missing.md", "missing.png", "other.md#comment", "#notes"]


def test_site_navigation_lists_every_page():
    page_names = re.findall(r"\S+\.md", (REPOSITORY / "mkdocs.yml").read_text(encoding="utf-8"))
    assert sorted(DOCS_DIRECTORY / name for name in page_names) == MANUAL_PAGES


def test_readme_links_to_every_page():
    linked_paths = {REPOSITORY / target for target in list_link_targets(REPOSITORY / "README.md")}
    assert [page for page in MANUAL_PAGES if page not in linked_paths] == []


def test_pages_named_in_source_exist():
    page_names = set()
    for directory in SOURCE_DIRECTORIES:
        for path in (REPOSITORY / directory).rglob("*.py"):
            page_names.update(re.findall(r"\bdocs/[\w/-]+\.md", path.read_text(encoding="utf-8")))
    assert page_names
    assert [name for name in page_names if not (REPOSITORY / name).exists()] == []
