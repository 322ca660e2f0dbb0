"""One keyed daemon for each host, and what they consume.

They are never stopped: they end with the trial's namespaces.
"""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread
from typing import Any

from .hosts import address, on_host

IDLE_SECONDS = 5


@dataclass(frozen=True)
class Traffic:
    """What one daemon's TCP connections have carried since it started."""

    links: int
    messages: int  # sent and received


@dataclass
class MemoryWatch:
    """A memfd's pages are not in the resident set unless they are mapped, so they are added."""

    proc: Path
    most_in_memfds: int = 0
    most_seen: int = 0  # at one moment

    def look(self) -> None:
        in_memfds = memfd_bytes(self.proc)
        self.most_in_memfds = max(self.most_in_memfds, in_memfds)
        self.most_seen = max(self.most_seen, memory(self.proc, "VmRSS") + in_memfds)

    def peak_bound(self, result_bytes: int) -> int:
        """Can only overstate. A short-lived memfd may escape the watch, so a result is assumed."""
        return memory(self.proc, "VmHWM") + max(self.most_in_memfds, result_bytes)


class Daemons:
    def __init__(
        self, programs: dict[str, str], hosts: int, configuration: str, journals: bool = True
    ) -> None:
        self.cli = programs["cli"]
        key, config = Path("key").absolute(), Path("daemon.conf").absolute()
        subprocess.run([self.cli, "keygen", key], check=True, capture_output=True)
        config.write_text(configuration)
        Path("sockets").mkdir()  # a journal may not be in their folder
        self.sockets = [Path(f"sockets/h{host}").absolute() for host in range(hosts)]
        self.processes = []
        for host, socket in enumerate(self.sockets):
            command = [*on_host(host), programs["daemon"]]
            command += ["--config", str(config), "--key-file", str(key)]
            command += ["--name", f"h{host}", "--listen", address(host), "--socket", str(socket)]
            command += ["--journal", str(Path(f"h{host}.journal").absolute())] if journals else []
            with open(f"h{host}.log", "wb") as log:
                self.processes.append(subprocess.Popen(command, stdout=log, stderr=log))
        # On a busy machine, hundreds of daemons take longer to start than a client retries.
        deadline = time.monotonic() + 60
        for process, socket in zip(self.processes, self.sockets):
            while not socket.exists() and process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.002)
        self.links()  # requests are answered once a daemon is ready

    def links(self) -> list[list[dict[str, Any]]]:
        """Each daemon's open TCP connections, the root's first."""
        links = []
        for socket in self.sockets:
            status = subprocess.check_output([self.cli, "status", "--json", "--socket", socket])
            up = [link for link in json.loads(status)["links"] if link["up"]]
            links.append([link for link in up if not link.get("tunnelled")])
        return links

    def traffic(self) -> list[Traffic]:
        keys = ("messages_sent", "messages_received")
        return [
            Traffic(len(links), sum(link.get(key, 0) for link in links for key in keys))
            for links in self.links()
        ]

    def bytes_sent(self) -> int:
        return sum(link["bytes_sent"] for links in self.links() for link in links)

    def proc(self) -> list[Path]:
        return [Path(f"/proc/{process.pid}") for process in self.processes]

    def idle(self) -> dict[str, float]:
        """The most that any daemon holds and uses while nothing happens."""
        time.sleep(1)
        before = [cpu_nanoseconds(proc) for proc in self.proc()]
        time.sleep(IDLE_SECONDS)
        used = max(cpu_nanoseconds(proc) - start for proc, start in zip(self.proc(), before))
        return {
            "resident_bytes": max(memory(proc, "VmRSS") for proc in self.proc()),
            "cpu_percent": round(100 * used / (IDLE_SECONDS * 1e9), 4),
        }

    @contextmanager
    def watching_memory(self) -> Iterator[list[MemoryWatch]]:
        watches = [MemoryWatch(proc) for proc in self.proc()]
        stop = Event()

        def watch() -> None:
            while not stop.wait(0.002):
                for each in watches:
                    each.look()

        watcher = Thread(target=watch)
        watcher.start()
        try:
            yield watches
        finally:
            stop.set()
            watcher.join()


def memory(proc: Path, field: str) -> int:
    fields = dict(line.split(":", 1) for line in (proc / "status").read_text().splitlines())
    return 1024 * int(fields[field].split()[0])


def memfd_bytes(proc: Path) -> int:
    sizes = {}
    for descriptor in (proc / "fd").iterdir():
        with suppress(FileNotFoundError):  # closed meanwhile
            if str(descriptor.readlink()).startswith("/memfd:"):
                status = descriptor.stat()
                sizes[status.st_ino] = 512 * status.st_blocks
    return sum(sizes.values())


def cpu_nanoseconds(proc: Path) -> int:
    return sum(int(path.read_text().split()[0]) for path in proc.glob("task/*/schedstat"))
