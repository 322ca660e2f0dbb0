"""A program built against a released header keeps working with today's libraries."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, SOURCE

HERE = Path(__file__).parent
INCLUDES = [SOURCE / "client/include", SOURCE / "proto/include"]
LIBRARIES = [
    ("core.c", "librdma-rendezvous.so.1", "RDMA_RENDEZVOUS_1.0"),
    ("verbs.c", "librdma-rendezvous-verbs.so.1", "RDMA_RENDEZVOUS_VERBS_1.0"),
]


def compile_records(includes):
    command = [os.environ.get("CC", "cc"), "-std=c11", "-fsyntax-only", "-Werror"]
    command += [f"-I{folder}" for folder in includes] + [HERE / "core.c", HERE / "verbs.c"]
    return subprocess.run(command, capture_output=True, text=True)


def code_of(path):
    return re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.S)


def functions_in(path):
    return set(re.findall(r"\b(rdzv_\w+)\(", code_of(path)))


def test_the_headers_agree_with_the_record():
    compiler = compile_records(INCLUDES)
    assert compiler.returncode == 0, compiler.stderr


def test_the_record_covers_all_that_the_headers_declare():
    record = code_of(HERE / "core.c") + code_of(HERE / "verbs.c")
    headers = [path for folder in INCLUDES for path in folder.rglob("*.h")]
    declared = set().union(*map(functions_in, headers))
    assert declared == functions_in(HERE / "core.c") | functions_in(HERE / "verbs.c")
    for code in map(code_of, headers):
        for name in re.findall(r"\b(RDZV_\w+)(?<!_MAX) (?:= )?\d", code):
            assert f"VALUE({name}," in record
        for struct, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", code, re.S):
            assert record.count(f"MEMBER({struct},") == body.count(";"), struct


@pytest.mark.parametrize("record, soname, version", LIBRARIES)
def test_a_library_exports_exactly_the_recorded_functions(record, soname, version):
    library = BUILD / "lib" / soname
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    symbols = [line.split()[1:] for line in listing.splitlines()]
    exported = {name for kind, name in symbols if kind != "A"}
    text = (HERE / record).read_text()

    def node_of(name):
        since = re.findall(r"/\* Since (1\.\d+) \*/", text.partition(f"{name}(")[0])
        return version.replace("1.0", since[-1]) if since else version

    assert exported == {f"{name}@@{node_of(name)}" for name in functions_in(HERE / record)}
    assert f"[{soname}]" in subprocess.check_output(["readelf", "-d", library], text=True)


def compile_with_change(folder, header, old, new):
    for include in INCLUDES:
        shutil.copytree(include, folder, dirs_exist_ok=True)
    path = folder / "rdma_rendezvous" / header
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    return compile_records([folder])


@pytest.mark.parametrize(
    "header, old, new, complaint",
    [
        ("codes.h", "RDZV_TIMEOUT = 7", "RDZV_TIMEOUT = 70", "RDZV_TIMEOUT changed"),
        ("rendezvous.h", "int64_t rank;", "int64_t more; int64_t rank;", "rdzv_options.rank"),
        ("rendezvous.h", "int64_t timeout_ms;", "double timeout_ms;", "rdzv_options.timeout_ms"),
        ("rendezvous.h", "} rdzv_part;", "int more; } rdzv_part;", "rdzv_part changed"),
        ("rendezvous.h", "uint32_t rdzv_job_size", "uint64_t rdzv_job_size", "rdzv_job_size"),
        ("verbs.h", "MAX_REGIONS 8", "MAX_REGIONS 9", "RDZV_VERBS_MAX_REGIONS changed"),
        ("verbs.h", "uint16_t lid;", "uint32_t lid;", "rdzv_verbs_endpoint.lid"),
    ],
)
def test_an_incompatible_change_is_caught(tmp_path, header, old, new, complaint):
    compiler = compile_with_change(tmp_path, header, old, new)
    assert compiler.returncode != 0
    assert complaint in compiler.stderr


def test_every_enum_has_room_to_grow():
    code = "".join(code_of(path) for folder in INCLUDES for path in folder.rglob("*.h"))
    enums = dict(re.findall(r"typedef enum (\w+) \{(.*?)\}", code, re.S))
    assert "rdzv_notice" in enums
    assert [name for name, body in enums.items() if "_MAX = 0x7fffffff" not in body] == []


def test_options_may_grow_at_their_end(tmp_path):
    end = "} rdzv_options;"
    compiler = compile_with_change(tmp_path, "rendezvous.h", end, "int64_t more; " + end)
    assert compiler.returncode == 0, compiler.stderr
