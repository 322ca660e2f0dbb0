"""The build under test, packed and installed by the ordinary tools."""

import os
import subprocess
from pathlib import Path

from .build import BUILD, SOURCE


def run(*argv: object, **variables: str) -> str:
    """The output of a command that must succeed. Keywords become environment variables."""
    command = [str(word) for word in argv]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def debian_packages(folder: Path) -> list[Path]:
    """Compressed lightly, since xz is slow in an emulated guest."""
    paths = run(SOURCE / "packaging/build-deb", folder, BUILD, DPKG_DEB_COMPRESSOR_TYPE="gzip")
    return [Path(path) for path in paths.splitlines()]
