"""What the manual says of itself and of the product: links, options, errors and the API."""

import ctypes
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


def test_the_table_of_errors_has_the_librarys_codes_and_exit_statuses():
    library = ctypes.CDLL(str(BUILD / "lib/librdma-rendezvous.so"))
    library.rdzv_code_name.restype = ctypes.c_char_p
    errors = [
        (library.rdzv_code_name(code).decode(), str(code), str(library.rdzv_code_exit_status(code)))
        for code in range(2, 256)  # after RDZV_OK and RDZV_PENDING
        if library.rdzv_code_name(code) != b"unknown"
    ]
    table = Page("docs/reference/errors.md").text
    assert errors and re.findall(r"^\| `(\w+)` \| (\d+) \| (\d) \|", table, re.M) == errors


def test_the_api_reference_is_current():
    result = subprocess.run([sys.executable, SOURCE / "docs/make_api.py", "--check"])
    assert result.returncode == 0


def test_the_api_reference_has_every_exported_function():
    libraries = [BUILD / f"lib/librdma-rendezvous{part}.so" for part in ("", "-verbs")]
    exported = re.findall(r" T (rdzv_\w+)", output("nm", "-D", *libraries))
    headings = re.findall(r"^#### (.*)", Page("docs/reference/api-c.md").prose, re.M)
    assert exported and set(exported) - set(", ".join(headings).split(", ")) == set()


def test_the_readmes_figures_are_those_of_the_performance_page():
    page = Page("docs/reference/performance.md").text
    rows = re.findall(r"^\| (\d+ × \d+) \| (.*) \|$", Page("README.md").text, re.M)
    assert rows
    for shape, shown in rows:
        measured = re.findall(rf"^\| {shape} \| \w+ \| (\S+) \| \S+ \| (\S+) \|", page, re.M)
        assert shown.split(" | ") == [figure for pair in measured for figure in pair]
