"""Runs the real programs on a model of RDMA adapters, for machines that Soft-RoCE cannot imitate.

    def test_each_rank_has_its_own_adapter(cluster):
        fabric = Fabric(cluster, MACHINES["h100-ib"], hosts=2)
        reports = results(fabric.launch(RANK, ranks=8))
        assert len({report["devices"][0] for report in reports}) == 8

The library in model/ replaces libibverbs. It delivers a packet only if its LID or GID names a port
on the sender's wire, the fabric that the port is plugged into.
"""

from .fabric import RANK, Event, Fabric, Timing
from .machines import MACHINES, Machine, front_end, infiniband, nvlink_management, roce
from .ports import ACTIVE, DOWN, INIT, Port

__all__ = [
    "ACTIVE",
    "DOWN",
    "INIT",
    "MACHINES",
    "RANK",
    "Event",
    "Fabric",
    "Machine",
    "Port",
    "Timing",
    "front_end",
    "infiniband",
    "nvlink_management",
    "roce",
]
