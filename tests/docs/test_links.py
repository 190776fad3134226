"""What a page points to is there: links, anchors, the project's files, commands and options."""

import re

import pytest
from typer.main import get_command

from qtnet_cli.main import app
from support.manual import PAGES, page
from support.processes import ROOT

every_page = pytest.mark.parametrize("name", PAGES)


def prose(path):
    return re.sub(r"```.*?```", "", path.read_text("utf-8"), flags=re.DOTALL)


def anchors(path):
    """Spell each heading as GitHub does."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(path, link):
    file, _, anchor = link.partition("#")
    target = path.parent / file if file else path
    return target.exists() and (not anchor or anchor in anchors(target))


def unknown_words(line):
    """List what `qtnet LINE` would be refused for, of its command's name and its options."""
    command, words = get_command(app), line.split()
    while words and hasattr(command, "commands") and re.fullmatch(r"[a-z]+", words[0]):
        if words[0] not in command.commands:
            return words[:1]
        command = command.commands[words.pop(0)]
    known = {"--help"}.union(*(one.opts + one.secondary_opts for one in command.params))
    return [option for option in re.findall(r"--[a-z-]+", line) if option not in known]


@every_page
def test_relative_links_and_their_anchors_resolve(name):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(PAGES[name]))
    assert [link for link in links if not resolves(PAGES[name], link)] == []


@every_page
def test_files_of_the_project_that_are_named_exist(name):
    folders = "benchmarks|cli|examples|migrations|models|scripts|service|tests|trainer"
    named = re.findall(rf"(?<=[` ])(?:{folders})/[\w/.-]*\w", page(name))
    assert [file for file in named if not (ROOT / file).exists()] == []


@every_page
def test_commands_and_options_exist_even_where_they_are_not_run(name):
    lines = re.findall(r"(?:^ *|`|service )qtnet ([^`|#\n]+)", page(name), re.MULTILINE)
    assert {line: words for line in lines if (words := unknown_words(line))} == {}


def test_a_wrong_link_command_or_option_would_be_found():
    links = ("data.md#zones", "data.md#zone", "dat.md")
    assert [resolves(PAGES["api.md"], link) for link in links] == [True, False, False]
    lines = ("data synth x --days 3", "data sinth", "serve --days 3")
    assert list(map(unknown_words, lines)) == [[], ["sinth"], ["--days"]]
