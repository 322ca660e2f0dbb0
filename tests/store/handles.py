"""Stores through the Python module, in the test's own process and in others."""

import importlib
import os
import shutil
import sys
import textwrap
from typing import Any, Optional

from harness import SOURCE, Host, Process
from harness.build import PLAIN_LIBRARY

os.environ["RDMA_RENDEZVOUS_LIBRARY"] = str(PLAIN_LIBRARY)
os.environ["PYTHONPATH"] = str(SOURCE / "client/python")
sys.path.insert(0, os.environ["PYTHONPATH"])
rdzv: Any = importlib.import_module("rdma_rendezvous")


def store_on(host: Host, name: str = "s", **options: Any) -> Any:
    """A handle through that host's daemon, on a store whose root is the host "a"."""
    return rdzv.open_store(name, **{"root": "a", "socket": host.socket, "timeout": 30, **options})


def process_on(host: Host, script: str) -> Process:
    """Runs the script with such a handle as `store`, and returns while it waits to be killed."""
    start = "import os, rdma_rendezvous\nstore = rdma_rendezvous.open_store('s', 'a')\n"
    end = "\nprint('ready', flush=True)\ninput()"
    process = host.spawn(sys.executable, "-c", start + textwrap.dedent(script) + end)
    process.wait_for_output("ready")
    return process


def status_of(host: Host, name: str = "s") -> Optional[Any]:
    return next((store for store in host.status()["stores"] if store["name"] == name), None)


def changes_of(watch: Any, count: int) -> list[tuple[str, str, Any]]:
    seen: list[Any] = []
    while len(seen) < count:
        more = watch.changes(30)
        assert more, f"only these came: {seen}"
        seen += more
    return [(entry.change, entry.key, entry.value) for entry in seen]


def crash(*hosts: Host) -> None:
    for host in hosts:
        host.daemon.kill()
    for host in hosts:
        host.daemon.restart()


def reboot(host: Host) -> None:
    """Its daemon starts again without a journal."""
    folder = host.daemon.journal()
    host.daemon.kill()
    shutil.rmtree(folder)
    host.daemon.restart()
