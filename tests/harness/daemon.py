import os
import re
import signal
import time
from pathlib import Path
from typing import Callable

from .process import Process


class Daemon:
    """One run of rdma-rendezvousd. Unless the test kills it or expects its exit, it must last
    until the test ends, and then stop cleanly."""

    def __init__(self, process: Process, again: Callable[[], "Daemon"]) -> None:
        self.process = process
        self.pid = process.pid
        self.ended = False
        self._again = again

    @property
    def log(self) -> str:
        return self.process.err

    def stop(self) -> None:
        self.ended = True
        assert self.process.running, f"the daemon died: {self.process}"
        self.resume()
        self.process.signal(signal.SIGTERM)
        self.process.expect(0)

    def kill(self) -> None:
        self.ended = True
        assert self.process.running, f"the daemon died: {self.process}"
        self.process.kill()

    def expect_exit(self) -> Process:
        """For a daemon that should refuse to start."""
        self.ended = True
        return self.process.wait()

    def restart(self) -> "Daemon":
        """Stops this one if it still runs, and starts another with the same settings."""
        if not self.ended:
            self.stop()
        return self._again()

    def pause(self) -> None:
        self.process.signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.process.signal(signal.SIGCONT)

    def journal(self) -> Path:
        """Its folder."""
        held = (each.resolve() for each in Path(f"/proc/{self.pid}/fd").iterdir())
        return next(path for path in held if path.is_dir() and "rdma-rendezvousd" in str(path))

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def memory(self, field: str = "VmRSS") -> int:
        """Bytes, by a field of /proc/PID/status."""
        found = re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{self.pid}/status").read_text())
        assert found
        return int(found[1]) * 1024

    def cpu_seconds(self) -> float:
        """Of all its threads."""
        return time.clock_gettime(~self.pid << 3 | 2)  # the clock that clock_getcpuclockid gives
