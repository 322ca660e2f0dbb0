"""The latest release, built from git's history, beside the build under test."""

import functools
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .build import BUILD, CLI, SOURCE, cannot_run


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
