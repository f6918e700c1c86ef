"""The manual's links lead somewhere, and it names every command and page."""

import re

import pytest

from edged.cli.main import COMMANDS
from harness.needs import ROOT

README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").rglob("*.md"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_leads_to_every_page():
    links = [f"({page.relative_to(ROOT)})" for page in PAGES]
    assert [link for link in links if link not in README.read_text()] == []


def test_operations_lists_every_command():
    listed = (ROOT / "docs/operations.md").read_text().split("\n\n")[2]
    assert [name for name in COMMANDS if not re.search(rf"`(edged )?{name}\b", listed)] == []
