"""The commands that pip installs. Each becomes the program of that name in the wheel."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    # Python ignores these two, and a rank's command would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("_native") / "bin" / name, [name, *sys.argv[1:]])


def rdma_rendezvous() -> NoReturn:
    _become("rdma-rendezvous")


def rdma_rendezvousd() -> NoReturn:
    _become("rdma-rendezvousd")
