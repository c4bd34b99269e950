import doctest
import re
from pathlib import Path
from typing import get_args

import pytest

from placement.events import Event

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_library_examples_print_what_the_page_says():
    failed, attempted = doctest.testfile(str(ROOT / "docs/library.md"), module_relative=False)
    assert attempted and not failed


def anchors(page):
    titles = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_architecture_page_names_exactly_the_folders_that_exist():
    page = (ROOT / "docs/architecture.md").read_text()
    packages = ("placement", "framework", "simulations")
    named = set(re.findall(rf"`((?:{'|'.join(packages)})/\w+)`", page))
    found = (path.parent for package in packages for path in ROOT.glob(f"{package}/*/__init__.py"))
    assert named == {folder.relative_to(ROOT).as_posix() for folder in found}


def test_the_library_page_lists_every_event():
    page = (ROOT / "docs/library.md").read_text()
    assert [kind for kind in get_args(Event) if f"`{kind.__name__}`" not in page] == []
