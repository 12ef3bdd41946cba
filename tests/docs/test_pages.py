"""The pages agree with each other, and with the program."""

import re

import pytest
from promises.record_release import commands_in, flags_in
from support.program import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [target for target in targets if "://" not in target]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(folder, target):
    name, _, anchor = target.partition("#")
    return (folder / name).exists() and (not anchor or anchor in anchors(folder / name))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    targets = [page.name + target if target.startswith("#") else target for target in links(page)]
    assert [target for target in targets if not resolves(page.parent, target)] == []


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} - set(links(PAGES[0])) == set()


def test_pages_that_the_code_names_exist():
    named = [
        (str(path.relative_to(ROOT)), target)
        for folder in ("configs", "kernels", "scripts", "src", "tests")
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and path.suffix != ".pyc" and not {"fixtures", "promises"} & set(path.parts)
        for target in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", path.read_text(errors="replace"))
    ]
    assert named
    assert [(path, target) for path, target in named if not resolves(ROOT, target)] == []


def test_the_cli_page_has_every_command_and_flag_and_no_other(bench):
    page = prose(ROOT / "docs/cli.md")
    commands = commands_in(bench("--help").stdout)
    assert set(re.findall(r"^\| `fmha-bench ([a-z-]+)", page, re.MULTILINE)) == set(commands)
    flags = {flag for command in ["", *commands] for flag in flags_in(bench(*command.split(), "--help").stdout)}
    assert set(re.findall(r"(?<![\w-])--[a-z][\w-]*", page)) == flags
