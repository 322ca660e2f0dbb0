"""Release 1.0.0, built from git's history, beside the build under test."""

import functools
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

from .build import BUILD, CLI, DAEMON, SOURCE, cannot_run
from .cluster import Cluster
from .host import Host


@dataclass(frozen=True)
class Release:
    programs: Path
    libraries: Path
    source: Path


TODAY = Release(CLI.parent, BUILD / "lib", SOURCE)


@functools.cache
def released() -> Release:
    """The first call on a machine builds it."""
    run = subprocess.run([SOURCE / "tests/compat/build-release"], capture_output=True, text=True)
    if run.returncode != 0:
        cannot_run(run.stderr[-4000:])
    folder = Path(run.stdout.strip())
    return Release(folder / "build/bin", folder / "build/lib", folder / "source")


def release(age: str) -> Release:
    """`age` is "old" or "new"."""
    return TODAY if age == "new" else released()


def host_of(
    cluster: Cluster, name: str, daemon: str, clients: Optional[str] = None, **settings: Any
) -> Host:
    """A ready host with an "old" or a "new" daemon. By default its clients are of the same age."""
    host = cluster.host(name)
    host.programs = release(clients or daemon).programs
    host.start_daemon(program=release(daemon).programs / DAEMON.name, **settings)
    return host
