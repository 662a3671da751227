"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import doctest
import importlib
import re
import shlex
from pathlib import Path

import pytest
import typer
from matplotlib import pyplot

import fedsom
from fedsom.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNS_ITS_COMMANDS = ("README.md", "guide.md", "corpus.md")  # the others name files that only their readers have
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands(block):
    lines = re.findall(r"^(?:\$ )?((?:fedsom|cd) .*)", block.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=" #" in line) for line in lines]


def leaves(group, names=()):
    for name, command in group.commands.items():
        yield from leaves(command, (*names, name)) if hasattr(command, "commands") else [((*names, name), command)]


COMMANDS = dict(leaves(typer.main.get_command(app)))


@each_page
def test_examples_run(page, fedsom_cli, monkeypatch):
    names = {"__name__": "example"}
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(block, names)
        for program, *words in commands(block) if language in ("sh", "console") else ():
            if program == "cd":
                monkeypatch.chdir(words[0])
                continue
            name = next(name for name in COMMANDS if tuple(words[: len(name)]) == name)
            COMMANDS[name].make_context("fedsom", words[len(name) :])  # raises on an unknown or missing option
            if page.name in RUNS_ITS_COMMANDS:
                code, _, errors = fedsom_cli(*words)
                assert code == 0, errors
    pyplot.close("all")


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_reference_has_every_command_option_and_name():
    reference = (ROOT / "docs/reference.md").read_text()
    table, _, shared = reference.partition("Every command that reads a table")
    for name, command in COMMANDS.items():
        line = next(line for line in table.splitlines() if re.match(rf"\| `{' '.join(name)}\b", line))
        for option in (p for p in command.params if p.opts[0].startswith("-") and p.opts != ["--json"]):
            assert any(re.search(rf"{flag}[` ]", line + shared) for flag in option.opts), (name, option.opts)
    assert [name for name in fedsom.__all__ if f"`{name}`" not in reference] == []


def test_the_method_page_names_real_tests():
    for file, test in re.findall(r"`([\w/]+\.py)::(\w+)`", (ROOT / "docs/method.md").read_text()):
        assert any(f"def {test}" in path.read_text() for path in (ROOT / "tests").rglob(file)), test


@pytest.mark.parametrize("name", ["Atlas", "SOM", "SPML"])
def test_docstring_examples(name):
    result = doctest.testmod(importlib.import_module(getattr(fedsom, name).__module__))
    assert result.attempted > result.failed == 0
