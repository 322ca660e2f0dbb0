"""The Python module's `verbs`, with Debian's pyverbs."""

import sys
from pathlib import Path

import pytest

from fabric import MACHINES, Fabric, Timing
from harness import BUILD, SOURCE, results

RELAXED_ORDERING, REMOTE_ACCESS_ERROR = 1 << 20, 10
RANK = Path(__file__).with_name("python_rank.py")
MODULE = {
    "PYTHONPATH": SOURCE / "client/python",
    "RDMA_RENDEZVOUS_LIBRARY": BUILD / "lib/librdma-rendezvous.so.1",
}


@pytest.fixture
def fabric(cluster):
    return Fabric(cluster, MACHINES["b300-roce"], timing=Timing(lost=0.01))


def reports(fabric, case):
    ranks = fabric.launch(sys.executable, RANK, case, env=MODULE)
    found = [report[case] for report in results(ranks)]
    assert not any("Traceback" in rank.err for rank in ranks), ranks  # as from a __del__
    return found


def assert_all_was_freed(fabric):
    made = fabric.events("open_device", "alloc_pd", "create_cq", "create_qp", "reg_mr")
    freed = fabric.events("close_device", "dealloc_pd", "destroy_cq", "destroy_qp", "dereg_mr")
    assert len(made) == len(freed)


def test_a_mesh_moves_data_on_each_rail_and_says_why_it_has_its_ports(fabric):
    for rank, report in enumerate(reports(fabric, "rails")):
        assert "GPU" in report.pop("why")
        assert report == {
            "peers": [1 - rank],
            "count": 2,
            "devices": ["mlx5_4", "mlx5_5"],
            "got": [11 - rank] * 4,
        }
    relaxed = [e[:2] for e in fabric.events("reg_mr") if e.value & RELAXED_ORDERING]
    assert set(relaxed) == {(host, device) for host in (0, 1) for device in ("mlx5_4", "mlx5_5")}
    assert_all_was_freed(fabric)


def test_reconnect_mends_a_broken_queue_pair(fabric):
    assert reports(fabric, "reconnect") == [
        {"broken": REMOTE_ACCESS_ERROR, "failed": True, "status": 0, "got": 11},
        {"broken": None, "failed": None, "status": 0, "got": 10},
    ]


def test_queue_pairs_of_the_programs_own_get_a_port_that_reaches_the_peer(fabric):
    fabric.change(1, "mlx5_4", wire="elsewhere")
    first, second = reports(fabric, "chosen")
    assert (first["got"], second["got"]) == ([11, 11], [10, 10])
    assert second["device"] != "mlx5_4"
    assert_all_was_freed(fabric)


def test_peers_meet_by_name_and_see_each_other_go(fabric):
    server, worker = reports(fabric, "by_name")
    assert server.pop("early") == "Timeout: nobody dialled 'server' within 0s"
    common = {"name": "pid", "device": "mlx5_4", "gone": [False], "gone_at_last": True}
    assert (server, worker) == (common | {"got": 11}, common | {"got": 10})
    assert_all_was_freed(fabric)


def test_writes_to_a_dmabuf_land_at_its_offset(fabric):
    assert reports(fabric, "dmabuf") == [{"got": [got] * 3, "before": False} for got in (11, 10)]


def test_a_forked_child_frees_nothing_of_its_parents(fabric):
    assert reports(fabric, "forked") == [{"status": 0, "got": 11}, {"status": 0, "got": 10}]
    assert_all_was_freed(fabric)


def test_a_mesh_lives_while_its_parts_are_used_and_mistakes_are_refused(fabric):
    first, _ = reports(fabric, "lifetimes")
    assert first["got"] == 11
    starts = [
        "ValueError: the mesh has no queue pair 1 to rank 1",
        "ValueError: peer must be from 0",
        "ValueError: this object was closed",
        "ValueError: this object is closed",
        "ValueError: the queue pair is closed",
        "TypeError: colour is not an option",
        "TypeError: underlying buffer is not writable",
        "TypeError: pd must be a pyverbs.pd.PD",
        "ValueError: choose gives one device",
        "Error: cannot connect the queue pairs: ranks 0-1",
        "PeerFailed: cannot connect the queue pairs: rank 1 (host1): no GPU",
    ]
    assert [text[: len(start)] for text, start in zip(first["refusals"], starts)] == starts
    assert "dmabuf_offset needs dmabuf_fd" in first["refusals"][-2]
    assert_all_was_freed(fabric)


def test_objects_in_a_cycle_are_freed_in_order_and_a_program_may_exit_with_all_open(fabric):
    assert reports(fabric, "collected") == [{"collected": True}] * 2
    assert_all_was_freed(fabric)
    assert reports(fabric, "left_open") == [{}] * 2


def test_ctrl_c_ends_connect_all(fabric):
    assert reports(fabric, "interrupted") == [{"outcome": "KeyboardInterrupt: "}, {"lost": [0]}]
