import itertools
import shutil
import sys
from dataclasses import dataclass, replace
from typing import Any, Mapping, NamedTuple, Optional, Sequence, Union

from harness import Cluster, Process, program

from .interfaces import FRONT, clear_interface, create_interface, set_up_interface
from .machines import Machine
from .ports import Port, describe, guid, mac
from .sysfs import Sysfs

RANK = program("fabric-rank")
MODEL = RANK.parents[1] / "lib/libfabric-model.so"
NOT_COMMANDS = ("create_ah", "connect_to", "no_neighbour")


@dataclass(frozen=True)
class Timing:
    """In seconds."""

    command: float = 0  # each command of a device's firmware, which carries out one at a time
    lost: float = 1e6  # a request that gets no answer fails then, unless its retries end sooner
    neighbour: float = 1  # how long RTR or an address handle blocks if no neighbour answers


class Event(NamedTuple):
    """A call of libibverbs, without its "ibv_". The value is the access flags of reg_mr and
    reg_dmabuf_mr, the size of create_cq, the type of create_qp, and the new state of modify_qp.
    Besides those, "no_neighbour" is a call that blocked in vain, and "connect_to" a move to RTR,
    whose value is the host that it leads to, or -1."""

    host: int
    device: str
    pid: int
    name: str
    value: int


class Fabric:
    """Hosts named host0, host1 and so on, each with a daemon, a /sys and the machine's ports. They
    must be the cluster's first. `neighbours` is the size of a host's neighbour table."""

    def __init__(
        self,
        cluster: Cluster,
        machine: Machine,
        hosts: int = 2,
        timing: Timing = Timing(),
        neighbours: int = 1024,
    ) -> None:
        assert not cluster.hosts, "the front ends' addresses are those of a cluster's first hosts"
        self.folder = cluster.folder / "fabric"
        self.hosts = [cluster.host(f"host{number}") for number in range(hosts)]
        self.ports: list[list[Port]] = [[] for _ in self.hosts]
        self.timing = timing
        self.neighbours = neighbours
        self._sysfs = [Sysfs(host.folder / "sys") for host in self.hosts]
        self._interfaces = [{FRONT} for _ in self.hosts]
        self._editions = itertools.count(1)
        self._master_ports = itertools.count(20000)
        for number, host in enumerate(self.hosts):
            host.shell(
                f"""mount --bind /sys/devices/system/cpu {host.folder}/sys/devices/system/cpu
                mount --rbind {host.folder}/sys /sys
                ip link set {FRONT} address {mac(number, 0)}
                cd /proc/sys/net/ipv4/conf/all
                echo 1 >accept_local; echo 1 >arp_ignore; echo 2 >rp_filter"""
            )
            host.start_daemon(wait=False)
        self.rewire([machine(number) for number in range(hosts)])
        for host in self.hosts:
            host.wait_for_daemon()

    def rewire(self, ports: Sequence[Sequence[Port]]) -> None:
        """Makes another cluster of the first hosts, while no program uses the model."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        self.folder.chmod(0o777)
        for name in ("state", "log"):
            (self.folder / name).touch()
            (self.folder / name).chmod(0o666)
        changes = []
        for host, new in enumerate(ports):
            # The front end comes first, as its MAC address says.
            old = self.ports[host]
            self.ports[host] = sorted(new, key=lambda port: port.interface != FRONT)
            if self.ports[host] != old:
                self._sysfs[host].show(self.ports[host])
                changes.append(self._configure(host, old, self.ports[host]))
        self._publish()
        for change in filter(None, changes):
            change.expect(0)

    def change(self, host: int, device: str, **changes: Any) -> None:
        """Changes members of a Port under running programs: state=DOWN, wire="other", gid_shift=2,
        address="" and so on."""
        slot = [port.device for port in self.ports[host]].index(device)
        old = self.ports[host][slot]
        new = self.ports[host][slot] = replace(old, **changes)
        self._sysfs[host].update(new)
        if change := self._configure(host, [old], [new]):
            change.expect(0)
        self._publish()

    def spawn(
        self, host: int, *argv: object, env: Mapping[str, object] = {}, uid: Optional[int] = None
    ) -> Process:
        """Starts a program that sees that host's adapters."""
        variables: dict[str, object] = {"LD_PRELOAD": MODEL, "FABRIC_MODEL": self.folder, **env}
        return self.hosts[host].spawn(*argv, env=variables, uid=uid)

    def launch(
        self, *argv: object, ranks: Union[int, Sequence[int]] = 1, env: Mapping[str, object] = {}
    ) -> list[Process]:
        """Starts a new job with torchrun's variables. `ranks` is how many each host has."""
        counts = [ranks] * len(self.hosts) if isinstance(ranks, int) else ranks
        job = {
            "WORLD_SIZE": sum(counts),
            "MASTER_ADDR": self.hosts[0].address,
            "MASTER_PORT": next(self._master_ports),
        }
        started: list[Process] = []
        for host, count in enumerate(counts):
            for local in range(count):
                place = {"RANK": len(started), "LOCAL_RANK": local, "LOCAL_WORLD_SIZE": count}
                started.append(self.spawn(host, *argv, env={**job, **place, **env}))
        return started

    def events(self, *names: str) -> list[Event]:
        """Those with one of these names, or all, in their order."""
        devices = [(h, p.device) for h, ports in enumerate(self.ports) for p in ports if p.device]
        found = []
        for line in (self.folder / "log").read_text().splitlines():
            port, pid, name, text = line.split()
            value = int(text)
            if name == "connect_to":
                value = devices[value][0] if value < len(devices) else -1
            if not names or name in names:
                found.append(Event(*devices[int(port)], int(pid), name, value))
        return found

    def commands(self, host: int, device: Optional[str] = None) -> list[Event]:
        """What the firmware of that device, or of all the host's, has carried out."""
        commands = [e for e in self.events() if e.host == host and e.name not in NOT_COMMANDS]
        return [command for command in commands if device in (None, command.device)]

    def _configure(self, host: int, old: Sequence[Port], new: Sequence[Port]) -> Optional[Process]:
        lines = [line for port in old if port.interface for line in clear_interface(port)]
        for port in new:
            if port.interface and port.interface not in self._interfaces[host]:
                self._interfaces[host].add(port.interface)
                lines += create_interface(port.interface)
            if port.interface:
                lines += set_up_interface(host, self.ports[host].index(port), port)
        if not lines:
            return None
        where = self.hosts[host]
        (where.folder / "interfaces").write_text("\n".join([*lines, ""]))
        return where.spawn("ip", "-batch", where.folder / "interfaces")

    def _publish(self) -> None:
        times = (self.timing.command, self.timing.lost, self.timing.neighbour)
        lines = [" ".join([*(str(round(time * 1e6)) for time in times), str(self.neighbours)])]
        for host, ports in enumerate(self.ports):
            name = self.hosts[host].name
            lines += [describe(name, guid(host, i), p) for i, p in enumerate(ports) if p.device]
        (self.folder / "next").write_text("\n".join([*lines, ""]))
        (self.folder / "next").replace(self.folder / "wiring")
        with (self.folder / "state").open("r+b") as state:
            state.write(next(self._editions).to_bytes(4, sys.byteorder))
