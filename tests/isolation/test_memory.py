"""What one user makes a daemon hold is charged to that user, and stays within the quota."""

import pytest

from harness import SANITIZED, loads, wait_until
from harness.bystander import small_call
from harness.crowd import BARRIER, EACH, call, host_list, join, probe
from harness.loads import MIB

QUOTA = 64 * MIB
HISTORY = MIB


@pytest.fixture
def hosts(cluster):
    return cluster.daemons(
        "a", "b", max_user_memory=QUOTA, history_memory=HISTORY, max_job_name=4096,
        peer_timeout="1m",
    )


def check_bounds(host):
    assert host.metric("quota_memory_bytes") <= QUOTA * 5 // 4
    assert SANITIZED or host.daemon.memory("VmHWM") <= loads.memory_bound(QUOTA, HISTORY)
    small_call(host)


def check_released(crowd, host):
    """For a minute, a daemon keeps a pairwise rank's port, and who left a job that never formed.
    For a third of peer-timeout, it keeps a job whose ranks have died."""
    crowd.close()
    wait_until(lambda: host.metric("quota_memory_bytes") < 128 << 10, "the charges to end")


def test_payloads_queued_for_a_slow_link_are_charged(crowd, hosts):
    a, b = hosts
    loads.slow_link(crowd, a, b, jobs=24)
    assert crowd.tally()["ok"] >= 2
    check_bounds(a)
    assert a.metric("quota_memory_bytes") >= 8 * MIB
    b.throttle(None)
    check_released(crowd, a)


def test_replies_that_nobody_reads_are_charged(crowd, hosts):
    a, b = hosts
    loads.unread_status(crowd, a, b, askers=100)
    check_bounds(a)
    assert a.metric("quota_memory_bytes") >= QUOTA // 2
    for client in crowd.clients[-100:]:
        client.close()
    wait_until(lambda: a.metric("quota_memory_bytes") < QUOTA // 2, "the replies to be dropped")


def test_history_does_not_keep_the_blanks_around_a_payload(crowd, hosts):
    a, b = hosts
    jobs = 2 if SANITIZED else 8
    loads.padded_pairwise(crowd, a, b, jobs)
    assert crowd.tally() == {"ok": 2 * jobs}
    check_released(crowd, a)
    assert a.cli("peers", "--json", uid=crowd.uid).json()["endpoints"] == ["x" * 3000] * 2
    assert a.metric("history_memory_bytes") <= HISTORY
    assert SANITIZED or a.daemon.memory() <= loads.memory_bound(0, HISTORY)


def test_the_end_of_a_probe_leaves_a_joins_charge(crowd, hosts):
    a, b = hosts
    silent = b.listen(9)
    names = host_list([(f"{index:x<200}", 0) for index in range(5000)])
    crowd.connect(a, probe(host_list([("b", 9)]), 600_000), join("job", 0, 5000, hosts=names))
    crowd.flush()
    wait_until(lambda: a.metric("quota_memory_bytes") >= len(names), "the join's charge")
    silent.accept()[0].close()
    silent.close()
    assert crowd.finish() == {"ok": 1}
    assert a.metric("quota_memory_bytes") >= len(names)
    check_released(crowd, a)


def test_the_limit_on_a_result_holds_for_each_rank_not_each_host(cluster, crowd):
    a, b = cluster.daemons("a", "b", max_result="4MiB", peer_timeout="5m")
    a_32nd_of_3_mib = call(EACH, ((to, bytes(96 << 10)) for to in range(32)))
    for rank in range(32):
        crowd.connect(a, join("job", rank, 64), call(EACH, []))
        crowd.connect(b, join("job", 32 + rank, 64, "a"), a_32nd_of_3_mib)
    assert crowd.finish() == {"ok": 64}
    assert a.metric("mesh_received_bytes_total") > 96 * MIB


def test_live_jobs_that_share_a_name_each_count(cluster, crowd):
    (a,) = cluster.daemons("a", max_user_jobs=10)
    for _ in range(50):
        crowd.finish([crowd.connect(a, join("job", 0, 1), call(BARRIER, []))])
    assert [client.outcome for client in crowd.clients] == ["ok"] * 10 + ["limit"] * 40
    assert b"max-user-jobs" in crowd.clients[-1].outcomes[0].body
    small_call(a)
