"""The library alone, and as part of a user's CMake project, which only build-embedded compiles."""

import json
import re
from pathlib import Path

import pytest

from harness import SOURCE
from harness.manual import Page, shell
from harness.packing import run

PARENT = Path(__file__).with_name("parent")
ABSENT = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("OpenSSL", "CLI11", "doctest")]


def configure(source, build, *options):
    """With pkg-config finding nothing, which hides libuv and libibverbs."""
    run("cmake", "-S", source, "-B", build, "-GNinja", *ABSENT, *options, PKG_CONFIG_LIBDIR="/none")
    return build


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return configure(PARENT, tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def embedding(tmp_path_factory):
    return configure(PARENT, tmp_path_factory.mktemp("embedding"), f"-DSOURCE={SOURCE}")


def settings(build):
    text = (build / "CMakeCache.txt").read_text().replace(str(build), "BUILD")
    return dict(re.findall(r"^(\w+):(?!INTERNAL)\w+=(.*)", text, re.MULTILINE))


def commands(build):
    return run("ninja", "-C", build, "-t", "commands")


def test_the_parents_settings_stay(plain, embedding):
    before, after = settings(plain), settings(embedding)
    assert {name: after[name] for name in before} == before
    assert [name for name in after.keys() - before.keys() if name.startswith("CMAKE_")] == []
    assert not (embedding / "compile_commands.json").exists()


def test_the_parents_sources_gain_only_include_paths(plain, embedding):
    def flags(build):
        lines = [line for line in commands(build).splitlines() if re.search(" -c .*/in_c", line)]
        assert len(lines) == 2
        return [[word for word in line.split() if not word.startswith("-I")] for line in lines]

    assert flags(embedding) == flags(plain)


def test_the_parent_gains_no_program_test_or_installed_file(embedding, tmp_path):
    assert not re.search("/daemon/|/cli/|/examples/", commands(embedding))
    assert json.loads(run("ctest", "--test-dir", embedding, "--show-only=json-v1"))["tests"] == []
    run("cmake", "--install", embedding, "--prefix", tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_the_parent_has_the_verbs_library_if_libibverbs_is_there(tmp_path):
    run("cmake", "-S", PARENT, "-B", tmp_path, "-GNinja", f"-DSOURCE={SOURCE}", *ABSENT)
    assert re.search("-o with_verbs .*librdma-rendezvous-verbs.so", commands(tmp_path))


def test_alone_and_self_contained_it_links_no_other_library(tmp_path):
    configure(SOURCE, tmp_path, "-DRDZV_PROGRAMS=OFF", "-DRDZV_SELF_CONTAINED=ON")
    [link] = [line for line in commands(tmp_path).splitlines() if " -shared " in line]
    assert "-static-libstdc++" in link and not re.search("fmt|ssl|uv|ibverbs", link)


def test_the_manuals_recipe_gives_a_library_that_needs_only_glibc(tmp_path):
    (recipe,) = (b for b in Page("docs/programs/embedding.md").blocks("sh") if "--install" in b)
    script = "set -e\n" + recipe.replace("-S .", f"-S {SOURCE}")
    run(*shell(script, tmp_path), CMAKE_BUILD_TYPE="None")  # which compiles in half the time
    listing = run("readelf", "-d", tmp_path / "rdzv-library/lib/librdma-rendezvous.so.1")
    needed = re.findall(r"NEEDED.*\[(.*?)\.so", listing)
    assert "libc" in needed and all(re.fullmatch("libc|libm|ld-linux.*", name) for name in needed)
