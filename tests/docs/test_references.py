"""All that the manual names is there: pages, headings, files, commands and their options."""

import re

import pytest
from typer.main import get_command

from qlib_ext.cli import app
from tests.docs.pages import PAGES, ROOT, prose, read

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def links(page):
    return [link for link in re.findall(r"\]\((\S+?)\)", prose(page)) if "://" not in link]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    return target.exists() and (not anchor or anchor in anchors(target))


def is_known(line):
    command, words = get_command(app), line.split()
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        if (command := command.commands.get(words.pop(0))) is None:
            return False
    options = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
    return set(re.findall(r"--[\w-]+", line)) <= options | {"--help"}


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    assert [link for link in links(page) if not leads_somewhere(page, link)] == []


@each_page
def test_commands_and_their_options_exist(page):
    assert [line for line in re.findall(r"qlib-ext ([^`#\n]+)", read(page)) if not is_known(line)] == []


@each_page
def test_files_and_make_targets_exist(page):
    folders = "qlib_ext|workflows|benchmarks|data_scripts|tests"
    files = re.findall(rf"(?<![\w/])(?:{folders})/[\w/]+\.(?:py|yaml)", read(page))
    targets = re.findall(r"(?:^|`)make ([\w-]+)(?=`| +#| [A-Z]+=|$)", read(page), re.MULTILINE)

    assert [file for file in files if not (ROOT / file).is_file()] == []
    assert set(targets) <= set(re.findall(r"^([\w-]+):", read(ROOT / "Makefile"), re.MULTILINE))


def test_the_readme_leads_to_every_page():
    readme, *manual = PAGES

    assert {f"docs/{page.name}" for page in manual} <= set(links(readme))


def test_every_workflow_is_described():
    described = set(re.findall(r"\w+\.yaml", read(ROOT / "docs" / "workflows.md")))

    assert {path.name for path in (ROOT / "workflows").glob("*.yaml")} <= described
