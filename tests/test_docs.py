"""The manual's links lead somewhere, and its reference pages say what the code does."""

import inspect
import re
from annotationlib import Format
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path

import pytest

import stimdrive
import stimdrive.encoders

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
API = (DOCS / "api.md").read_text(encoding="utf-8")


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def links(page):
    found = re.findall(r"\]\(([^)\s]+)[^)]*\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [link for link in found if not re.match(r"[a-z]+:", link)]


def anchors(page):
    """As GitHub names the headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_relative_link_and_anchor_resolves(page):
    broken = []
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_lists_every_page():
    listed = {ROOT / link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert not set(DOCS.rglob("*.md")) - listed


def test_the_api_page_names_everything_public():
    names = [*stimdrive.__all__, *stimdrive.encoders.__all__]
    assert not [name for name in names if not re.search(rf"`{name}[`(]", API)]


@pytest.mark.parametrize("name", sorted(set(stimdrive.__all__) - {"StimdriveError"}))
def test_the_api_page_gives_the_real_arguments_and_result(name):
    row = re.search(rf"^\| `{name}\((.*?)\)` \|.*\| `(\w+)` \| (.*) \|$", API, re.MULTILINE)
    arguments, result, attributes = row.groups()
    signature = inspect.signature(getattr(stimdrive, name), annotation_format=Format.FORWARDREF)
    positional = [key for key, one in signature.parameters.items() if one.kind is one.POSITIONAL_OR_KEYWORD]
    assert [one for one in arguments.split(", ") if "=" not in one] == positional
    kind = signature.return_annotation
    assert kind.__name__ == result
    assert set(re.findall(r"`(\w+)`", attributes)) <= {field.name for field in fields(kind)} | set(dir(kind))


def test_the_citation_is_of_this_version():
    assert f"\nversion: {version('stimdrive')}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
