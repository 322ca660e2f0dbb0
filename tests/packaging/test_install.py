"""What "cmake --install" installs, used from outside the checkout."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from harness import BUILD, SOURCE
from harness.packing import check_licences, run

UNITS = "rdma-rendezvousd.service", "rdma-rendezvousd.socket", "rdma-rendezvousd-upgrade.service"
UNITS += "rdma-rendezvous-metrics.service", "rdma-rendezvous-metrics.timer"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Staged with DESTDIR and then moved into place, as a packager would."""
    stage = tmp_path_factory.mktemp("stage")
    final = tmp_path_factory.mktemp("opt") / "a prefix"
    run("cmake", "--install", BUILD, "--prefix", final, DESTDIR=str(stage))
    assert not final.exists()
    shutil.move(stage / final.relative_to("/"), final)
    assert [path for path in stage.rglob("*") if not path.is_dir()] == []
    return final


@pytest.fixture
def outside(tmp_path):
    return Path(shutil.copytree(Path(__file__).with_name("consumer"), tmp_path / "consumer"))


def library_folder(prefix):
    return next(prefix.rglob("librdma-rendezvous.so")).parent


def check_consumers(prefix, folder, **variables):
    for name in "in_c", "in_cpp":
        out = run(prefix / "bin/rdma-rendezvous", "run", "-n", 3, "--", folder / name, **variables)
        assert out.count("0 10 20") == 3
    assert re.fullmatch(r"\d+ ports\n", run(folder / "with_verbs", **variables))
    assert "libibverbs" not in run("ldd", folder / "in_c", **variables)


def test_a_program_builds_with_find_package_and_runs(prefix, outside):
    run("cmake", "-S", outside, "-B", outside / "build", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", outside / "build", "-j1")
    assert str(SOURCE) not in (outside / "build/build.ninja").read_text()
    check_consumers(prefix, outside / "build")
    check_consumers(prefix, outside / "build/static")
    for name in "in_c", "in_cpp", "with_verbs":
        assert "librdma-rendezvous" not in run("ldd", outside / "build/static" / name)


def test_a_program_builds_with_pkg_config_and_runs(prefix, outside):
    libraries = str(library_folder(prefix))
    for compiler, source, package in [
        (["cc", "-std=c99"], outside / "in_c.c", "rdma-rendezvous"),
        (["c++", "-std=c++17"], outside / "in_cpp.cpp", "rdma-rendezvous"),
        (["c++", "-std=c++17"], outside / "with_verbs.cpp", "rdma-rendezvous-verbs"),
    ]:
        flags = run(
            "pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=f"{libraries}/pkgconfig"
        )
        run(
            *compiler, "-Wall", "-Werror", source, "-o", source.with_suffix(""), *shlex.split(flags)
        )
    check_consumers(prefix, outside, LD_LIBRARY_PATH=libraries)


def test_a_c_program_links_the_archive_with_pkg_config(prefix, outside):
    path = f"{library_folder(prefix)}/pkgconfig"
    flags = run(
        "pkg-config", "--static", "--cflags", "--libs", "rdma-rendezvous", PKG_CONFIG_PATH=path
    )
    flags = flags.replace("-lrdma-rendezvous", "-l:librdma-rendezvous.a")
    run("cc", outside / "in_c.c", "-o", outside / "in_c", *shlex.split(flags))
    out = run(prefix / "bin/rdma-rendezvous", "run", "-n", 3, "--", outside / "in_c")
    assert out.count("0 10 20") == 3


def test_libraries_are_versioned_and_found_under_the_prefix(prefix):
    loaded = run("ldd", prefix / "bin/rdma-rendezvous")
    for name in "librdma-rendezvous", "librdma-rendezvous-verbs":
        library = library_folder(prefix) / f"{name}.so"
        assert re.fullmatch(rf"{name}\.so\.1\.\d+\.\d+", library.resolve().name)
        assert f"soname: [{name}.so.1]" in run("readelf", "-d", library)
    assert str(BUILD) not in loaded and "not found" not in loaded


def test_the_texts_of_the_licences_are_installed(prefix):
    folder = prefix / "share/doc/rdma-rendezvous"
    check_licences((folder / "LICENSE").read_text() + (folder / "NOTICES").read_text())


def test_the_units_are_valid_and_expose_little(prefix):
    units = [prefix / "lib/systemd/system" / name for name in UNITS]
    assert f'ExecStart="{prefix}/bin/rdma-rendezvousd"' in units[0].read_text()
    assert not re.search("^PrivateUsers", units[0].read_text(), re.MULTILINE)
    run("systemd-analyze", "verify", "--recursive-errors=no", "--man=no", *units)
    run("systemd-analyze", "security", "--offline=true", "--threshold=15", units[0])


def test_the_manuals_cover_every_command_option_and_key(prefix):
    def manual(name):
        page = prefix / f"share/man/man{name[-1]}" / name
        run("mandoc", "-Tlint", "-Wwarning", page)
        return re.sub(".\b", "", run("mandoc", "-Tascii", "-Owidth=1000", page))

    def undocumented(words, text):
        assert words
        return {word for word in words if not re.search(rf"(?<![\w-]){word}(?![\w-])", text)}

    def options(*command):
        # CLI11 2.1 prints "  -h,--help" and "  --json"; 2.5 pads both with spaces.
        found = re.findall(r"^ {2,10}(?:-\w, *)?(--[a-z-]+)", run(*command, "--help"), re.MULTILINE)
        assert "--help" in found, command
        return found

    cli = prefix / "bin/rdma-rendezvous"
    commands = re.findall(
        r"^  ([a-z]+) ", run(cli, "--help").split("Commands:")[1].split("\n\n")[0], re.M
    )
    words = commands + [option for command in commands for option in options(cli, command)]
    assert {"exchange", "--data", "--timeout"} <= set(words)
    assert undocumented(words, manual("rdma-rendezvous.1")) == set()
    assert undocumented(options(f"{cli}d"), manual("rdma-rendezvousd.8")) == set()

    shipped = (prefix / "share/rdma-rendezvous/rdma-rendezvous.conf").read_text()
    keys = re.findall(r"^#([a-z-]+) =", shipped, re.MULTILINE)
    assert undocumented(keys, manual("rdma-rendezvous.conf.5")) == set()
    assert undocumented(keys, (SOURCE / "docs/reference/configuration.md").read_text()) == set()


@pytest.mark.parametrize(
    "line, offered",
    [
        ("rdma-rendezvous exc", ["exchange"]),
        ("rdma-rendezvous exec --p", ["--pmi", "--private"]),
        ("rdma-rendezvous exchange --job x --dat", ["--data", "--data-file"]),
        ("rdma-rendezvous help ex", ["exchange", "exec"]),
        ("rdma-rendezvous run --k", ["--keep-going", "--key-file"]),
        ("rdma-rendezvous run --t", ["--timeout", "--torch"]),
        ("rdma-rendezvous keygen -", ["--help", "-h"]),
        ("rdma-rendezvous doctor --st", ["--strict"]),
        ("rdma-rendezvous store a", ["add", "append"]),
        ("rdma-rendezvous exchange --rank ", []),
        ("rdma-rendezvous run -n 2 -- ls --he", []),
        ("rdma-rendezvousd --check", ["--check-config"]),
        ("rdma-rendezvousd --log-level w", ["warning"]),
    ],
)
def test_bash_completes(prefix, line, offered):
    words = line.split(" ")
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _rdma_rendezvous "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    file = prefix / "share/bash-completion/completions" / words[0]
    path = f"{prefix}/bin:{os.environ['PATH']}"
    assert sorted(run("bash", "-c", script, file, *words, PATH=path).split()) == offered
