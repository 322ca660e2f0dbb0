"""Runs the C and C++ tests of this folder, each on a host with a daemon of its own."""

import os
import re
import subprocess

import pytest

from harness import BUILD, SOURCE, program

LIBRARY = BUILD / "lib" / "librdma-rendezvous.so.1"


def output_of(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.splitlines()


LISTING = output_of(program("library-tests"), "--list-test-cases", "--no-intro")
CASES = [line for line in LISTING if not line.startswith(("[doctest]", "====="))]
assert CASES


@pytest.fixture
def host(cluster):
    return cluster.daemons("a", security="closed", max_payload=4 << 20)[0]


@pytest.mark.parametrize("number", range(1, len(CASES) + 1), ids=CASES)
def test_cpp(host, number):
    run = host.spawn(program("library-tests"), f"--first={number}", f"--last={number}").expect(0)
    assert re.search(r"assertions: +[1-9]", run.out), run.out
    assert run.err == ""


def test_c(host):
    run = host.spawn(program("library-c-test")).expect(0)
    assert run.out == f"passed with {os.environ['RDZV_RELEASE']}\n"
    assert run.err == ""


def test_the_library_exports_only_its_c_functions():
    symbols = [line.split()[-1] for line in output_of("nm", "-D", "--defined-only", LIBRARY)]
    assert [name for name in symbols if not name.startswith(("rdzv_", "RDZV_", "RDMA_"))] == []


def test_the_library_needs_neither_verbs_nor_the_daemons_libraries():
    needed = " ".join(line for line in output_of("readelf", "-d", LIBRARY) if "NEEDED" in line)
    assert "libc.so" in needed
    assert not any(name in needed for name in ["ibverbs", "libuv", "libssl", "libcrypto"])


def test_views_and_pointers_are_refused_as_values_when_compiling():
    refused = ["span<int>", "vector<string_view>", "optional<string_view>", "array<char*, 2>"]
    accepted = ["array<int, 2>", "optional<int>", "vector<array<char, 2>>"]
    source = "#include <rdma_rendezvous/codec.hpp>\nusing namespace std;\n"
    source += "".join(f"template struct rdma_rendezvous::Codec<{t}>;\n" for t in refused + accepted)
    includes = [f"-I{SOURCE}/{folder}/include" for folder in ("client", "proto")]
    command = ["c++", "-std=c++20", "-fsyntax-only", *includes, "-xc++", "-"]
    errors = subprocess.run(command, input=source, capture_output=True, text=True).stderr
    found = re.findall("error: .*", errors)
    assert len(found) == len(refused) and all("specialise" in line for line in found), errors
