"""Programs of the latest release work on today's daemon, with today's library or with their own."""

import re

import pytest

from harness import results
from harness.release import TODAY, released
from harness.scripted_rank import ScriptedRank, exchange_round, join_all, running_job, values
from harness.wire import network_file

PYTHON_RANK = """
import json, sys, rdma_rendezvous as rdzv
with rdzv.join("job", rank=int(sys.argv[1]), size=2, step="first", secret="s3cret") as job:
    got = [job.exchange({"rank": job.rank}), job.exchange_each({1 - job.rank: job.rank}, step="x")]
    store = job.store()
    store.set(f"of {job.rank}", job.rank)
    got += [store.get(f"of {1 - job.rank}"), job.split(0, -job.rank, step="y").exchange(job.rank)]
    job.barrier()
print(json.dumps(got))
"""
SLURM = {
    "SLURM_JOB_ID": 100,
    "SLURM_STEP_ID": 0,
    "SLURM_PROCID": 1,
    "SLURM_LOCALID": 0,
    "SLURM_STEP_NUM_TASKS": 2,
    "SLURM_STEP_NODELIST": "a,b",
    "SLURM_STEP_TASKS_PER_NODE": "1(x2)",
}
TORCH = {"WORLD_SIZE": 2, "MASTER_ADDR": "a", "MASTER_PORT": 29500}
OPEN_MPI = {"OMPI_COMM_WORLD_SIZE": 2, "PMIX_NAMESPACE": 7, "RDMA_RENDEZVOUS_ROOT": "a"}
FLUX = {"FLUX_JOB_SIZE": 2, "FLUX_JOB_ID_PATH": "/f1", "RDMA_RENDEZVOUS_ROOT": "a"}
LAUNCHES = {
    "Slurm": (SLURM, ["SLURM_PROCID"]),
    "torch": (TORCH, ["RANK"]),
    "torch with a root": (TORCH | {"RDMA_RENDEZVOUS_ROOT": "b"}, ["RANK"]),
    "torchrun under Slurm": (SLURM | TORCH | {"TORCHELASTIC_RUN_ID": 7}, ["SLURM_PROCID", "RANK"]),
    "Open MPI under Slurm": (SLURM | OPEN_MPI, ["OMPI_COMM_WORLD_RANK"]),
    "a copy of Open MPI's": (OPEN_MPI | TORCH, ["OMPI_COMM_WORLD_RANK", "RANK"]),
    "Flux": (FLUX, ["FLUX_TASK_RANK"]),
}
# The release notes ask that all ranks of these have one release of the library.
RENAMED = ["torch with a root"]


@pytest.fixture
def mixed(cluster):
    """The second host's programs are the release's, and carry its library."""
    a, b = cluster.daemons("a", "b", max_payload="4MiB")
    b.programs = released().programs
    return a, b


@pytest.fixture(params=["its own library", "today's library"])
def hosts(request, mixed, monkeypatch):
    if request.param == "today's library":
        monkeypatch.setenv("LD_LIBRARY_PATH", str(TODAY.libraries))
    return mixed


@pytest.mark.parametrize("name", ["scripted-rank", "example-ring", "rdma-rendezvous"])
def test_they_find_every_symbol_in_todays_libraries(cluster, name):
    variables = {"LD_LIBRARY_PATH": TODAY.libraries}
    linked = cluster.host("a").spawn("ldd", "-r", released().programs / name, env=variables)
    said = linked.expect(0).out + linked.err
    assert set(re.findall(r"=> (\S+)/librdma-rendezvous", said)) == {str(TODAY.libraries)}
    assert "undefined symbol" not in said and "not found" not in said


def test_the_releases_own_test_of_the_c_api_passes(hosts):
    run = hosts[0].spawn(released().programs / "library-c-test")
    assert run.expect(0).out.startswith("passed with ")


def test_they_make_every_call_beside_todays_programs(hosts):
    a, b = hosts
    ranks = running_job([a, b, b], secret="s3cret")
    sizes = [1, 4 << 20, 70_001]
    assert values(rank.pattern(size) for rank, size in zip(ranks, sizes)) == [sizes] * 3
    got = values(rank.each({(r + 1) % 3: r}) for r, rank in enumerate(ranks))
    assert got == [[[2, 2]], [[0, 0]], [[1, 1]]]
    assert values(rank.barrier() for rank in ranks) == [None] * 3
    assert "max-payload" in ranks[1].pattern(5 << 20).failure("too_large").message
    exchange_round(ranks)
    ranks[1].set_timeout(300)
    ranks[1].barrier().failure("timeout", [0, 2])
    exchange_round(join_all(hosts, network=network_file(hosts)))


def test_they_split_shrink_and_replace_beside_todays_programs(mixed):
    a, b = mixed
    ranks = join_all([a, b, a, b])
    for _ in range(2):  # the first is the job's first call
        values(rank.split(r // 2) for r, rank in enumerate(ranks))
        exchange_round(ranks[:2])
        exchange_round(ranks[2:])
        for rank in ranks:
            rank.return_to_parent()
    ranks[0].process.kill()
    assert ranks[1].wait_for_loss().value() == [[0, "died"]]
    ranks[0] = ScriptedRank(b).join(job="job", rank=0, size=4, root="a", replace=1).barrier()
    values(rank.replace() for rank in ranks[1:])
    values([ranks[0], *(rank.barrier() for rank in ranks[1:])])
    ranks.pop().process.kill()
    ranks[0].barrier().failure("peer_failed", [3])
    values(rank.shrink() for rank in ranks)
    exchange_round(ranks)


def test_they_wait_through_a_restart_of_their_daemon(mixed):
    a, b = mixed
    early, late = join_all([b, a], root="a")
    for turn in range(2):
        early.exchange("early")
        a.wait_for_job("job", missing=[1], rounds=turn)
        b.daemon.kill()
        b.daemon.restart()
        assert values([early, late.exchange("late")]) == [["early", "late"]] * 2


def exchange_under(launch, hosts):
    env, rank_variables = LAUNCHES[launch]
    return results([
        host.cli("exchange", data=rank, env=env | dict.fromkeys(rank_variables, rank))
        for rank, host in enumerate(hosts)
    ])


@pytest.mark.parametrize("launch", LAUNCHES)
def test_they_find_their_job_under_each_launcher(mixed, launch):
    mixed[0].programs = mixed[1].programs
    assert exchange_under(launch, mixed) == [[0, 1]] * 2


@pytest.mark.parametrize("launch", [launch for launch in LAUNCHES if launch not in RENAMED])
def test_they_take_the_same_job_from_a_launcher_as_todays(mixed, launch):
    assert exchange_under(launch, mixed) == [[0, 1]] * 2


@pytest.mark.parametrize("library", ["its own", "today's"])
def test_the_python_module_meets_todays(cluster, library):
    (host,) = cluster.daemons("a")

    def start(rank, module, libraries):
        variables = {
            "PYTHONPATH": module.source / "client/python",
            "RDMA_RENDEZVOUS_LIBRARY": libraries.libraries / "librdma-rendezvous.so.1",
        }
        return host.spawn("python3", "-c", PYTHON_RANK, rank, env=variables)

    carried = released() if library == "its own" else TODAY
    assert results([start(0, TODAY, TODAY), start(1, released(), carried)]) == [
        [[{"rank": 0}, {"rank": 1}], {str(1 - rank): 1 - rank}, 1 - rank, [1, 0]]
        for rank in range(2)
    ]
