"""What `doctor` says of the ports of modelled hosts."""

import json

from fabric import DOWN, MACHINES, Fabric, front_end, roce
from fabric.sysfs import gpu_address


def findings(fabric, check="rdma", **variables):
    doctor = fabric.spawn(0, "rdma-rendezvous", "doctor", "--json", "--ignore=name", env=variables)
    return [each for each in json.loads(doctor.wait().out)["checks"] if each["check"] == check]


def messages(fabric, **variables):
    return [each["message"] for each in findings(fabric, **variables)]


def test_each_port_is_shown_with_its_gpu_and_why_it_is_passed_over(cluster):
    fabric = Fabric(cluster, MACHINES["h100-ib"], hosts=1)
    front, *fast = messages(fabric)
    assert "beside no GPU. Passed over: it is slower than mlx5_1:1 (400 Gb/s)" in front
    assert [line.split(", ")[-1] for line in fast] == [
        f"beside GPU {gpu_address(gpu)}" for gpu in range(8)
    ]

    lines = messages(fabric, CUDA_VISIBLE_DEVICES="4,5,6,7")[1:]
    assert ["nearer to this process's GPUs" in line for line in lines] == [True] * 4 + [False] * 4

    lines = messages(fabric, RDMA_RENDEZVOUS_DEVICE="mlx5_0")
    assert ["_DEVICE leaves it out" in line for line in lines] == [False] + [True] * 8

    fabric.change(0, "mlx5_3", state=DOWN)
    down = findings(fabric)[3]
    assert down["message"].endswith(f"DOWN, beside GPU {gpu_address(2)}, and cannot be used")
    assert down["status"] == "warning" and "Check the cable" in down["remedy"]


def test_subnets_with_more_room_than_the_table_of_neighbours_are_named(cluster):
    fabric = Fabric(cluster, MACHINES["slash31"], hosts=1)
    assert not any("gc_thresh3" in json.dumps(each) for each in findings(fabric))
    for address, family in [("10.{rail}.0.{host}/16", 4), ("fd00:0:0:{rail}::{host}/64", 6)]:
        fabric.rewire([[front_end(0), *roce(0, address, route="")[:1]]])
        assert f"net.ipv{family}.neigh.default.gc_thresh3" in json.dumps(findings(fabric)[-1])


def test_nccls_relaxed_ordering_is_named_unless_it_is_off(cluster):
    fabric = Fabric(cluster, lambda host: [front_end(host, "mlx5_0")], hosts=1)
    [warning] = findings(fabric, "nccl", NCCL_IB_PCI_RELAXED_ORDERING=2)
    assert "set RDMA_RENDEZVOUS_RELAXED_ORDERING to 1" in warning["remedy"]
    assert findings(fabric, "nccl", NCCL_IB_PCI_RELAXED_ORDERING=0) == []
