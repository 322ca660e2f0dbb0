"""Launches that share a name, on real daemons. Their ranks arrive crosswise."""

import json
from typing import Any

import pytest
from harness import Cluster, Process, results, wait_until
from harness.host import Host

TORCH = {"WORLD_SIZE": 2, "MASTER_ADDR": "a", "MASTER_PORT": 29500}
Variables = dict[str, object]


def worker(host: Host, rank: int, tag: str, variables: Variables, **options: Any) -> Process:
    env = TORCH | {"RANK": rank} | variables
    return host.cli("exchange", "--json", data=json.dumps(f"{tag}{rank}"), env=env, **options)


def wait_for_missing(root: Host, *expected: list[int]) -> None:
    def missing() -> list[list[int]]:
        return sorted(job["missing"] for job in root.status()["jobs"] if job["state"] == "waiting")

    wait_until(lambda: missing() == list(expected), f"jobs that lack {expected}")


@pytest.mark.parametrize(
    "both, name",
    [
        ({"LOCAL_SIZE": 2}, "PBS_JOBID"),
        ({"LSB_JOBID": 5}, "LSB_JOBINDEX"),
        ({"JOB_ID": 5}, "SGE_TASK_ID"),
        ({}, "NOVEL_JOB_ID"),
    ],
)
def test_two_batch_jobs_on_one_node_are_two_jobs(
    cluster: Cluster, both: Variables, name: str
) -> None:
    (a,) = cluster.daemons("a")
    x, y = both | {name: 7}, both | {name: 8}
    x0, y1 = worker(a, 0, "x", x), worker(a, 1, "y", y)
    wait_for_missing(a, [0], [1])
    assert results([x0, worker(a, 1, "x", x)]) == [["x0", "x1"]] * 2
    assert results([y1, worker(a, 0, "y", y)]) == [["y0", "y1"]] * 2


def task_of_step(host: Host, step: int, rank: int, **options: Any) -> Process:
    env = {"SLURM_JOB_ID": 1, "SLURM_STEP_ID": step, "SLURM_STEP_NUM_TASKS": 2}
    env["SLURM_PROCID"] = rank
    return host.cli("exchange", "--json", job="train", root="a", data=step, env=env, **options)


def test_two_steps_that_the_user_gave_one_name_are_two_jobs(cluster: Cluster) -> None:
    a, b = cluster.daemons("a", "b")
    first = [task_of_step(a, 7, 0), task_of_step(b, 8, 1)]
    wait_for_missing(a, [0], [1])
    rest = [task_of_step(b, 7, 1), task_of_step(a, 8, 0)]
    assert results(first + rest) == [[7, 7], [8, 8]] * 2


def test_ranks_of_two_steps_meet_once_the_user_numbers_them(cluster: Cluster) -> None:
    (a,) = cluster.daemons("a")
    waiting = task_of_step(a, 7, 0)
    wait_for_missing(a, [1])
    task_of_step(a, 8, 1, timeout="500ms").failure(3, "timeout", "slurm-1.7", "RENDEZVOUS_RANK")
    numbered = a.exchange("train", 1, 2, 8, root="a", env={"SLURM_JOB_ID": 1, "SLURM_STEP_ID": 8})
    assert results([waiting, numbered]) == [[7, 8]] * 2


def test_each_timeout_shows_what_differed(cluster: Cluster) -> None:
    _, b = cluster.daemons("a", "b")
    ranks = [worker(b, rank, "x", {"PBS_JOBID": 7 + rank}, timeout="1s") for rank in (0, 1)]
    for rank, process in enumerate(ranks):
        shown = f'on b as another launch, whose PBS_JOBID is "{8 - rank}" and not "{7 + rank}"'
        assert process.failure(3, "timeout", shown)["missing"] == [1 - rank]


def test_a_rank_without_the_batch_variables_is_no_obstacle(cluster: Cluster) -> None:
    a, b = cluster.daemons("a", "b")
    ranks = [worker(a, 0, "x", {"PBS_JOBID": 7}), worker(b, 1, "x", {})]
    assert results(ranks) == [["x0", "x1"]] * 2


def test_a_rank_that_could_be_of_either_launch_is_refused(cluster: Cluster) -> None:
    a, b = cluster.daemons("a", "b")
    x0, y0 = worker(a, 0, "x", {"PBS_JOBID": 7}), worker(a, 0, "y", {"PBS_JOBID": 8})
    wait_for_missing(a, [1], [1])
    worker(b, 1, "x", {}).failure(5, "mismatch", 'PBS_JOBID "7"', 'PBS_JOBID "8"')
    assert results([y0, worker(b, 1, "y", {"PBS_JOBID": 8})]) == [["y0", "y1"]] * 2
    assert x0.running


def test_so_is_one_that_came_before_the_second_launch(cluster: Cluster) -> None:
    a, b = cluster.daemons("a", "b")
    three: Variables = {"WORLD_SIZE": 3}
    early = [worker(a, 0, "x", three | {"PBS_JOBID": 7}), worker(b, 1, "y", three)]
    wait_for_missing(a, [2])
    second = worker(a, 0, "y", three | {"PBS_JOBID": 8})
    for rank in early:
        rank.failure(5, "mismatch", "some ranks do not show which is theirs")
    assert second.running


def test_launches_stay_apart_while_their_root_restarts(cluster: Cluster) -> None:
    a, b = cluster.daemons("a", "b")
    x0, y1 = worker(b, 0, "x", {"PBS_JOBID": 7}), worker(b, 1, "y", {"PBS_JOBID": 8})
    wait_for_missing(a, [0], [1])
    a.daemon.restart()
    wait_for_missing(a, [0], [1])
    rest = [worker(a, 1, "x", {"PBS_JOBID": 7}), worker(a, 0, "y", {"PBS_JOBID": 8})]
    assert results([x0, y1, *rest]) == [["x0", "x1"], ["y0", "y1"]] * 2


def test_jobs_of_one_name_in_two_kubernetes_namespaces_are_two_jobs(cluster: Cluster) -> None:
    a, *pods = cluster.daemons("a", "b", "c")
    for pod, space in zip(pods, "xy"):
        pod.resolver_file.write_text(f"search {space}.svc.cluster.local svc.cluster.local\n")

    def start(pod: Host, rank: int) -> Process:
        env = {"PET_NODE_RANK": rank, "PET_NNODES": 2, "PET_MASTER_ADDR": "a"}
        env["KUBERNETES_SERVICE_HOST"] = "kubernetes"
        return pod.cli("exchange", data=json.dumps(pod.name), env=env)

    first = [start(pods[0], 0), start(pods[1], 1)]
    wait_for_missing(a, [0], [1])
    rest = [start(pods[0], 1), start(pods[1], 0)]
    assert results(first + rest) == [["b", "b"], ["c", "c"]] * 2


def test_flux_instances_in_two_slurm_jobs_give_one_id_to_two_jobs(cluster: Cluster) -> None:
    """The outer shell stands for Flux's broker, which hides Slurm's variables from its jobs."""
    hosts = cluster.daemons("a", "b")

    def task(rank: int, job: int) -> Process:
        env = {"FLUX_JOB_ID": "f1", "FLUX_JOB_SIZE": 2, "FLUX_TASK_RANK": rank, "SLURM_JOB_ID": job}
        script = f"env -u SLURM_JOB_ID rdma-rendezvous exchange --root a --data {job}; exit $?"
        return hosts[rank].spawn("sh", "-c", script, env=env)

    first = [task(0, 7), task(1, 8)]
    wait_for_missing(hosts[0], [0], [1])
    assert results([*first, task(1, 7), task(0, 8)]) == [[7, 7], [8, 8]] * 2


@pytest.mark.parametrize("start", [["exec", "--private"], ["exec", "--torch"]], ids=str)
def test_the_jobs_that_exec_makes_stay_apart_too(cluster: Cluster, start: list[str]) -> None:
    (a,) = cluster.daemons("a")

    def task(rank: int, job: int, timeout: str) -> Process:
        env = TORCH | {"RANK": rank, "LOCAL_SIZE": 2, "PBS_JOBID": job, "TMPDIR": a.folder}
        return a.cli(*start, "--timeout", timeout, "--", "echo", job, env=env)

    first = task(0, 7, "60s")
    task(1, 8, "500ms").expect(3)
    assert results([first, task(1, 7, "60s")]) == [7, 7]


def test_private_launches_of_two_batch_jobs_share_no_daemon(cluster: Cluster) -> None:
    a = cluster.host("a")
    script = "rdma-rendezvous store add n 1 --store s; exec cat"

    def launch(job: int) -> list[Process]:
        env = TORCH | {"LOCAL_SIZE": 2, "PBS_JOBID": job, "TMPDIR": a.folder}
        command = ["exec", "--private", "--", "sh", "-c", script]
        return [a.cli(*command, env=env | {"RANK": rank}) for rank in (0, 1)]

    ranks = launch(7) + launch(8)
    for rank in ranks:
        rank.wait_for_output("\n")
    for rank in ranks:
        rank.close_input()
    assert sorted(results(ranks)) == [1, 1, 2, 2]


def test_a_job_of_one_is_refused_if_a_variable_shows_more(cluster: Cluster) -> None:
    (a,) = cluster.daemons("a")
    alone = worker(a, 0, "x", {"WORLD_SIZE": 1, "LOCAL_RANK": 1})
    alone.failure(2, "invalid_argument", "LOCAL_RANK=1 shows more")


def test_an_unknown_launcher_is_refused_inside_run_but_not_around_it(cluster: Cluster) -> None:
    a = cluster.host("a")
    around = {"NOVEL_RANK": 1, "NOVEL_SIZE": 3}
    inside = "NOVEL_RANK=1 NOVEL_SIZE=3 rdma-rendezvous barrier; exit $?"
    for size in "12":
        a.cli("run", "-n", size, "rdma-rendezvous", "barrier", env=around).expect(0)
        assert "NOVEL_RANK=1" in a.cli("run", "-n", size, "sh", "-c", inside).expect(2).err


def test_a_list_that_starts_with_localhost_gives_all_hosts_one_root(cluster: Cluster) -> None:
    hosts = cluster.daemons("a", "b")
    ranks = [host.exchange("j", r, 2, r, hosts="localhost,b") for r, host in enumerate(hosts)]
    assert results(ranks) == [[0, 1]] * 2
