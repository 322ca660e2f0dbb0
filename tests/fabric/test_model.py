"""What the other tests and the benchmark take for granted of the model itself."""

import sys

from fabric import MACHINES, Fabric, Timing, front_end, infiniband, roce
from harness import results

OPEN = """
import json, sys, time
from pyverbs import addr, cq, device, enums, pd, pyverbs_error, qp
context = device.Context(name=sys.argv[1])
domain = pd.PD(context)
"""


def python(fabric, host, device, script):
    return fabric.spawn(host, sys.executable, "-c", OPEN + script, device)


def test_a_device_carries_out_one_command_at_a_time_for_all_processes(cluster):
    fabric = Fabric(cluster, MACHINES["h100-ib"], 1, Timing(command=0.02))
    script = """
start = time.monotonic()
for _ in range(10):
    context.query_port(1)
print([start, time.monotonic()])"""
    spans = results([python(fabric, 0, "mlx5_1", script) for _ in range(3)])
    assert max(end for _, end in spans) - min(start for start, _ in spans) >= 29 * 0.02
    assert [event.name for event in fabric.commands(0, "mlx5_1")].count("query_port") == 30
    assert fabric.commands(0, "mlx5_2") == []


def test_each_device_counts_its_own_queue_pair_numbers(cluster):
    fabric = Fabric(cluster, lambda host: [front_end(host), *infiniband(host)], 1)
    script = """
queue = cq.CQ(context, 1)
print(qp.QP(domain, qp.QPInitAttr(qp_type=enums.IBV_QPT_UD, scq=queue, rcq=queue)).qp_num)"""
    numbers = [python(fabric, 0, name, script).json() for name in ("mlx5_1", "mlx5_2", "mlx5_1")]
    assert numbers == [256, 256, 257]


def test_an_address_needs_a_neighbour_room_in_the_table_and_its_gid(cluster):
    def machine(host):
        return [front_end(host), *roce(host, route="")[:1]]

    fabric = Fabric(cluster, machine, 3, Timing(neighbour=0.05), neighbours=1)
    script = """
def errno(host):
    to = addr.GID(f"0000:0000:0000:0000:0000:ffff:0a10:{host + 2:04x}")
    route = addr.GlobalRoute(dgid=to, sgid_index=3)
    try:
        addr.AH(domain, attr=addr.AHAttr(gr=route, is_global=1, port_num=1))
    except pyverbs_error.PyverbsRDMAError as error:
        return error.error_code
    return 0
print([errno(host) for host in (7, 1, 2, 1)])"""
    timed_out, no_data = 110, 61
    assert python(fabric, 0, "mlx5_1", script).json() == [timed_out, 0, timed_out, 0]
    assert len(fabric.events("no_neighbour")) == 2
    fabric.change(0, "mlx5_1", gid_shift=2)
    assert python(fabric, 0, "mlx5_1", script).json() == [no_data] * 4
