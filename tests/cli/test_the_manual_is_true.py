import re

import pytest

from kubectl_lineage.cli.main import load_command
from tests.support.command_reference import command_reference
from tests.support.plugin import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]
SOURCES = [*ROOT.glob("kubectl_lineage/**/*.py"), *ROOT.glob("pod_shim/**/*.py"), *ROOT.glob("pod_shim/native/*.c")]
every_page = pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_command_reference_is_up_to_date():
    assert (ROOT / "docs/commands.md").read_text() == command_reference() + "\n", "run make docs"


@every_page
def test_links_lead_to_pages_and_headings_that_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@every_page
def test_examples_use_commands_and_flags_that_exist(page):
    for name, rest in re.findall(
        r"^(?:\$ )?kubectl lineage ([a-z]+)([^|&>#\n]*)", page.read_text(), flags=re.MULTILINE
    ):
        command = load_command(name)
        known = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        known |= {f"--{flag}" for flag in command.kubectl_flags or ()} | {"--help"}
        own_words = rest.partition(" -- ")[0]
        assert set(re.findall(r" (--[a-z0-9-]+)", own_words)) <= known, f"{name}{rest}"


def test_the_page_on_gaps_has_the_reasons_that_the_code_gives():
    source = "".join(path.read_text() for path in SOURCES)
    given = set(re.findall(r'(?:\b[Gg]ap\(|NOTICE\(|"reason": |reason=)\s*"([A-Z]\w+)"', source))
    first_cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/gaps.md").read_text(), flags=re.MULTILINE)
    explained = set(re.findall(r"\w+", " ".join(first_cells)))

    assert given and given <= explained
    assert [reason for reason in explained if f'"{reason}"' not in source] == []
