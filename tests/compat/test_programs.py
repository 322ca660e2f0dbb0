"""Programs that were compiled against the headers of release 1.0.0, and both Python modules."""

import re

import pytest

from harness import results
from harness.release import TODAY, host_of, release, released
from harness.scripted_rank import exchange_round, join_all, values

PYTHON_RANK = """
import json, sys, rdma_rendezvous as rdzv
with rdzv.join("job", rank=int(sys.argv[1]), size=2) as job:
    got = [job.exchange({"rank": job.rank}), job.exchange_each({1 - job.rank: job.rank})]
    got.append([len(data) for data in job.exchange(bytes(job.rank << 20))])
    job.barrier()
try:
    rdzv.join("alone" + sys.argv[1], rank=0, size=3, timeout=0.2).barrier()
except rdzv.Timeout as error:
    print(json.dumps([*got, list(error.ranks)]))
"""


@pytest.fixture
def host(cluster, monkeypatch):
    """Its daemon is today's. Its programs are the release's, and load today's libraries."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(TODAY.libraries))
    return host_of(cluster, "a", "new", "old", max_payload=4 << 20)


def job(host, *programs):
    variables = {"RDMA_RENDEZVOUS_JOB": "job", "RDMA_RENDEZVOUS_SIZE": len(programs)}
    return [
        host.spawn(program, env={**variables, "RDMA_RENDEZVOUS_RANK": rank})
        for rank, program in enumerate(programs)
    ]


@pytest.mark.parametrize("name", ["library-c-test", "scripted-rank", "example-ring"])
def test_the_released_programs_find_every_symbol_in_todays_libraries(host, name):
    linked = host.spawn("ldd", "-r", released().programs / name).expect(0)
    folders = re.findall(r"=> (\S+)/librdma-rendezvous", linked.out)
    assert set(folders) == {str(TODAY.libraries)}
    assert "undefined symbol" not in linked.out + linked.err and "not found" not in linked.out


def test_the_releases_own_test_of_the_c_api_passes(host):
    assert host.spawn("library-c-test").expect(0).out.startswith("passed with ")


def test_a_cpp_program_makes_every_call_and_gets_errors(host):
    ranks = join_all([host] * 3)
    exchange_round(ranks)
    assert values(rank.pattern(1 << 20) for rank in ranks) == [[1 << 20] * 3] * 3
    assert values(rank.each({0: r}) for r, rank in enumerate(ranks)) == [
        [[0, 0], [1, 1], [2, 2]], [], []
    ]
    assert values(rank.barrier() for rank in ranks) == [None] * 3
    ranks[0].set_timeout(300)
    ranks[0].barrier().failure("timeout", [1, 2])


def test_a_struct_passes_between_an_old_program_and_a_new_one(host):
    ranks = job(host, *(age.programs / "example-exchange" for age in (released(), TODAY)))
    cards = ", ".join(f"a:{rank.pid}" for rank in ranks)
    assert all(rank.expect(0).out.endswith(f"got [{cards}]\n") for rank in ranks)


@pytest.mark.parametrize(
    "module, library, daemon", [("old", "old", "new"), ("old", "new", "new"), ("new", "new", "old")]
)
def test_the_python_module(cluster, module, library, daemon):
    host = host_of(cluster, "a", daemon)
    variables = {
        "PYTHONPATH": release(module).source / "client/python",
        "RDMA_RENDEZVOUS_LIBRARY": release(library).libraries / "librdma-rendezvous.so.1",
    }
    ranks = [host.spawn("python3", "-c", PYTHON_RANK, rank, env=variables) for rank in range(2)]
    assert results(ranks) == [
        [[{"rank": 0}, {"rank": 1}], {str(1 - rank): 1 - rank}, [0, 1 << 20], [1, 2]]
        for rank in range(2)
    ]
