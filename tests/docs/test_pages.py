"""What the manual says of itself and of the product: links, options, errors and the API."""

import functools
import re
import subprocess
import sys

import pytest
from harness import BUILD, CLI, SOURCE
from harness.manual import Page, pages

each_page = pytest.mark.parametrize("page", pages(), ids=lambda page: page.name)


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def anchors(page):
    """As GitHub makes them, which numbers a heading that comes again."""
    found = []
    for heading in re.findall(r"^#+ (.*)", page.prose, re.M):
        stem = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        repeats = (f"{stem}-{n}" for n in range(1, len(found) + 1))
        found.append(next(name for name in (stem, *repeats) if name not in found))
    return found


def links(page):
    """Each link within the project, as its file and its anchor."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", page.prose)):
        if "://" not in target:
            file, _, anchor = target.partition("#")
            yield (page.path.parent / file).resolve() if file else page.path, anchor


@functools.cache
def product_text():
    """The product's sources, with each message that is split over lines in one piece."""
    folders = (SOURCE / name for name in ("client", "common", "daemon", "proto"))
    files = (file for folder in folders for file in folder.glob("**/*.[ch]pp"))
    return re.sub(r'"\s*\n\s*"', "", "".join(file.read_text() for file in files))


@functools.cache
def help_of(*command):
    return output(CLI, *command, "--help")


@each_page
def test_links_lead_somewhere(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(Page(str(file))))
    ]
    assert broken == []


def test_the_contents_list_every_page():
    listed = {file for file, _ in links(Page("docs/README.md"))}
    assert [p.name for p in pages() if p.path not in listed] == ["README.md", "docs/README.md"]


@each_page
def test_commands_have_the_options_that_are_shown(page):
    code = "\n".join(page.blocks("sh") + page.blocks("console") + page.prose.split("`")[1::2])
    commands = re.findall(r"^  ([a-z]+) ", help_of(), re.M)
    unknown = [
        f"{command} {option}"
        for command, rest in re.findall(r"rdma-rendezvous (\w+)(.*?)(?= -- |[|;&#']|$)", code, re.M)
        if command in commands and command != "store"  # whose actions have their own options
        for option in re.findall(r" (--[a-z-]+)", rest)
        if option not in help_of(command)
    ]
    assert "exchange" in commands and unknown == []


def test_the_table_of_errors_has_every_code():
    header = (SOURCE / "proto/include/rdma_rendezvous/codes.h").read_text()
    codes = [(name.lower(), number) for name, number in re.findall(r"RDZV_(\w+) = (\d+),", header)]
    rows = re.findall(r"^\| `(\w+)` \| (\d+) \|", Page("docs/reference/errors.md").text, re.M)
    assert [("ok", "0"), ("pending", "1"), *rows] == codes


def test_the_quoted_messages_are_the_products():
    messages = Page("docs/reference/errors.md").text.partition("## Timeouts")[2]
    cells = re.findall(r"^\| (`.*?`) \|", messages, re.M)
    quoted = [phrase for cell in cells for phrase in cell.split("`")[1::2]]
    assert quoted and [phrase for phrase in quoted if phrase not in product_text()] == []


def test_the_api_reference_is_current():
    result = subprocess.run([sys.executable, SOURCE / "docs/make_api.py", "--check"])
    assert result.returncode == 0


def test_the_api_reference_has_every_exported_function():
    libraries = [BUILD / f"lib/librdma-rendezvous{part}.so" for part in ("", "-verbs")]
    exported = re.findall(r" T (rdzv_\w+)", output("nm", "-D", *libraries))
    headings = re.findall(r"^#### (.*)", Page("docs/reference/api-c.md").prose, re.M)
    assert exported and set(exported) - set(", ".join(headings).split(", ")) == set()
