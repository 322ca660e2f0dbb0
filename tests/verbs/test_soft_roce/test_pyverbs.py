"""The Python module's `verbs`, with Debian's pyverbs."""

import shlex
from pathlib import Path

from guests import PYTHON, reports, separate_rails
from harness import SOURCE

RANK = f"{PYTHON} {shlex.quote(str(Path(__file__).with_name('pyverbs_rank.py')))}"
CASES = f"{PYTHON} {shlex.quote(str(SOURCE / 'tests/fabric/python_rank.py'))}"
REMOTE_ACCESS_ERROR, RETRIES_EXCEEDED = 10, 12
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


def test_meshes_and_peers_move_data_and_reconnect_mends_two_kinds_of_fault(a, b):
    command = f"{CASES} rails chosen by_name lifetimes reconnect outage"
    with separate_rails((a, b)):
        ranks = reports((a, command), (b, command))
    for got, report in zip((11, 10), ranks):
        assert report["rails"]["devices"] == ["rxe0", "rxe1"]
        assert report["rails"]["got"] + report["chosen"]["got"] == [got] * 6
        for case in "by_name", "lifetimes", "reconnect", "outage":
            assert report[case]["got"] == got, case
        assert report["by_name"]["gone_at_last"]
    assert ranks[0]["reconnect"]["broken"] == REMOTE_ACCESS_ERROR
    assert ranks[0]["outage"]["broken"] == RETRIES_EXCEEDED
