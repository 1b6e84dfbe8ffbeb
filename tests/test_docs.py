"""The manual's links lead somewhere, and its commands and flags exist."""

import ast
import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from tracekit.cli import COMMANDS, build_app

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "corpora/README.md"]
CLI = get_command(build_app()).commands
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return BLOCK.sub("", read(page))


def blocks(page, *languages):
    return [code for language, code in BLOCK.findall(read(page)) if language in languages]


def anchors(page):
    """The ids that GitHub gives to the page's headings."""
    titles = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def flags(command):
    return {"--help", *(flag for each in command.params for flag in (*each.opts, *each.secondary_opts))}


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


@each_page([*MANUAL, ROOT / "CHANGELOG.md"])
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in read(ROOT / "README.md") for page in (ROOT / "docs").glob("*.md"))


@each_page(MANUAL)
def test_the_commands_in_shell_blocks_parse(page):
    for code in blocks(page, "sh", "bash", "console"):
        for line in re.findall(r"(?:^|\$ |\| )tracekit ([^&\n]+)", code, re.MULTILINE):
            name, *arguments = shlex.split(line, comments=True)
            assert CLI[name].make_context(name, arguments).params, line


@each_page(MANUAL)
def test_the_flags_in_the_text_exist(page):
    """A flag after a command's name belongs to that command, and one that stands alone belongs to any."""
    for code in re.findall(r"`([^`]+)`", prose(page)):
        name = code.removeprefix("tracekit ").partition(" ")[0]
        if name in CLI or name.startswith("--"):
            known = flags(CLI[name]) if name in CLI else set().union(*map(flags, CLI.values()))
            assert set(re.findall(r"--[a-z][a-z0-9-]*", code)) <= known, code
        else:
            assert not code.startswith("tracekit "), f"{code} is no command"


@each_page(MANUAL)
def test_the_python_blocks_parse(page):
    assert all(ast.parse(code).body for code in blocks(page, "python"))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_an_example_in_the_manual_and_help_for_each_option(name):
    assert any(f"tracekit {name}" in read(page) for page in MANUAL)
    assert not [each.name for each in CLI[name].params if not each.help]
