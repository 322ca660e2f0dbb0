"""`check` on modelled clusters. The model has no speed, so no bandwidth is judged here."""

import os
import threading
from dataclasses import replace

import pytest

from fabric import DOWN, MACHINES, Fabric, Timing, front_end, infiniband, roce

CHECK = ("rdma-rendezvous", "check", "--json")
QUICK = Timing(lost=0.1, neighbour=0.05)
RELAXED_ORDERING = 1 << 20


def check(fabric, *options, status=0, **launch):
    first, *others = fabric.launch(*CHECK, *options, **launch)
    report = first.json(status)
    for other in others:
        other.expect(status)
    return report


def faults(report):
    """The ports that fail the check. A "!" marks one that is blamed."""
    return {
        f"{port['host']} {port['device']} {port['verdict']}{'!' * port['blamed']}"
        for port in report["verdicts"]
        if port["blamed"] or port["verdict"] not in ("ok", "untested", "down", "unusable")
    }


def separate_rails(host):
    """Three InfiniBand fabrics."""
    return [front_end(host), *infiniband(host, "rail{}")[:3]]


def one_fabric(host):
    return [front_end(host, "mlx5_0"), *infiniband(host)[:2]]


def test_private_ports_are_mentioned_and_fail_nothing(cluster):
    fabric = Fabric(cluster, MACHINES["b300-roce"], timing=QUICK)
    report = check(fabric, "--all-devices")
    private = [port for port in report["verdicts"] if port["verdict"] != "ok"]
    assert [port["device"] for port in private] == [f"mlx5_{i}" for i in range(4)] * 2
    assert all("private to the host" in port["detail"] for port in private)
    assert (report["passed"], report["failed"]) == (8, 0)

    report = check(fabric, ranks=2)
    assert [port["device"] for port in report["ports"]] == ["mlx5_4", "mlx5_5"] * 2


def test_a_dead_port_is_not_taken_for_a_private_one(cluster):
    fabric = Fabric(cluster, lambda h: MACHINES["b300-roce"](h)[:7], hosts=3, timing=QUICK)
    fabric.change(1, "mlx5_5", wire="nowhere")
    assert faults(check(fabric, "--all-devices", status=1)) == {"host1 mlx5_5 unreachable!"}


def test_rails_are_found_whatever_their_ports_are_called(cluster):
    names = [["mlx5_1", "mlx5_2", "mlx5_3"], ["mlx5_3", "mlx5_1", "mlx5_2"], ["ibc", "ibb", "iba"]]

    def machine(host):
        front, *ports = separate_rails(host)
        return [front, *(replace(port, device=name) for port, name in zip(ports, names[host]))]

    fabric = Fabric(cluster, machine, hosts=3, timing=QUICK)
    rails = {}
    for port in check(fabric, "--all-devices")["ports"]:
        rails.setdefault(port["rail"], []).append(port["device"])
    assert sorted(rails.values()) == [list(rail) for rail in zip(*names)]

    fabric.change(2, "ibb", state=DOWN)
    assert faults(check(fabric, "--all-devices", status=1)) == {"host2 ibb down!"}


def test_swapped_cables_are_blamed(cluster):
    fabric = Fabric(cluster, separate_rails, hosts=3, timing=QUICK)
    fabric.change(1, "mlx5_1", wire="rail1")
    fabric.change(1, "mlx5_2", wire="rail0")
    report = check(fabric, "--all-devices", status=1)
    assert faults(report) == {"host1 mlx5_1 unreachable!", "host1 mlx5_2 unreachable!"}


def test_a_dead_port_is_blamed_although_a_job_goes_around_it(cluster):
    fabric = Fabric(cluster, one_fabric, hosts=3, timing=QUICK)
    fabric.change(2, "mlx5_2", wire="nowhere")
    report = check(fabric, ranks=2, status=1)
    assert [port["device"] for port in report["ports"]][4:] == ["mlx5_1", "mlx5_1"]
    assert (faults(report), report["failed"]) == ({"host2 mlx5_2 unreachable!"}, 0)


def test_a_job_on_rails_that_do_not_meet_passes_on_one_of_them(cluster):
    report = check(Fabric(cluster, separate_rails, timing=QUICK), ranks=2)
    assert len({port["device"] for port in report["ports"]}) == 1
    assert report["warnings"] == []


def test_a_host_that_leaves_the_job_no_choice_is_blamed(cluster):
    def machine(host):
        return [front_end(host), *infiniband(host, "elsewhere" if host == 1 else "compute")[:1]]

    report = check(Fabric(cluster, machine, hosts=3, timing=QUICK), status=1)
    assert faults(report) == {"host1 mlx5_1 unreachable!"}
    assert [pair["ranks"] for pair in report["pairs"] if pair["ok"]] == [[0, 2]]


@pytest.mark.parametrize("options", [[], ["--all-devices"]])
def test_a_rank_with_no_device_is_named_and_the_others_are_tested(cluster, options):
    def machine(host):
        return [front_end(host), *roce(host)[: host != 0]]

    report = check(Fabric(cluster, machine, hosts=3, timing=QUICK), *options, status=1)
    assert faults(report) == {"host0  absent!"} and report["passed"] == 1
    assert "rank 0 (host0): no RDMA device" in report["message"]


def test_a_listed_port_that_is_down_is_blamed(cluster):
    fabric = Fabric(cluster, one_fabric, timing=QUICK)
    fabric.change(1, "mlx5_2", state=DOWN)
    report = check(fabric, "--device", "mlx5_1,mlx5_2", ranks=2, status=1)
    assert (faults(report), report["passed"]) == ({"host1 mlx5_2 down!"}, 3)
    assert "its state is DOWN" in report["ports"][3]["detail"]


def test_fabrics_that_do_not_meet_fail_and_nobody_is_blamed(cluster):
    fabric = Fabric(cluster, lambda h: MACHINES["two-subnets"](h)[:3], timing=QUICK)
    assert faults(check(fabric, status=1)) == {"host0 mlx5_1 suspect", "host1 mlx5_1 suspect"}
    assert len(faults(check(fabric, "--all-devices", status=1))) == 4


def test_with_probing_off_no_datagram_is_sent(cluster):
    fabric = Fabric(cluster, separate_rails, timing=QUICK)
    off = {"RDMA_RENDEZVOUS_PROBE": 0}
    assert check(fabric, "--all-devices", env=off)["passed"] == 3
    assert check(fabric, env=off)["passed"] == 1
    assert fabric.events("create_ah") == []


def test_bandwidth_is_measured_with_relaxed_ordering_on_four_queue_pairs(cluster):
    fabric = Fabric(cluster, lambda h: [front_end(h), *infiniband(h)[:1]], timing=QUICK)
    report = check(fabric, "--bandwidth", "--quick", env={"RDMA_RENDEZVOUS_PROBE": 0})
    assert min(report["bandwidth"][0]["gbps"]) > 0
    # The test of reach comes first, and relies on the order of writes.
    relaxed = [bool(e.value & RELAXED_ORDERING) for e in fabric.events("reg_mr") if e.host == 0]
    assert relaxed == [False, True]
    assert sum(event.host == 0 for event in fabric.events("create_qp")) == 1 + 4


def rising(counter):
    """Makes a file that reads 1 the first time, and then 4."""
    os.mkfifo(counter)
    later = counter.with_suffix(".later")
    later.write_text("4\n")

    def answer():
        with counter.open("w") as first:
            later.replace(counter)
            first.write("1\n")

    threading.Thread(target=answer, daemon=True).start()


def test_the_counters_of_broadcom_and_mlx5_are_read(cluster):
    fabric = Fabric(cluster, lambda h: [front_end(h), *roce(h)[:1]], timing=QUICK)
    folder = fabric.hosts[0].folder / "sys/class/infiniband/mlx5_1/ports/1/hw_counters"
    folder.mkdir()
    names = ["to_retransmits", "max_retry_exceeded", "roce_adp_retrans", "rx_icrc_encapsulated"]
    for name in names:
        rising(folder / name)
    assert check(fabric)["verdicts"][0]["counters"] == dict.fromkeys(names, 3)
