"""The Python module's `verbs`, with Debian's pyverbs."""

import shlex
from pathlib import Path

from guests import reports
from harness import SOURCE

RANK = " ".join(
    [
        f"PYTHONPATH={shlex.quote(str(SOURCE / 'client/python'))}",
        "RDMA_RENDEZVOUS_LIBRARY=$RDZV_BUILD/lib/librdma-rendezvous.so.1",
        f"python3 {shlex.quote(str(Path(__file__).with_name('pyverbs_rank.py')))}",
    ]
)
REFUSALS = [
    "Error: queue pair",
    "Error: ",
    "TypeError: qp must be a pyverbs.qp.QP",
    "TypeError: colour is not an option",
    "ValueError: mtu must be from 0",
    "ValueError: the queue pair is closed",
]


def test_queue_pairs_of_pyverbs_are_connected_and_move_data(a, b):
    for rank, report in enumerate(reports((a, RANK), (b, RANK))):
        refusals = report.pop("refusals")
        assert report == {
            "status": 0,
            "got": str(1 - rank) * 8192,
            "gids": [f"fd77::{1 + rank}", f"fd77::{2 - rank}"],
            "mtu": 1024,
            "retry_count": 5,
            "datagrams_ready": True,
        }
        assert [text[: len(start)] for text, start in zip(refusals, REFUSALS)] == REFUSALS
        assert "past INIT" in refusals[0] and '"lid"' in refusals[1]
