"""One keyed daemon for each host, and what they consume.

They are never stopped: they end with the trial's namespaces.
"""

import json
import subprocess
import time
from pathlib import Path

from .hosts import address, on_host

IDLE_SECONDS = 5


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
        self.messages()  # requests are answered once a daemon is ready

    def messages(self) -> list[int]:
        """What each daemon has sent and received on its open TCP connections, the root first."""
        counts = []
        for socket in self.sockets:
            status = subprocess.check_output([self.cli, "status", "--json", "--socket", socket])
            up = [link for link in json.loads(status)["links"] if link["up"]]
            direct = [link for link in up if not link.get("tunnelled")]
            keys = ("messages_sent", "messages_received")
            counts.append(sum(link.get(key, 0) for link in direct for key in keys))
        return counts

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


def memory(proc: Path, field: str) -> int:
    fields = dict(line.split(":", 1) for line in (proc / "status").read_text().splitlines())
    return 1024 * int(fields[field].split()[0])


def cpu_nanoseconds(proc: Path) -> int:
    return sum(int(path.read_text().split()[0]) for path in proc.glob("task/*/schedstat"))
