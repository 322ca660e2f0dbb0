import ctypes
import json
import os
from contextlib import contextmanager
from pathlib import Path
from socket import AF_UNIX, SOCK_DGRAM, create_connection, create_server
from socket import socket as Socket
from typing import TYPE_CHECKING, Any, Iterable, Iterator, Mapping, Optional, Sequence

from .build import CLI, DAEMON
from .daemon import Daemon
from .process import Process, command_line
from .waiting import PATIENCE, wait_until

if TYPE_CHECKING:
    from .cluster import Cluster

PORT = 7477
LAUNCHER_VARIABLES = ("RDMA_RENDEZVOUS_", "SLURM_", "OMPI_", "PMI", "PBS_", "LSB_", "FLUX_")


def flags(options: Mapping[str, object]) -> list[str]:
    """retry_delay="1s" becomes --retry-delay=1s, and each=True becomes --each."""
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in options.items()
        if value is not None
    ]


def config_text(settings: Mapping[str, object]) -> str:
    return "".join(
        f"{key.replace('_', '-')} = {str(value).lower() if isinstance(value, bool) else value}\n"
        for key, value in settings.items()
    )


class Host:
    """Network, UTS and mount namespaces, with an interface eth0 on the cluster's bridge and its own
    /etc/hosts. No name server answers, unless the test runs one on the host's 127.0.0.1."""

    daemon: Daemon  # the latest one started

    def __init__(self, cluster: "Cluster", name: str, number: int) -> None:
        self.cluster = cluster
        self.name = name
        self.address = f"10.77.0.{number}"
        self.address6 = f"fd77::{number}"
        self.folder = cluster.folder / name
        self.folder.mkdir()
        self.socket = self.folder / "socket"  # what is spawned here finds it in the environment
        self.hosts_file = self.folder / "hosts"
        self.resolver_file = self.folder / "resolv.conf"
        self.has_own_names = False
        self.programs = CLI.parent  # the folder that its clients come from
        self._cable = f"{cluster.bridge}h{number}"

        self.hosts_file.touch()
        self.resolver_file.write_text("nameserver 127.0.0.1\n")
        (self.folder / "nsswitch.conf").write_text("hosts: files dns\n")
        (self.folder / "links").write_text(
            "link set lo up\n"
            f"link add eth0 type veth peer name {self._cable} netns {os.getpid()}\n"
            f"address add {self.address}/24 dev eth0\n"
            f"address add {self.address6}/64 dev eth0 nodad\n"
            "link set eth0 up\n"
        )
        setup = f"""
            hostname {name}
            for file in hosts resolv.conf nsswitch.conf; do
              mount --bind {self.folder}/$file /etc/$file
            done
            ip -batch {self.folder}/links
            echo ready
            exec cat"""
        self._holder = cluster.spawn("unshare", "--net", "--uts", "--mount", "sh", "-ec", setup)
        self._holder.wait_for_output("ready\n")
        cluster.ip(f"link set {self._cable} master {cluster.bridge} up")

    # Programs

    def spawn(
        self, *argv: object, env: Optional[Mapping[str, object]] = None, uid: Optional[int] = None
    ) -> Process:
        """Starts a program here, with `programs` on its PATH."""
        command = [str(word) for word in argv]
        enter = ["nsenter", f"-t{self._holder.pid}", "-n", "-u", "-m", f"-w{self.folder}"]
        if uid is not None:
            enter += [f"--setuid={uid}", f"--setgid={uid}"]
        variables = {k: v for k, v in os.environ.items() if not k.startswith(LAUNCHER_VARIABLES)}
        variables["PATH"] = f"{self.programs}:{variables['PATH']}"
        variables["RDMA_RENDEZVOUS_SOCKET"] = str(self.socket)
        variables.update({name: str(value) for name, value in (env or {}).items()})
        label = f"{self.name}$ {command_line(command)}"
        return self.cluster.spawn(*enter, *command, env=variables, label=label)

    def shell(self, script: str) -> str:
        return self.spawn("sh", "-ec", script).expect(0).out

    def cli(
        self,
        *arguments: object,
        env: Optional[Mapping[str, object]] = None,
        uid: Optional[int] = None,
        **options: Any,
    ) -> Process:
        """Starts rdma-rendezvous. Keywords become options."""
        return self.spawn(self.programs / CLI.name, *arguments, *flags(options), env=env, uid=uid)

    def exchange(self, job: str, rank: int, size: int, value: object, **options: Any) -> Process:
        data = json.dumps(value)
        return self.cli("exchange", "--json", job=job, rank=rank, size=size, data=data, **options)

    def barrier(self, job: str, rank: int, size: int, **options: Any) -> Process:
        return self.cli("barrier", "--json", job=job, rank=rank, size=size, **options)

    # The daemon

    def start_daemon(
        self,
        *arguments: object,
        security: str = "keyed",
        wait: bool = True,
        wrapper: Sequence[object] = (),
        program: Path = DAEMON,
        **settings: Any,
    ) -> Daemon:
        """`security` is "keyed" (with the cluster's key), "insecure" or "closed" (no flag). Other
        keywords go to the configuration file. `wrapper` must exec the daemon, as prlimit does."""
        config = self.folder / "config"
        config.write_text(config_text(settings))
        command = [*wrapper, program, "--config", config, "--socket", self.socket, *arguments]
        if security == "keyed":
            command += ["--key-file", self.cluster.key_file()]
        elif security != "closed":
            command += [f"--{security}"]

        def again() -> Daemon:
            return self.start_daemon(
                *arguments, security=security, wrapper=wrapper, program=program, **settings
            )

        self.daemon = Daemon(self.spawn(*command), again)
        self.cluster.watched.append(self.daemon)
        if wait:
            self.wait_for_daemon()
        return self.daemon

    def wait_for_daemon(self) -> None:
        def answers() -> bool:
            assert self.daemon.process.running, f"the daemon died: {self.daemon.process}"
            return self.socket.exists() and self.cli("status", socket=self.socket).status == 0

        wait_until(answers, f"the daemon of {self.name}")

    def status(self, uid: Optional[int] = None) -> Any:
        return self.cli("status", "--json", uid=uid).json()

    def wait_for_job(self, name: str, **members: object) -> Any:
        """Until `status` shows a job of that name with those members, such as missing=[2]."""

        def find() -> Any:
            wanted: dict[str, object] = {"name": name, **members}
            matches = (j for j in self.status()["jobs"] if all(j[k] == wanted[k] for k in wanted))
            return next(matches, None)

        try:
            return wait_until(find, f"job {name} on {self.name} with {members}")
        except AssertionError as error:
            raise AssertionError(f"{error}; it has {self.status()['jobs']}") from None

    def metrics(self) -> dict[str, float]:
        """By series, labels included."""
        lines = self.cli("metrics").expect(0).out.splitlines()
        samples = (line.rpartition(" ") for line in lines if line and not line.startswith("#"))
        return {series: float(value) for series, _, value in samples}

    def metric(self, name: str) -> float:
        """Such as "refusals_total", summed over its labels."""
        full = f"rdma_rendezvous_{name}"
        values = [value for key, value in self.metrics().items() if key.split("{")[0] == full]
        assert values, f"there is no metric {full}"
        return sum(values)

    # The network

    def set_names(self, *lines: str) -> None:
        """Replaces /etc/hosts, which by default names every host of the cluster."""
        self.has_own_names = True
        self.write_names(lines)

    def write_names(self, lines: Iterable[str]) -> None:
        self.hosts_file.write_text("\n".join(["127.0.0.1 localhost", "::1 localhost", *lines, ""]))

    def silence_name_server(self, options: str) -> Socket:
        """It takes questions and answers none. `options` are resolv.conf's."""
        self.resolver_file.write_text(f"nameserver 127.0.0.1\noptions {options}\n")
        with self.network():
            server = self.cluster.keep(Socket(type=SOCK_DGRAM))
        server.bind(("127.0.0.1", 53))
        server.settimeout(PATIENCE)
        return server

    def unplug(self) -> None:
        """Its packets vanish, and neither side sees a link go down."""
        self.cluster.ip(f"link set {self._cable} nomaster")

    def plug(self) -> None:
        self.cluster.ip(f"link set {self._cable} master {self.cluster.bridge}")

    def set_mtu(self, mtu: int) -> None:
        """Of its interface and its cable. Each packet then crosses as it would on a wire."""
        self.cluster.ip(f"link set {self._cable} mtu {mtu}")
        self.shell(f"ip link set eth0 mtu {mtu} gso_max_segs 1")

    def throttle(self, rate: Optional[str]) -> None:
        """Limits what reaches it to a rate such as "1mbit". None lifts the limit."""
        queue = f"tbf rate {rate} burst 64k latency 200ms" if rate else "pfifo"
        self.cluster.spawn(*f"tc qdisc replace dev {self._cable} root {queue}".split()).expect(0)

    def filter_input(self, *rules: str) -> None:
        """Replaces its nftables rules for incoming packets, such as "tcp dport 7477 drop"."""
        chain = "".join(f"{rule}; " for rule in ["type filter hook input priority 0", *rules])
        script = f"flush ruleset; table inet test {{ chain input {{ {chain}}}; }}"
        self.spawn("nft", script).expect(0)

    @contextmanager
    def network(self) -> Iterator[None]:
        """Sockets that this thread makes meanwhile belong to the host."""
        setns = ctypes.CDLL(None, use_errno=True).setns
        theirs = Path(f"/proc/{self._holder.pid}/ns/net")
        with open("/proc/thread-self/ns/net", "rb") as outside, theirs.open("rb") as inside:
            assert setns(inside.fileno(), 0) == 0, os.strerror(ctypes.get_errno())
            try:
                yield
            finally:
                assert setns(outside.fileno(), 0) == 0, os.strerror(ctypes.get_errno())

    def connect(self, address: str, port: int = PORT) -> Socket:
        """A TCP connection from this host to a numeric address."""
        with self.network():
            return self.cluster.keep(create_connection((address, port), PATIENCE))

    def is_listening(self, port: int) -> bool:
        """Without connecting, which a listener would notice."""
        return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in self._tcp_table())

    def _tcp_table(self) -> list[list[str]]:
        tables = (Path(f"/proc/{self._holder.pid}/net/{name}") for name in ("tcp", "tcp6"))
        return [line.split() for table in tables for line in table.read_text().splitlines()[1:]]

    def dials(self) -> int:
        """How many TCP connections this host has ever tried to make."""
        lines = Path(f"/proc/{self._holder.pid}/net/snmp").read_text().splitlines()
        names, counts = (line.split() for line in lines if line.startswith("Tcp:"))
        return int(counts[names.index("ActiveOpens")])

    def listen(self, port: int) -> Socket:
        with self.network():
            listener = create_server(("", port))
        listener.settimeout(PATIENCE)
        return self.cluster.keep(listener)

    def connect_to_daemon(self) -> Socket:
        connection = self.cluster.keep(Socket(AF_UNIX))
        connection.connect(str(self.socket))
        connection.settimeout(PATIENCE)
        return connection
