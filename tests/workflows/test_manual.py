"""The manual's links resolve, and what it says of the commands and options is current."""

import re
import tomllib

import manual
import option_tables
import pytest

from varicap.cli.main import COMMANDS, build_app, flags_of, main

OTHER_PROGRAMS_FLAGS = {
    *("--dataset-type", "--json-text-key", "--json-text-key-probs", "--train_data_dir"),
    *("--caption_column", "--caption_extension", "--enable_wildcard", "--keep_tokens"),
    *("--cache_text_encoder_outputs", "--logdir", "--local-dir", "--nproc-per-node", "--help"),
}


def prose(page):
    return manual.BLOCK.sub("", page.read_text())


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    found = re.findall(r'\]\(([^)]+)\)|src="([^"]+)"', prose(page))
    return [link.partition("#")[::2] for each in found if "://" not in (link := "".join(each))]


@pytest.mark.parametrize(
    "page", [*manual.PAGES, manual.ROOT / "CHANGELOG.md"], ids=lambda p: p.stem
)
def test_every_link_resolves(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)


def test_the_readme_leads_to_every_page():
    readme, *pages = manual.PAGES
    assert {*pages} <= {manual.ROOT / path for path, _ in links(readme)}


def test_the_page_of_options_is_current():
    assert option_tables.PAGE.read_text() == option_tables.page(), "run tests/option_tables.py"


def test_every_flag_and_extra_that_is_named_exists():
    text = " ".join(" ".join(map(prose, manual.PAGES)).split())
    flags = {*re.findall(r"(?<=[ `])--[a-z][\w-]*", text)} - OTHER_PROGRAMS_FLAGS
    assert len(flags) > 100 and flags <= set().union(*map(flags_of, COMMANDS))
    project = tomllib.loads((manual.ROOT / "pyproject.toml").read_text())["project"]
    extras = {*re.findall(r"`(\w+)` extra", text)}
    assert extras and extras <= project["optional-dependencies"].keys()


def test_the_references_commands_parse():
    pages = manual.ROOT.glob("docs/reference/*.md")
    blocks = [
        text
        for page in pages
        for kind, text in manual.BLOCK.findall(page.read_text())
        if kind == "sh"
    ]
    lines = [line for text in blocks for line in manual.commands(text) if line[0] == "varicap"]
    assert lines
    for line in lines:
        build_app().parse_args(line[1:], exit_on_error=False)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_opens_with_an_example(command, capsys):
    assert main([command, "--help"]) == 0
    text = capsys.readouterr().out
    panels = [title for title in re.findall(r"─ (\w+)", text) if title != "Arguments"]
    assert text.index(f"Example: varicap {command}") < text.index("─") and panels[0] == "Parameters"
