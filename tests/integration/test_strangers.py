"""Connections that are not ranks or daemons, or are bad ones, harm only themselves."""

import random
import socket

import pytest

from harness import PORT, SANITIZED, results, wait_until
from harness.scripted_rank import exchange_round, join_all, values
from harness.wire import (
    FAILURE,
    GET_STATUS,
    HELLO,
    RESULT,
    STATUS_REPLY,
    call_exchange,
    frame,
    join_mesh,
    mesh_hello,
    read_frame,
    read_outcome,
    read_until_closed,
    send_what_fits,
    stays_quiet,
)

JUNK = [
    b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n",
    b"\xff\xff\xff\xff" + b"x" * 8,
    b"\x00\xff\xff\xff" + b"x" * 8,
    frame(b"\1\5hello\1\1"),
    random.Random(1).randbytes(5000),
]
MEMORY_MARGIN = (128 if SANITIZED else 16) << 20
both_securities = pytest.mark.parametrize("security", ["keyed", "insecure"])


@both_securities
def test_health_checks_are_counted_and_a_waiting_job_succeeds(cluster, security):
    a, b = cluster.daemons("a", "b", security=security)
    waiter = a.exchange("job", 0, 2, 0)
    for data in [b"", b"\0\0\0"] * 100:
        with b.connect(a.address) as check:
            check.sendall(data)
    wait_until(lambda: a.metric("refusals_total") == 200, "every check to be counted")
    assert results([waiter, b.exchange("job", 1, 2, 1, root="a")]) == [[0, 1]] * 2
    assert len(a.daemon.log.splitlines()) < 30


@both_securities
def test_junk_on_the_port_is_dropped_with_nothing_allocated(cluster, security):
    a, b = cluster.daemons("a", "b", security=security, peer_timeout="5m")
    ranks = join_all([a, b])
    exchange_round(ranks)
    before = a.daemon.memory("VmPeak")
    for data in JUNK * 20:
        stranger = b.connect(a.address)
        stranger.settimeout(4)
        stranger.sendall(data)
        read_until_closed(stranger)
    assert a.daemon.memory("VmPeak") - before < MEMORY_MARGIN
    exchange_round(ranks)


@both_securities
@pytest.mark.parametrize("count", [200, 2000])
def test_silent_connections_keep_no_real_peer_out(cluster, security, count):
    limit = ["prlimit", "--nofile=1024"]
    a, b = cluster.daemons("a", "b", security=security, wrapper=limit, peer_timeout="5m")
    for _ in range(count):
        b.connect(a.address)
    exchange_round(join_all([a, b]))


def test_a_silent_connection_is_closed_in_the_end(cluster):
    (a,) = cluster.daemons("a", peer_timeout="500ms")
    assert read_until_closed(a.connect(a.address)) == b""


def test_a_stranger_without_the_key_learns_nothing(cluster):
    (a,) = cluster.daemons("secretname")
    stranger = a.connect(a.address)
    stranger.sendall(mesh_hello(2, 2))
    assert b"secretname" not in read_until_closed(stranger)
    assert a.status()["links"] == []


def test_a_peer_that_also_speaks_a_newer_protocol_is_met_at_ours(cluster):
    (a,) = cluster.daemons("a", security="insecure")
    peer = a.connect(a.address)
    hello = mesh_hello(1, 9)
    peer.sendall(frame(hello[4:] + b"\0a later member") + frame(b"\x7fa later message"))
    assert read_frame(peer).startswith(b"\1\x0frdma-rendezvous\2\2")
    peer.sendall(frame(b"\2\1\0"))
    assert read_frame(peer)[0] == 2
    wait_until(lambda: [link["up"] for link in a.status()["links"]] == [True], "the link")


def test_a_peer_that_speaks_only_a_newer_protocol_is_reported_with_both_versions(cluster):
    (a,) = cluster.daemons("a", security="insecure")
    listener = cluster.host("future").listen(PORT)
    listener.settimeout(0.05)
    rank = a.barrier("job", 0, 2, root="future", timeout="1500ms")

    def greet_until_it_gives_up():
        try:
            cluster.keep(listener.accept()[0]).sendall(mesh_hello(8, 9))
        except (TimeoutError, ConnectionError):
            pass
        return not rank.running

    wait_until(greet_until_it_gives_up, "the timeout")
    rank.failure(3, "timeout", "future", "version", "8", "2")


def test_a_client_of_another_version_is_met_or_told_both(cluster):
    (a,) = cluster.daemons("a")
    flexible, future = a.connect_to_daemon(), a.connect_to_daemon()
    flexible.sendall(frame(b"\1\1\x09later") + GET_STATUS)
    assert read_outcome(flexible)[0] == STATUS_REPLY
    flexible.sendall(frame(b"\x1fa later request"))
    assert read_outcome(flexible)[0] == FAILURE
    future.sendall(frame(b"\1\x08\x09"))
    refusal = read_outcome(future)
    assert refusal[0] == FAILURE and all(word in refusal for word in [b"version", b"8", b"1"])


def test_junk_and_requests_out_of_order_on_the_socket_harm_nobody(cluster):
    (a,) = cluster.daemons("a")
    ranks = join_all([a, a])
    exchange_round(ranks)
    join, call = join_mesh(b"junk", 0, 2), call_exchange(b"1")
    disorder = [
        call,
        HELLO + call,
        HELLO + frame(b""),
        HELLO + join + join + call,
        HELLO + join + call + call,
        HELLO + join_mesh(b"junk", 2, 2) + call,
        HELLO + join_mesh(b"junk", 0, 0) + call,
        HELLO + join_mesh(b"junk", 0, 2**32 - 1) + call,
        HELLO + join_mesh(b"", 0, 1) + call,
        HELLO + join + call_exchange(b"{"),
        HELLO + join + call_exchange(b"1", kind=9),
        HELLO + join + frame(b"\4\x09\1\0\0\0"),
        HELLO + join + frame(b"\4\0\1\0\0\0"),
    ]
    for data in JUNK + disorder:
        with a.connect_to_daemon() as client:
            client.settimeout(4)
            client.sendall(data)
            assert (
                client.recv(1, socket.MSG_PEEK) == b"" or read_outcome(client)[0] == FAILURE
            ), data
    exchange_round(ranks)


def test_damaged_requests_leave_the_daemon_sound(cluster):
    (a,) = cluster.daemons("a", security="closed")
    choice = random.Random(6)
    before = a.daemon.descriptors()
    for _ in range(1000):
        data = bytearray(HELLO + join_mesh(b"job", 0, 1) + call_exchange(b"[1]") * 2 + GET_STATUS)
        data[choice.randrange(len(data))] = choice.randrange(256)
        with a.connect_to_daemon() as client:
            client.sendall(data)
            stays_quiet(client, 0.001)
    wait_until(lambda: a.daemon.descriptors() <= before, "the descriptors to be released")
    wait_until(lambda: a.metric("quota_memory_bytes") == a.metric("jobs") == 0, "jobs to end")
    exchange_round(join_all([a, a]))


def test_memory_follows_the_bytes_received_not_the_length_announced(cluster):
    (a,) = cluster.daemons("a")
    before = a.daemon.memory("VmPeak")
    start_of_a_call = call_exchange(bytes(16 << 20), kind=0)[:100]
    for rank in range(200):
        a.connect_to_daemon().sendall(HELLO + join_mesh(b"slow", rank, 200) + start_of_a_call)
    exchange_round(join_all([a, a]))
    assert a.daemon.memory("VmPeak") - before < MEMORY_MARGIN


def test_a_client_that_sends_a_byte_at_a_time_delays_only_itself(cluster):
    (a,) = cluster.daemons("a")
    others = join_all([a, a])
    slow = a.connect_to_daemon()
    for byte in HELLO + join_mesh(b"slow", 0, 1) + call_exchange(b'"at last"'):
        slow.sendall(bytes([byte]))
        exchange_round(others)
    result = read_outcome(slow)
    assert result[0] == RESULT and b'"at last"' in result


@pytest.mark.parametrize(
    "asks", [GET_STATUS, call_exchange(bytes(20_000), kind=0)], ids=["status", "exchange"]
)
def test_a_client_that_never_reads_cannot_grow_the_daemon(cluster, asks):
    (a,) = cluster.daemons("a", history_memory=0)
    before = a.daemon.memory()
    deaf = a.connect_to_daemon()
    flood = HELLO + join_mesh(b"deaf", 0, 1) + asks * ((64 << 20) // len(asks))
    assert send_what_fits(deaf, flood) < len(flood)
    exchange_round(join_all([a, a]))
    assert a.daemon.memory() - before < MEMORY_MARGIN * (4 if SANITIZED else 1)


def test_a_member_that_never_reads_its_result_holds_up_nobody(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = join_all([a, b], size=3)
    deaf = a.connect_to_daemon()
    deaf.shutdown(socket.SHUT_RD)
    reading_late = a.connect_to_daemon()
    deaf.sendall(HELLO + GET_STATUS)
    reading_late.sendall(HELLO + join_mesh(b"job", 2, 3) + call_exchange(b"", kind=0))
    assert values(rank.pattern(4 << 20) for rank in ranks) == [[4 << 20, 4 << 20, 0]] * 2
    assert read_outcome(reading_late)[0] == RESULT


def test_descriptors_that_a_client_passes_are_not_kept(cluster):
    (a,) = cluster.daemons("a")
    before = a.daemon.descriptors()
    client = a.connect_to_daemon()
    client.sendall(HELLO)
    with open("/dev/null") as passed:
        for _ in range(10):
            try:
                socket.send_fds(client, [GET_STATUS], [passed.fileno()] * 20)
            except ConnectionError:
                break
    wait_until(lambda: a.metric("clients") and a.daemon.descriptors() <= before + 3, "their close")
