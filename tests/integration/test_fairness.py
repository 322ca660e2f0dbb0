"""What one user asks of a daemon costs the others no more than a moment."""

import select

from harness import SANITIZED, wait_until
from harness.scripted_rank import exchange_round, join_all
from harness.wire import (
    FAILURE,
    HELLO,
    RESULT,
    call_exchange,
    frame,
    join_mesh,
    number,
    read_outcome,
    sized,
)


def hosts(count, name=b"a"):
    """A list of HostPort."""
    return number(count) + sized(sized(name) + b"\0") * count


def test_a_probe_of_too_many_hosts_is_refused(cluster):
    (a,) = cluster.daemons("a")
    client = a.connect_to_daemon()
    client.sendall(HELLO + frame(b"\x09" + hosts(1025) + b"\0"))
    refusal = read_outcome(client)
    assert refusal[0] == FAILURE and b"1024" in refusal


def test_a_list_longer_than_any_job_is_refused_before_it_is_built(cluster):
    (a,) = cluster.daemons("a")
    client = a.connect_to_daemon()
    client.sendall(HELLO + frame(b"\7\0" + hosts(2 << 20, b"")))
    refusal = read_outcome(client)
    assert refusal[0] == FAILURE and b"too long" in refusal


def test_costly_requests_that_end_together_let_a_cheap_one_pass(cluster):
    (a,) = cluster.daemons("a")
    costly = call_exchange(b"[" + b"1," * ((1 << 18) if SANITIZED else (4 << 20)) + b"]")
    clients = [a.connect_to_daemon() for _ in range(24)]
    for j, client in enumerate(clients):
        client.sendall(HELLO + join_mesh(b"%d" % j, 0, 1) + costly[:-1])
    cheap = a.connect_to_daemon()
    a.status()
    a.daemon.pause()
    for client in clients:
        client.sendall(costly[-1:])
    cheap.sendall(HELLO + join_mesh(b"cheap", 0, 1) + call_exchange(b"1"))
    a.daemon.resume()
    assert read_outcome(cheap)[0] == RESULT
    assert len(select.select(clients, [], [], 0)[0]) < len(clients)
    assert all(read_outcome(client)[0] == FAILURE for client in clients)


def test_huge_host_lists_do_not_break_a_link_that_others_share(cluster):
    a, b = cluster.daemons("a", "b", peer_timeout="5m")  # a is paused while b takes the lists
    others = join_all([a, b], job="others")
    exchange_round(others)
    links = b.metric("links_made_total")
    placement = sized(hosts(15_000, b"x" * 250) + b"\0")
    a.daemon.pause()
    for j in range(4 if SANITIZED else 40):
        member = sized(b"%d" % j) + b"\0\2" + sized(sized(b"a") + b"\0") + b"\0" + placement
        join = frame(b"\2" + sized(member) + b"\1")
        b.connect_to_daemon().sendall(HELLO + join + call_exchange(b"1"))
    a.daemon.resume()
    wait_until(lambda: a.metric("mesh_received_bytes_total") > 3 * len(placement), "the lists")
    exchange_round(others)
    assert b.metric("links_made_total") == links


def test_abandoned_lookups_do_not_keep_other_names_waiting(cluster):
    a, b = cluster.daemons("a", "b", wrapper=["prlimit", "--nofile=256"])
    a.silence_name_server("timeout:1 attempts:1")
    a.cli("doctor", "slow[1-1000].test", timeout="1ms").expect(1)
    exchange_round(join_all([a, b], root="b", timeout=20_000))


def test_an_unknown_request_does_not_end_a_call(cluster):
    (a,) = cluster.daemons("a")
    client = a.connect_to_daemon()
    client.sendall(HELLO + join_mesh(b"job", 0, 2) + call_exchange(b"0") + frame(b"\x1f"))
    assert a.exchange("job", 1, 2, 1).json() == [0, 1]
    assert read_outcome(client)[0] == RESULT
