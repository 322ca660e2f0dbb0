"""The verbs library's calls and options, on adapters that Soft-RoCE cannot imitate."""

import json

import pytest

from fabric import ACTIVE, DOWN, INIT, MACHINES, Fabric, Timing, front_end, infiniband, roce
from harness import program, results, wait_until

CALLS = program("fabric-calls")
QUICK = Timing(lost=0.2, neighbour=0.05)
REMOTE_WRITE, REMOTE_READ, REMOTE_ATOMIC, RELAXED = 2, 4, 8, 1 << 20


def machine(cluster, name, **more):
    return Fabric(cluster, MACHINES.get(name, name), timing=QUICK, **more)


def run(fabric, *words, **more):
    return results(fabric.launch(CALLS, *words, **more))


def devices(reports, arrived):
    assert [report.get("arrived") for report in reports] == [arrived] * len(reports), reports
    return [report["device"] for report in reports]


def resume(*processes):
    for process in processes:
        process.write(b"\n")


def until_paused(processes, times=1):
    for process in processes:
        wait_until(lambda: process.err.count("paused") >= times, f"a pause of {process}")


def test_a_forked_child_destroys_nothing_of_its_parents(cluster):
    fabric = machine(cluster, "h100-ib")
    for rank in fabric.launch(CALLS, "forks"):
        report = json.loads(rank.expect(0).out)
        assert (report["child_status"], report["arrived"]) == (0, 1)
    made = fabric.events("alloc_pd", "create_qp", "reg_mr")
    assert len(made) == len(fabric.events("dealloc_pd", "destroy_qp", "dereg_mr"))


# Choosing


def test_a_mesh_says_why_it_has_its_port_and_takes_five_exchanges(cluster):
    fabric = machine(cluster, "h100-ib")
    reports = run(fabric, "mesh", ranks=2)
    assert devices(reports, 3) == ["mlx5_1", "mlx5_2"] * 2
    assert reports[1]["why"] == (
        "mlx5_2:1 (400 Gb/s) is beside GPU 0000:23:00.0, and probing found its peers within "
        "reach; no other port is faster or nearer"
    )
    assert [(r["exchanges"], "warning" in r) for r in reports] == [(5, False)] * 4

    fabric.change(1, "mlx5_2", wire="elsewhere")
    fabric.change(0, "mlx5_1", state=DOWN)
    reports = run(fabric, "mesh", ranks=2)
    assert "mlx5_1:1 (400 Gb/s) was passed over: its state is DOWN" in reports[0]["why"]
    assert "mlx5_2:1 (400 Gb/s) was passed over: it does not reach host0" in reports[3]["why"]
    assert not any("warning" in report for report in reports)


def test_separate_rails_take_no_more_exchanges(cluster):
    fabric = machine(cluster, "isolated-rails")
    for words, ranks, arrived in [([], 4, 7), (["rails=4"], 1, 4)]:
        reports = run(fabric, "mesh", *words, ranks=ranks)
        assert set(devices(reports, arrived)) == {"mlx5_1"}
        assert reports[0]["exchanges"] == 5


@pytest.mark.parametrize(
    "back_end, cause",
    [
        (lambda h: infiniband(h, f"ib{h}"), "it does not reach host1 mlx5_"),
        (lambda h: infiniband(h, state=INIT), "no subnet manager"),
    ],
    ids=["apart", "unmanaged"],
)
def test_one_rank_warns_if_only_slow_ports_will_do(cluster, back_end, cause):
    fabric = machine(cluster, lambda h: [front_end(h, "mlx5_0"), *back_end(h)])
    reports = run(fabric, "mesh", ranks=2)
    assert devices(reports, 3) == ["mlx5_0"] * 4
    [warning] = [report["warning"] for report in reports if "warning" in report]
    assert warning.startswith("ranks 0-3 use slower RDMA ports than there are")
    assert "mlx5_1:1 (400 Gb/s) was passed over (as were mlx5_2:1, " in warning and cause in warning


def test_the_option_gpu_takes_the_forms_of_lspci_and_nvidia_smi(cluster):
    fabric = machine(cluster, "h100-ib")
    for address in ["63:00.0", "00000000:63:00.0"]:
        assert devices(run(fabric, "mesh", f"gpu={address}"), 1) == ["mlx5_6"] * 2
    assert "has no such PCI device" in run(fabric, "mesh", "gpu=3")[0]["message"]


def test_a_subgroups_ranks_keep_their_gpus(cluster):
    reports = run(machine(cluster, "isolated-rails"), "mesh", "split", ranks=3)
    assert devices(reports, 1) == ["mlx5_1", "mlx5_2", "mlx5_3"] * 2


def test_named_ports_are_probed_unless_that_is_turned_off(cluster):
    fabric = machine(cluster, "b300-roce")
    for report in run(fabric, "mesh", "device=mlx5_0"):
        assert report["error"] == "mismatch"
        assert "host1 mlx5_0:1 LID 1 and host0 mlx5_0:1 LID 1 do not reach" in report["message"]
        assert "RDMA_RENDEZVOUS_PROBE=0" in report["message"]
    assert devices(run(fabric, "mesh", "device=mlx5_0", "probe=0"), 0) == ["mlx5_0"] * 2
    before = len(fabric.events("create_qp"))
    reports = run(fabric, "mesh", env={"RDMA_RENDEZVOUS_PROBE": 0})
    assert devices(reports, 1) == ["mlx5_4"] * 2
    assert (reports[0]["exchanges"], len(fabric.events("create_qp")) - before) == (4, 2)


def test_lost_datagrams_cost_no_rank_its_port(cluster):
    fabric = machine(cluster, lambda h: [front_end(h), *infiniband(h, loses_first=8)])
    assert devices(run(fabric, "mesh", ranks=2), 3) == ["mlx5_1", "mlx5_2"] * 2


@pytest.mark.parametrize("back_end", [infiniband, lambda h: roce(h, vendor=0x1DD8)])
def test_another_sites_gid_index_moves_nobody_to_the_front_end(cluster, back_end):
    fabric = machine(cluster, lambda h: [front_end(h, "mlx5_0"), *back_end(h)])
    reports = run(fabric, "mesh", env={"RDMA_RENDEZVOUS_GID_INDEX": 3})
    assert devices(reports, 1) == ["mlx5_1"] * 2


def test_a_full_table_of_neighbours_is_named(cluster):
    flat = "10.16.{host}.{rail}/16"
    fabric = machine(cluster, lambda h: [front_end(h), *roce(h, flat)], hosts=7, neighbours=5)
    for report in run(fabric, "mesh", "answer_timeout=300"):
        assert "net.ipv4.neigh.default.gc_thresh3" in report["message"]


def test_each_rank_begins_to_connect_with_the_next(cluster):
    fabric = machine(cluster, "h100-ib", hosts=3)
    devices(run(fabric, "mesh"), 2)
    order = [[e.value for e in fabric.events("connect_to") if e.host == h] for h in range(3)]
    assert order == [[1, 2], [2, 0], [0, 1]]


# Memory and queues


def test_a_dmabuf_is_registered_on_every_rail(cluster):
    fabric = machine(cluster, "h100-ib")
    for more in [], ["no_pointer"]:
        devices(run(fabric, "mesh", "gpu_memory", "dmabuf", "rails=3", *more), 3)
    assert len({(e.host, e.device) for e in fabric.events("reg_dmabuf_mr")}) == 6
    fabric.change(0, "mlx5_1", dmabuf=False)
    assert "needs Linux 5.12" in run(fabric, "mesh", "gpu_memory", "dmabuf")[1]["message"]


def test_choose_refuses_to_drop_a_rail(cluster):
    for report in run(machine(cluster, "h100-ib"), "own", "rails=2"):
        assert "For several, use choose_rails" in report["message"]


def test_a_gpus_pointer_gets_the_cause_and_the_cure(cluster):
    [message, _] = [r["message"] for r in run(machine(cluster, "h100-ib"), "mesh", "gpu_memory")]
    assert "If it is a GPU's memory" in message
    assert "dmabuf_fd" in message and "nvidia-peermem" in message


def test_ordering_is_relaxed_only_if_the_program_or_else_the_site_asks(cluster):
    fabric = machine(cluster, "h100-ib", hosts=1)

    def relaxed(*words, site=""):
        devices(run(fabric, "mesh", *words, env={"RDMA_RENDEZVOUS_RELAXED_ORDERING": site}), 0)
        return bool(fabric.events("reg_mr")[-1].value & RELAXED)

    assert [relaxed(), relaxed("relaxed=1"), relaxed(site=1)] == [False, True, True]
    assert not relaxed("relaxed=0", site=1)
    [report] = run(fabric, "mesh", env={"RDMA_RENDEZVOUS_RELAXED_ORDERING": "yes"})
    assert 'RDMA_RENDEZVOUS_RELAXED_ORDERING: "yes" is neither 0 nor 1' in report["message"]


def test_only_depths_that_were_left_unset_are_fitted_to_the_device(cluster):
    fabric = machine(cluster, lambda h: [front_end(h), *roce(h, max_cqe=200, max_qp_wr=32)])

    def depths(*words):
        report = run(fabric, "mesh", *words)[0]
        return report.get("message") or (report["send_depth"], report["recv_depth"])

    assert depths() == (32, 32)
    assert depths("queue_pairs=4") == (32, 16)
    assert depths("queue_pairs=6", "send_depth=30") == (30, 2)
    assert "but mlx5_1 allows 200" in depths("queue_pairs=7", "send_depth=30")


# Queue pairs of the program's own


@pytest.mark.parametrize("way", ["describe", "one_call"])
def test_own_queue_pairs_get_ports_that_reach_and_keep_what_the_caller_set(cluster, way):
    pkeys = (0xFFFF, 0x8001)
    fabric = machine(cluster, lambda h: [front_end(h), *infiniband(h, "rail{}", pkeys=pkeys)])
    access = REMOTE_WRITE | REMOTE_ATOMIC
    reports = run(fabric, "own", way, "init_pkey=1", f"init={access}", ranks=2)
    assert devices(reports, 1) == ["mlx5_1"] * 4
    assert (reports[0]["access"], reports[0]["pkey_index"]) == (access, 1)
    devices(run(fabric, "own", way, f"init={REMOTE_READ}"), 0)
    devices(run(fabric, "own", way, f"init={REMOTE_READ}", f"access={REMOTE_WRITE}"), 1)


def test_a_peer_that_names_another_fails_all(cluster):
    for report in run(machine(cluster, "h100-ib"), "own", "one_call", "swap_with=0"):
        assert "rank 1 (host1): its peer, rank 0, sent it no endpoint" in report["message"]


def test_connect_finds_a_gid_that_moved_after_describe(cluster):
    fabric = machine(cluster, "routed-rails")
    ranks = fabric.launch(CALLS, "own", "pause")
    until_paused(ranks)
    fabric.change(0, "mlx5_1", gid_shift=2)
    resume(*ranks)
    devices(results(ranks), 1)


def test_the_c_example_reads_from_its_peer(cluster):
    ranks = machine(cluster, "b300-roce").launch(program("example-pair"), ranks=[1, 2])
    assert [rank.expect().out for rank in ranks] == [
        f'rank {rank} got "hello from rank {peer}" by RDMA read\n'
        for rank, peer in enumerate([1, 0, 2])
    ]


# reconnect


def test_two_ranks_mend_their_queue_pairs_while_the_others_do_nothing(cluster):
    fabric = machine(cluster, "h100-ib", hosts=3)
    devices(run(fabric, "reconnect", "rails=2", "queue_pairs=2"), 8)


def test_reconnect_fails_for_both_until_the_port_is_back(cluster):
    fabric = machine(cluster, "routed-rails")
    ranks = fabric.launch(CALLS, "reconnect", "pause", "answer_timeout=200")
    faults = [
        (dict(state=DOWN), "mlx5_1:1 cannot be used: its state is DOWN"),
        (dict(state=ACTIVE, wire="elsewhere"), "to host1 mlx5_1:1 10.16.0.3"),
    ]
    for turn, (fault, cause) in enumerate(faults, 1):
        until_paused(ranks, turn)
        fabric.change(0, "mlx5_1", **fault)
        resume(*ranks)
        until_paused(ranks, turn + 1)
        assert all(cause in rank.err for rank in ranks), ranks
    fabric.change(0, "mlx5_1", wire="compute", gid_shift=2)
    resume(*ranks)
    assert [report["gid_index"] for report in results(ranks)] == [5, 3]
    devices(results(ranks), 1)


def test_reconnect_finds_out_that_infiniband_still_loses_everything(cluster):
    fabric = machine(cluster, "h100-ib")
    ranks = fabric.launch(CALLS, "reconnect", "pause", "answer_timeout=200")
    until_paused(ranks)
    fabric.change(0, "mlx5_1", wire="elsewhere")
    resume(*ranks)
    for rank in ranks:
        rank.wait_for_output("host1 mlx5_1:1 LID 10 and host0 mlx5_1:1 LID 2 do not reach")


def test_reconnect_names_a_peer_that_does_not_call_it(cluster):
    fabric = machine(cluster, "h100-ib")
    ranks = fabric.launch(CALLS, "reconnect", "pause", env={"RDMA_RENDEZVOUS_TIMEOUT": "3s"})
    until_paused(ranks)
    resume(ranks[0])
    ranks[0].wait_for_output("cannot reconnect to rank 1: it did not call reconnect within 3s")


# Connections by name


def listener(fabric, host, *words, **more):
    process = fabric.spawn(host, CALLS, "listen", *words, **more)
    process.wait_for_output("listening")
    return process


def dial(fabric, host, *words, **more):
    return fabric.spawn(host, CALLS, "dial", *words, **more).json()


@pytest.mark.parametrize("name, device", [("h100-ib", "mlx5_6"), ("isolated-rails", None)])
def test_a_dial_gets_the_best_ports_that_reach_each_other(cluster, name, device):
    fabric = machine(cluster, name)
    server = listener(fabric, 0, "name=s")
    worker = dial(fabric, 1, "name=s", env={"CUDA_VISIBLE_DEVICES": 5})
    assert devices([server.json()], 1) == [worker["remote"]]
    if device:
        assert (worker["device"], worker["remote"]) == (device, "mlx5_1")
    else:
        assert worker["device"] == worker["remote"] and worker["device"] in ("mlx5_1", "mlx5_6")


def test_a_dial_that_cannot_reach_names_both_ports_and_the_listener_goes_on(cluster):
    fabric = machine(cluster, "two-subnets")
    server = listener(fabric, 0, "name=s")
    refused = dial(fabric, 1, "name=s", "answer_timeout=200")
    assert refused["error"] == "mismatch"
    assert "host1 mlx5_1:1 LID 10 and host0 mlx5_1:1 LID 2 do not reach" in refused["message"]
    assert "different InfiniBand subnets" in refused["message"]
    dial(fabric, 0, "name=s")
    devices([server.json()], 1)


def test_a_listener_follows_its_gid(cluster):
    fabric = machine(cluster, "routed-rails")
    server = listener(fabric, 0, "name=s", "count=2")
    dial(fabric, 1, "name=s")
    fabric.change(0, "mlx5_1", gid_shift=2)
    dial(fabric, 1, "name=s", "byte=1")
    reports = [json.loads(line) for line in server.expect().out.splitlines()]
    assert [(r["gid_index"], r["arrived"]) for r in reports] == [(3, 1), (5, 2)]


@pytest.mark.parametrize("listed", ["", ",".join(f"mlx5_{8 - i}" for i in range(8))])
def test_eight_listeners_of_a_host_take_one_device_each(cluster, listed):
    fabric = machine(cluster, "h100-ib")
    env = {"RDMA_RENDEZVOUS_DEVICE": listed}
    servers = [listener(fabric, 0, f"name={i}", env=env) for i in range(8)]
    results([fabric.spawn(1, CALLS, "dial", f"name={i}") for i in range(8)])
    expected = [f"mlx5_{8 - i if listed else i + 1}" for i in range(8)]
    assert devices(results(servers), 1) == expected


def test_a_listener_takes_its_launchers_position(cluster):
    fabric = machine(cluster, "h100-ib")
    place = {"RANK": 3, "WORLD_SIZE": 8, "LOCAL_RANK": 3, "LOCAL_WORLD_SIZE": 8}
    listener(fabric, 0, "name=s", env=place)
    assert dial(fabric, 1, "name=s")["remote"] == "mlx5_4"


def test_two_that_dial_each_other_need_not_accept(cluster):
    fabric = machine(cluster, "isolated-rails")
    env = {"CUDA_VISIBLE_DEVICES": 5}
    both = [
        fabric.spawn(0, CALLS, "dial", "own=a", "name=b", "pause"),
        fabric.spawn(1, CALLS, "dial", "own=b", "name=a", "pause", env=env),
    ]
    until_paused(both)
    resume(*both)
    assert all(report["device"] == report["remote"] for report in results(both))
