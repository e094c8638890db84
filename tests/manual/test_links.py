"""The manual's links lead somewhere."""

import re

import pytest

from tests.support import tools

MANUAL = sorted(tools.ROOT.glob("docs/*.md"))
BESIDE_CODE = [tools.ROOT / "journal/README.md", tools.ROOT / "tests/sim/README.md"]
PAGES = [*sorted(tools.ROOT.glob("*.md")), *MANUAL, *BESIDE_CODE]


def prose_of(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def links_of(page):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page))


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", prose_of(page).lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(tools.ROOT)))
def test_links(page):
    def leads_somewhere(target):
        name, _, anchor = target.partition("#")
        file = page.parent / name if name else page
        return file.exists() and (not anchor or anchor in anchors_of(file))

    assert [target for target in links_of(page) if not leads_somewhere(target)] == []


def test_the_readme_leads_to_every_page():
    linked = {target.partition("#")[0] for target in links_of(tools.ROOT / "README.md")}
    assert {f"docs/{page.name}" for page in MANUAL} <= linked
