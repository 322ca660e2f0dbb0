"""An emulated host with Soft-RoCE, which stays up while tests send it shell scripts."""

import json
import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Iterator

from .build import SOURCE, cannot_run
from .waiting import wait_until

RIG = SOURCE / "tests/rigs/rxe-vm"
# Seconds. Emulation on a loaded machine is very slow, and only a failing test waits this long.
PATIENCE = 480
LIFETIME = 2400


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def json(self, status: int = 0) -> Any:
        assert self.status == status, self
        return json.loads(self.out)


class Command:
    def __init__(self, guest: "Guest", stem: Path) -> None:
        self._guest = guest
        self._stem = stem

    def _read(self, suffix: str) -> str:
        path = self._stem.with_suffix(suffix)
        return path.read_text(errors="replace") if path.exists() else ""

    def _status(self) -> str:
        self._guest.require_alive()
        return self._read(".status")

    def wait(self) -> Outcome:
        status = wait_until(self._status, self._read(".sh"), PATIENCE)
        return Outcome(int(status), self._read(".out"), self._read(".err"))

    def expect(self, status: int = 0) -> Outcome:
        outcome = self.wait()
        assert outcome.status == status, f"{self._read('.sh')}\n{outcome.out}{outcome.err}"
        return outcome


class Guest:
    def __init__(self, node: int, folder: Path, preamble: str, systemd: bool, spare: bool) -> None:
        self.share = folder / f"share{node}"  # /run/share in the guest
        self.share.mkdir()
        self._log = folder / f"log{node}"
        self._preamble = preamble
        self._started = 0
        settings = {"NODE": node, "LINK": folder, "SHARE": self.share, "TIMEOUT": LIFETIME}
        settings["INPUT"] = pipe = folder / f"input{node}"
        os.mkfifo(pipe)
        self._input = pipe.open("r+b", buffering=0)  # for writing alone, it would wait for QEMU
        settings["SYSTEMD"] = "1" if systemd else ""
        settings["SPARE"] = "1" if spare else ""
        with self._log.open("w") as log:
            self._vm = subprocess.Popen(
                [RIG, RIG.with_name("guest-agent")],
                env=os.environ | {f"RXE_{name}": str(value) for name, value in settings.items()},
                cwd=SOURCE,
                stdout=log,
                stderr=log,
            )

    def require_alive(self) -> None:
        assert self._vm.poll() is None, f"the guest ended: {self._log.read_text()}"

    def start(self, script: str) -> Command:
        """It runs as root, and stops at its first failing command."""
        self._started += 1
        stem = self.share / str(self._started)
        stem.with_suffix(".sh").write_text(f"{self._preamble}\n{script}\n")
        self._input.write(f"{stem.name}\n".encode())
        return Command(self, stem)

    def run(self, script: str, status: int = 0) -> Outcome:
        return self.start(script).expect(status)

    def wait_for(self, condition: str) -> None:
        self.run(f"until {condition}; do ((SECONDS < {PATIENCE // 2})); sleep 0.3; done")

    def close(self) -> None:
        self._input.write(b"stop\n")
        try:
            self._vm.wait(30)
        except subprocess.TimeoutExpired:
            self._vm.terminate()
            self._vm.wait()
        self._input.close()


@contextmanager
def two_guests(preamble: str, systemd: bool = False, spare: bool = False) -> Iterator[list[Guest]]:
    """node1 and node2, cabled together. Each of their scripts begins with `preamble`.

    With `spare`, each has a second interface on the same switch: eth1, which is down.
    """
    rig = subprocess.run([RIG, "--prepare"], capture_output=True, text=True)
    if rig.returncode != 0:
        cannot_run(rig.stderr)
    with TemporaryDirectory() as folder:
        guests = [Guest(node, Path(folder), preamble, systemd, spare) for node in (1, 2)]
        try:
            yield guests
        finally:
            for guest in guests:
                guest.close()
