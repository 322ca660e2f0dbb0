"""Each limit is refused at once and by name, and the daemon recovers."""

import json
import mmap
import os
import socket
import time

from harness import SANITIZED, SLACK, needs_other_users, results, wait_until
from harness.scripted_rank import ScriptedRank, exchange_round, join_all, values
from harness.wire import (
    FAILURE,
    HELLO,
    call_exchange,
    join_mesh,
    network_file,
    read_outcome,
    send_what_fits,
)

# The sanitizers reserve terabytes of address space.
MEMORY_CAP = [] if SANITIZED else ["prlimit", f"--as={400 << 20}"]


def refused(process, status, error, *phrases):
    process.failure(status, error, *phrases)
    # Unoptimised and under the sanitizers, reading 16 MiB of JSON alone takes seconds.
    assert process.elapsed < (1 + SLACK) * (5 if SANITIZED else 1)


def test_the_default_limits_hold_at_their_edges_under_a_memory_cap(cluster):
    (a,) = cluster.daemons("a", wrapper=MEMORY_CAP)

    def alone(data, **options):
        (a.folder / "data").write_text(data)
        return a.cli("exchange", "--json", job="job", rank=0, size=1, data_file="data", **options)

    assert alone("[" * 128 + "]" * 128).expect(0).out == "[" * 129 + "]" * 129 + "\n"
    refused(alone("[" * 129 + "]" * 129), 6, "too_large", "128")
    refused(alone("[" * 1_000_000), 6, "too_large")
    assert len(alone(json.dumps("x" * ((16 << 20) - 2))).expect(0).out) == (16 << 20) + 3
    refused(alone(json.dumps("x" * ((16 << 20) - 1))), 6, "too_large", "16 MiB", "max-payload")
    a.barrier("n" * 255, 0, 1).expect(0)
    refused(a.barrier("n" * 256, 0, 1), 6, "too_large", "255", "max-job-name")
    refused(a.barrier("job", 0, (1 << 20) + 1), 6, "too_large", "1048576", "max-ranks")
    refused(a.barrier("job", 0, 2**32 - 1), 6, "too_large")


def test_endless_input_is_refused(cluster):
    (a,) = cluster.daemons("a")
    command = ["rdma-rendezvous", "exchange", "--json", "--job=j", "--rank=0", "--size=1"]
    endless = a.spawn(*MEMORY_CAP, *command, "--bytes", "--data-file=/dev/zero")
    endless.failure(6, "too_large")
    assert a.spawn(
        *MEMORY_CAP, *command[:3], "--network=/dev/zero", "--rank=0", "--data=1"
    ).status in (2, 6)


def test_a_call_is_refused_for_its_announced_length_alone(cluster):
    (a,) = cluster.daemons("a", wrapper=MEMORY_CAP)
    client = a.connect_to_daemon()
    client.sendall(HELLO + join_mesh(b"job", 0, 1) + b"\xff\xff\xff\xff\4")
    refusal = read_outcome(client)
    assert refusal[0] == FAILURE and b"max-payload" in refusal


def test_jobs_that_only_announce_a_million_ranks_cost_little(cluster):
    (a,) = cluster.daemons("a", wrapper=MEMORY_CAP)
    before = a.daemon.memory()
    for j in range(500):
        a.connect_to_daemon().sendall(
            HELLO + join_mesh(b"%d" % j, (1 << 20) - 1, 1 << 20) + call_exchange(b"1")
        )
    wait_until(lambda: a.metric("jobs") == 500, "the jobs to wait")
    assert a.daemon.memory() - before < (100 if SANITIZED else 16) << 20


def test_the_limits_can_be_changed(cluster):
    (a,) = cluster.daemons(
        "a", max_ranks=4, max_job_name=3, max_json_depth=200, max_payload="20MiB"
    )
    refused(a.barrier("job", 0, 5), 6, "too_large", "max-ranks")
    refused(a.barrier("jobs", 0, 1), 6, "too_large", "max-job-name")
    a.cli("exchange", job="job", rank=0, size=1, data="[" * 200 + "]" * 200).expect(0)
    assert join_all([a])[0].pattern(20 << 20).value() == [20 << 20]


def test_a_result_over_the_limit_fails_every_rank_before_it_moves(cluster):
    hosts = cluster.daemons("a", "b", "c", max_result="1MiB")
    for first_round in (True, False):
        ranks = join_all(hosts)
        if not first_round:
            exchange_round(ranks)
        for rank in [rank.pattern(400_000) for rank in ranks]:
            assert "max-result" in rank.failure("too_large").message
    assert sum(host.metric("mesh_sent_bytes_total") for host in hosts) < 100_000


def test_per_peer_and_pairwise_results_have_the_same_limit(cluster):
    a, b = cluster.daemons("a", "b", max_result="1MiB")
    part = "x" * 400_000
    ranks = [rank.each({0: part}) for rank in join_all([a, b, b])]
    assert "max-result" in ranks[0].failure("too_large").message
    assert all(rank.answer().ms < (1 + SLACK) * 1000 for rank in ranks[1:])
    for rank in [
        rank.exchange(part) for rank in join_all([a, b, b], network=network_file([a, b, b]))
    ]:
        assert "max-result" in rank.failure("too_large").message


def test_a_host_with_a_lower_limit_refuses_without_hanging_the_others(cluster):
    (a,), (b,) = cluster.daemons("a"), cluster.daemons("b", max_result="1MiB")
    ranks = join_all([a, b])
    ranks[0].pattern(4 << 20)
    assert "max-result" in ranks[1].pattern(1).failure("too_large").message
    first = ranks[0].answer()
    assert first.value == [4 << 20, 1] or "max-result" in first.message
    exchange_round(join_all([a, b]))


def test_a_users_jobs_are_capped_and_other_users_go_on(cluster):
    needs_other_users()
    (a,) = cluster.daemons("a", max_user_jobs=2)
    held = [a.barrier(f"job{j}", 0, 2, uid=1234) for j in range(2)]
    wait_until(lambda: len(a.status()["jobs"]) == 2, "two jobs")
    refused(a.barrier("third", 0, 1, uid=1234), 6, "limit", "max-user-jobs")
    a.barrier("third", 0, 1, uid=4321).expect(0)
    a.barrier("job0", 1, 2, uid=1234).expect(0)
    held[0].expect(0)
    wait_until(lambda: a.barrier("third", 0, 1, uid=1234).status == 0, "room for a job")


def test_a_users_connections_are_capped_and_other_users_go_on(cluster):
    needs_other_users()
    (a,) = cluster.daemons("a", max_user_connections=3)
    held = [a.barrier("job", r, 9, uid=1234) for r in range(3)]
    a.wait_for_job("job", local_ranks=[0, 1, 2])
    refused(a.barrier("job", 3, 9, uid=1234), 6, "limit", "max-user-connections")
    a.barrier("job", 0, 1, uid=4321).expect(0)
    held[0].kill()
    wait_until(lambda: a.barrier("other", 0, 1, uid=1234).status == 0, "room for a connection")


def test_a_users_memory_is_capped_and_other_users_go_on(cluster):
    needs_other_users()
    (a,) = cluster.daemons("a", max_user_memory="8MiB")
    holder = ScriptedRank(a, uid=1234).join(job="held", rank=0, size=2).pattern(6 << 20)
    a.wait_for_job("held", local_ranks=[0])
    greedy = ScriptedRank(a, uid=1234).join(job="more", rank=0, size=1)
    assert "max-user-memory" in greedy.pattern(3 << 20).failure("limit").message
    other = ScriptedRank(a, uid=4321).join(job="more", rank=0, size=1)
    assert other.pattern(3 << 20).value() == [3 << 20]
    holder.process.kill()
    wait_until(lambda: a.metric("quota_memory_bytes") < 1 << 20, "the memory to be released")
    assert greedy.pattern(3 << 20).value() == [3 << 20]


def test_a_large_result_counts_for_as_long_as_any_process_keeps_it(cluster):
    (a,) = cluster.daemons("a", max_user_memory="16MiB")
    client = a.connect_to_daemon()
    client.sendall(HELLO + join_mesh(b"job", 0, 1))
    mappings = []
    for _ in range(6):
        client.sendall(call_exchange(bytes(2 << 20), kind=0))
        files = []
        while not files:
            data, files, _, _ = socket.recv_fds(client, 4096, 1)
            assert data
        mappings.append(mmap.mmap(files[0], 0, mmap.MAP_PRIVATE))
        os.close(files[0])
    client.close()
    wait_until(lambda: a.metric("jobs") == 0, "the job to end")
    rank = ScriptedRank(a).join(job="more", rank=0, size=1)
    assert "Free the results" in rank.pattern(3 << 20).failure("limit").message
    mappings.clear()
    wait_until(lambda: a.metric("quota_memory_bytes") < 1 << 20, "the memory to be released")
    rank = ScriptedRank(a).join(job="most", rank=0, size=1)
    for _ in range(12):
        assert rank.pattern(3 << 20).value() == [3 << 20]


def test_unfinished_requests_count_against_a_users_memory(cluster):
    (a,) = cluster.daemons("a", max_user_memory="32MiB", wrapper=MEMORY_CAP)
    most_of_a_call = call_exchange(bytes(16 << 20), kind=0)[:-1]
    for rank in range(30):
        client = a.connect_to_daemon()
        send_what_fits(client, HELLO + join_mesh(b"job", rank, 30) + most_of_a_call)
    assert b"max-user-memory" in read_outcome(client)
    assert SANITIZED or a.daemon.memory() < 128 << 20


def test_history_ends_with_its_time_and_stays_within_its_memory(cluster):
    (small,) = cluster.daemons("small", history_memory="1MiB")
    for j in range(8):
        (rank,) = join_all([small], job=f"job{j}")
        rank.pattern(200_000).value()
        rank.leave()
    wait_until(lambda: small.metric("jobs") == 0, "the jobs to end")
    assert 0 < small.metric("history_memory_bytes") <= 1 << 20
    small.cli("peers", "job7").expect(0)
    small.cli("peers", "job0").expect(1)

    (brief,) = cluster.daemons("brief", history_time="300ms")
    brief.exchange("job", 0, 1, 1).expect(0)
    wait_until(lambda: brief.status()["jobs"] == [], "the job to be forgotten")


def test_a_hundred_clients_meet_a_limit_of_64_descriptors(cluster):
    a = cluster.host("a")
    a.start_daemon(wrapper=["prlimit", "--nofile=64"])
    (b,) = cluster.daemons("b")
    running = join_all([a, b], job="running")
    exchange_round(running)
    crowd = [a.connect_to_daemon() for _ in range(100)]
    refused(a.barrier("job", 0, 1), 6, "limit", "descriptor limit of 64")

    before = a.daemon.cpu_seconds()
    time.sleep(1)  # spinning shows only over time
    assert a.daemon.cpu_seconds() - before < 0.2
    assert values(rank.pattern(1 << 20) for rank in running) == [[1 << 20] * 2] * 2

    for client in crowd:
        client.close()
    wait_until(lambda: a.barrier("job", 0, 1).status == 0, "the daemon to recover")
    assert (
        results([a.exchange("job", 0, 2, 0), b.exchange("job", 1, 2, 1, root="a")]) == [[0, 1]] * 2
    )


def test_a_pairwise_job_may_list_very_many_ranks(cluster):
    a, b = cluster.daemons("a", "b")
    network = network_file([a] + [b] * 50_000)
    rank = a.cli("barrier", "--json", network=network, rank=0, timeout=f"{1 + SLACK}s")
    assert rank.failure(3, "timeout", "refuses")["missing"] == [1]
    a.cli("peers", "--json", network=network).failure(1, "not_found")
