"""A port of a modelled host, and its line in the file that model/wiring.cpp reads."""

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_interface, ip_network
from typing import Optional, Union

DOWN, INIT, ACTIVE = 1, 2, 4
NVIDIA, INTEL, PENSANDO = 0x15B3, 0x8086, 0x1DD8


@dataclass(frozen=True)
class Port:
    """A device with one port. On Ethernet each subnet is a segment of the wire, and a packet leaves
    its segment only by the sender's `route`."""

    device: str  # "" for an interface without RDMA
    wire: str  # what it is plugged into, which no program can see
    gbps: int = 400  # 25, 50, 100, 200 or 400
    gpu: Optional[int] = None  # the GPU on its PCIe switch
    state: int = ACTIVE
    mtu: int = 4096
    pkeys: tuple[int, ...] = (0xFFFF,)
    vendor: int = NVIDIA
    max_cqe: int = 4194303
    max_qp_wr: int = 32768
    dmabuf: bool = True

    # InfiniBand
    lid: int = 0
    sm_lid: int = 0
    prefix: str = "fe80::"
    needs_grh: bool = False

    # Ethernet
    interface: str = ""
    address: str = ""  # such as 10.1.0.2/24
    route: str = ""  # what lies behind the gateway: a subnet, or "default"
    gid_shift: int = 0  # how many unused entries come before those of `address`
    hears_own_host: bool = True  # False is Linux's default: no answer to the host's other ports

    # Faults of its cable
    carries: int = 4096  # a packet with more bytes of payload is lost, in either direction
    loses_first: int = 0  # of the datagrams that it sends
    loses_percent: int = 0


def mac(host: int, slot: int) -> str:
    return f"02:00:00:00:{host:02x}:{slot:02x}"


def guid(host: int, slot: int) -> int:
    """What that MAC address expands to."""
    return 0xFFFE000000 | host << 8 | slot


def as_gid(ip: Union[IPv4Address, IPv6Address]) -> IPv6Address:
    return ip if isinstance(ip, IPv6Address) else IPv6Address(0xFFFF << 32 | int(ip))


def gid_table(port: Port, number: int) -> list[tuple[int, int, IPv6Address]]:
    """Index, ibv_gid_type and address. Only NVIDIA's adapters have RoCE v1."""
    default = IPv6Address(port.prefix) + number
    if not port.interface:
        return [(0, 0, default)]
    types = (1, 2) if port.vendor == NVIDIA else (2,)
    table = [(index, kind, default) for index, kind in enumerate(types)]
    if port.address:
        own = as_gid(ip_interface(port.address).ip)
        table += [(i, kind, own) for i, kind in enumerate(types, len(types) + port.gid_shift)]
    return table


def subnet_words(text: str) -> str:
    network = ip_network(text, strict=False)
    return f"{as_gid(network.network_address)} {128 - network.max_prefixlen + network.prefixlen}"


def describe(host_name: str, number: int, p: Port) -> str:
    """`number` is its GUID."""
    flags = [bool(p.interface), p.needs_grh, p.hears_own_host, p.dmabuf]
    words: list[object] = [host_name, p.device, p.wire, p.interface or "-", *map(int, flags)]
    words += [p.state, p.gbps, p.lid, p.sm_lid, p.max_cqe, p.max_qp_wr, p.mtu, p.carries]
    words += [p.loses_percent, p.loses_first, p.vendor, number]
    if p.interface:
        words += ["segment", subnet_words(p.address or "fe80::/64")]
    if p.route and p.address:
        everything = "::/0" if ":" in p.address else "0.0.0.0/0"
        words += ["route", subnet_words(everything if p.route == "default" else p.route)]
    words += [f"pkey {key}" for key in p.pkeys]
    words += [f"gid {index} {kind} {gid}" for index, kind, gid in gid_table(p, number)]
    return " ".join(map(str, words))
