"""What is under test, and what this machine lets a test do."""

import os
from pathlib import Path
from typing import NoReturn

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RDZV_BUILD", SOURCE / "build"))
SANITIZED = bool(os.environ.get("RDZV_SANITIZE"))
ISOLATED = "RDZV_ISOLATED" in os.environ
# Python cannot load a library that has sanitizers, so it takes the ordinary build's.
PLAIN_LIBRARY = (SOURCE / "build" if SANITIZED else BUILD) / "lib/librdma-rendezvous.so.1"


def program(name: str) -> Path:
    """A program of the build's bin folder, by a path that any user can follow."""
    return (Path("/run/build") if ISOLATED else BUILD) / "bin" / name


CLI = program("rdma-rendezvous")
DAEMON = program("rdma-rendezvousd")


def cannot_run(reason: str) -> NoReturn:
    """Skips the test, or with CI=true fails it."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"DID NOT RUN: {reason}")
    pytest.skip(f"DID NOT RUN: {reason}")


def uid_count() -> int:
    return sum(map(int, Path("/proc/self/uid_map").read_text().split()[2::3]))


def needs_other_users() -> None:
    if uid_count() == 1:
        cannot_run("starting processes as other users takes root, or a range in /etc/subuid")


def needs_real_root() -> None:
    if uid_count() < 2**32 - 1:
        cannot_run("it needs the real root")
