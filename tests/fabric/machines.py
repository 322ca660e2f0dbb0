"""Hosts with eight GPUs, after drivers' sources and public reports. None was compared with
hardware."""

from dataclasses import replace
from typing import Any, Callable

from .ports import INIT, INTEL, PENSANDO, Port

Machine = Callable[[int], list[Port]]  # the ports of the host with that number


def front_end(host: int, device: str = "", gbps: int = 100) -> Port:
    """The interface over which the daemons talk."""
    return Port(device, "front", gbps, interface="eth0", address=f"10.77.0.{host + 1}/24")


def infiniband(host: int, wire: str = "compute", **changes: Any) -> list[Port]:
    """`wire` may have a place for the GPU's number."""
    ports = [
        Port(f"mlx5_{i + 1}", wire.format(i), gpu=i, lid=8 * host + i + 2, sm_lid=1)
        for i in range(8)
    ]
    return [replace(port, **changes) for port in ports]


def roce(
    host: int,
    address: str = "10.{rail}.0.{host}/24",
    route: str = "10.16.0.0/12",
    wire: str = "compute",
    device: str = "mlx5_{}",
    first: int = 1,
    **changes: Any,
) -> list[Port]:
    def port(i: int) -> Port:
        own = address.format(rail=16 + i, host=host + 2, odd=2 * host + 1)
        name = device.format(first + i)
        return Port(name, wire.format(i), gpu=i, interface=f"rail{i}", address=own, route=route)

    return [replace(port(i), **changes) for i in range(8)]


def nvlink_management(host: int, first: int) -> list[Port]:
    """Active InfiniBand ports that never leave the host, with the same LIDs on each."""
    return [Port(f"mlx5_{first + i}", f"nvlink{host}", 100, lid=i + 1, sm_lid=1) for i in range(4)]


MACHINES: dict[str, Machine] = {
    # InfiniBand, and a slower RoCE front end
    "h100-ib": lambda h: [front_end(h, "mlx5_0"), *infiniband(h)],
    # RoCE, and four private InfiniBand ports
    "b300-roce": lambda h: [front_end(h), *nvlink_management(h, 0), *roce(h, first=4)],
    # A subnet for each rail, with default routes that join the rails
    "routed-rails": lambda h: [front_end(h), *roce(h, route="default")],
    # A subnet for each rail, and no path between rails
    "isolated-rails": lambda h: [front_end(h, "mlx5_0"), *roce(h, route="", wire="rail{}")],
    # A /31 for each port, and a RoCE front end in one subnet
    "slash31": lambda h: [front_end(h, "mlx5_0"), *roce(h, "10.{rail}.0.{odd}/31", "default")],
    # IPv6, and a RoCE front end with IPv4
    "ipv6-back-end": lambda h: [
        front_end(h, "mlx5_0"),
        *roce(h, "fd00:0:0:{rail}::{host}/64", "fd00::/48"),
    ],
    # RoCE ports that all report LID 1
    "intel": lambda h: [
        front_end(h),
        *roce(h, device="irdma{}", first=0, gbps=100, lid=1, vendor=INTEL),
    ],
    # Small completion queues
    "ionic": lambda h: [
        front_end(h),
        *roce(h, device="ionic_{}", first=0, max_cqe=65435, vendor=PENSANDO),
    ],
    # InfiniBand whose subnet differs from the next host's, with no router
    "two-subnets": lambda h: [
        front_end(h),
        *infiniband(h, f"ib{h % 2}", prefix=f"fec0:0:0:{h % 2 + 1}::"),
    ],
    # InfiniBand with no subnet manager
    "no-manager": lambda h: [front_end(h), *infiniband(h, state=INIT, lid=65535, sm_lid=0)],
}
