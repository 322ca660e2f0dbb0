"""Where the programs are, and why a peer's is missing."""

import json
import os
import shutil
from pathlib import Path


def locate() -> dict[str, str]:
    """Each system's driver by its name, our "daemon" and "cli", and the release's folder."""
    found: dict[str, str] = json.loads(Path(os.environ["RDZV_BENCH_PROGRAMS"]).read_text())
    if reference_peer := shutil.which(os.environ.get("RDZV_REFERENCE_PEER", "")):
        found["ibverbs-rs"] = reference_peer
    if release := os.environ.get("RDZV_BENCH_RELEASE"):
        found["release"] = release
    if mpirun := shutil.which("mpirun.openmpi") or shutil.which("mpirun"):
        found["mpirun"] = mpirun
    else:
        found.pop("pmix", None)
        found.pop("openmpi", None)
    return found


REMEDIES = {
    "release": "run ./dev bench without --quick, in a clone that has the whole history",
    "tcpstore": "set RDZV_TORCH_PREFIX to a folder with PyTorch's include/ and lib/libtorch_cpu.so",
    "pmix": "install libpmix-dev and openmpi-bin",
    "openmpi": "install libopenmpi-dev and openmpi-bin",
    "ibverbs-rs": "set RDZV_REFERENCE_PEER to a command that runs one rank of its exchanger",
}
