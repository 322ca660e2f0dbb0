"""The Rust crate, built offline against Debian's crates."""

import json
import os
import shutil
import subprocess

import pytest
from harness import BUILD, CLI, SOURCE, cannot_run, results
from harness.wire import network_file

REFERENCE = os.environ.get("RDZV_REFERENCE_PEER")
TARGET = BUILD / "rust"
LIBRARY = {"RDMA_RENDEZVOUS_LIB_DIR": str(BUILD / "lib"), "LD_LIBRARY_PATH": str(BUILD / "lib")}


def cargo(*arguments, under=()):
    if not shutil.which("cargo"):
        cannot_run("cargo is not installed")
    command = [*under, "cargo", "--config", "debian.toml", *arguments, "--target-dir", TARGET]
    env = os.environ | LIBRARY | {"CARGO_PROFILE_DEV_DEBUG": "0"}
    subprocess.run(command, cwd=SOURCE / "client/rust", env=env, check=True)


@pytest.fixture(scope="module")
def rust_rank():
    cargo("build", "--examples")
    return lambda host, *words: host.spawn(TARGET / "debug/examples/network", *words, env=LIBRARY)


def endpoint(number):
    return {"num": number, "lid": 1}


def test_the_crates_own_tests_pass():
    cargo("test", under=[CLI, "run", "-n", "1", "--"])


def test_it_shares_a_job_with_the_command_line_tool(cluster, rust_rank):
    a, b = cluster.daemons("a", "b", security="closed")
    file = network_file([a, b, a])
    tool = b.cli("exchange", network=file, rank=1, data=json.dumps(endpoint(11)))
    ranks = [rust_rank(a, file, 0, 2**64 - 1), tool, rust_rank(a, file, 2, 12)]
    assert results(ranks) == [[endpoint(2**64 - 1), endpoint(11), endpoint(12)]] * 3


# Not cannot_run: the reference is no part of this project, so CI passes without it too.
@pytest.mark.skipif(not REFERENCE, reason="DID NOT RUN against ibverbs-rs: set RDZV_REFERENCE_PEER")
def test_it_shares_a_job_with_ranks_of_ibverbs_rs(cluster, rust_rank):
    a = cluster.host("a")
    (b,) = cluster.daemons("b", security="closed")
    file = network_file([a, b, a])
    theirs = [
        a.spawn(REFERENCE, file, rank, json.dumps(endpoint(rank)), env={"RETRY_MS": 5})
        for rank in (0, 2)
    ]
    ranks = [*theirs, rust_rank(b, file, 1, 1)]
    assert results(ranks) == [[endpoint(rank) for rank in range(3)]] * 3


def test_its_errors_carry_the_ranks(cluster, rust_rank):
    a, b = cluster.daemons("a", "b", security="closed")
    file = network_file([a, b])
    alone = rust_rank(a, file, 0, 1, 500).expect(1).err
    assert "rank 1 (b" in alone and "/proc" not in alone and "ranks at fault: [1]" in alone
    assert "ranks at fault: [2]" in rust_rank(a, file, 2, 1).expect(1).err
    b.cli("exchange", network=file, rank=1, data='"no endpoint"')
    assert "ranks at fault: [1]" in rust_rank(a, file, 0, 1).expect(1).err
