"""Commands of `ip -batch` that give a host the interfaces, addresses and routes of its RoCE ports.
Programs can read those, but no packet uses them: each interface is a veth that leads nowhere."""

from ipaddress import ip_interface

from .ports import DOWN, Port, mac

FRONT = "eth0"  # the harness made it, and the daemons use it


def create_interface(name: str) -> list[str]:
    return [
        f"link add {name} type veth peer name end-{name}",
        *(f"link set {end} addrgenmode none arp off" for end in (name, f"end-{name}")),
        f"link set end-{name} up",
    ]


def set_up_interface(host: int, slot: int, port: Port) -> list[str]:
    name = port.interface
    if name == FRONT:
        return []
    lines = [f"link set {name} down address {mac(host, slot)} mtu {port.mtu + 476}"]
    lines += [f"link set {name} up"] * (port.state != DOWN)
    if not port.address:
        return lines
    own = ip_interface(port.address)
    lines.append(f"address add {own} dev {name}" + " nodad" * (own.version == 6))
    if port.route and port.state != DOWN:
        gateway = own.network[0 if own.network.num_addresses == 2 else 1]
        lines.append(f"route add {port.route} via {gateway} dev {name} metric {100 + slot}")
    return lines


def clear_interface(port: Port) -> list[str]:
    if port.interface == FRONT:
        return []
    return [f"address flush dev {port.interface}", f"link set {port.interface} down"]
