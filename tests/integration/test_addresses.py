"""Names and addresses that mislead."""

import pytest

from harness import PORT, SLACK, results, wait_until
from harness.scripted_rank import exchange_round, join_all
from harness.wire import network_file


def own_docker_bridge(host):
    host.shell("ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0")


def test_a_host_whose_own_name_is_loopback_works_on_both_protocols(cluster):
    a, b, c = cluster.daemons("a", "b", "c")
    b.set_names("127.0.1.1 b", f"{a.address} a", f"{c.address} c")
    for root in "ab":
        exchange_round(join_all([a, b, c], root=root), root)
    exchange_round(join_all([a, b, c], network=network_file([a, b, c])))
    assert "127.0.1.1" in b.cli("doctor").wait().out


def test_an_address_that_both_hosts_own_is_passed_over(cluster):
    a, b, c = hosts = [cluster.host(name) for name in "abc"]
    for host in hosts:
        own_docker_bridge(host)
        host.set_names("172.17.0.1 b", f"{b.address} b")
        host.shell("echo 'multi on' > host.conf; mount --bind host.conf /etc/host.conf")
        host.start_daemon()
    exchange_round(join_all([a, b, c], root="b"))


def test_an_address_at_which_another_daemon_answers_is_passed_over(cluster):
    a, b, c, other = hosts = [cluster.host(name) for name in ["a", "b", "c", "other"]]
    b.shell("ip address add 10.66.0.1/32 dev lo")
    c.shell("ip address add 10.66.0.2/32 dev lo")
    other.shell("ip address add 10.66.0.1/32 dev lo; ip address add 10.66.0.2/32 dev lo")
    for host in (b, c):
        # Of the addresses that they announce, only the IPv6 one leads to the right host.
        host.shell(f"ip route add 10.66.0.0/24 via {other.address}")
    b.filter_input(f"ip saddr {c.address} tcp dport {PORT} reject with tcp reset")
    c.filter_input(f"ip saddr {b.address} tcp dport {PORT} reject with tcp reset")
    for host in hosts:
        host.start_daemon()
    exchange_round(join_all([a, b, c]))
    assert other.status()["jobs"] == []


def test_every_spelling_of_the_root_is_the_same_root(cluster):
    n1, n2 = cluster.daemons("n1", "n2")
    n1.shell("ip address add 10.77.0.101/24 dev eth0")
    for host in (n1, n2):
        host.set_names(f"{n1.address} n1", "10.77.0.101 n1-ib")
    spellings = ["n1-ib", "n1", "N1", f"{n1.address}:{PORT}", n1.address6]
    places = [(host, root) for host in (n1, n2) for root in spellings] + [(n1, "localhost")]
    ranks = [host.exchange("job", r, 11, r, root=root) for r, (host, root) in enumerate(places)]
    assert results(ranks) == [list(range(11))] * 11
    wait_until(lambda: sum(link["up"] for link in n2.status()["links"]) == 1, "one shared link")


def test_hosts_that_share_a_name_are_still_two_hosts(cluster):
    a, b, c = hosts = [cluster.host(name) for name in "abc"]
    for host in hosts:
        host.shell("hostname localhost")
        host.start_daemon()
    ranks = join_all(hosts, root=a.address)
    exchange_round(ranks)
    a.daemon.kill()
    ranks[1].barrier().failure("peer_failed", [0])


def test_only_the_roots_name_needs_to_resolve(cluster):
    hosts = cluster.daemons("a", "b", "c")
    for host in hosts:
        host.set_names(f"{hosts[0].address} a")
    exchange_round(join_all(hosts))


@pytest.mark.parametrize("protocol", ["mesh", "pairwise"])
def test_a_name_that_resolves_late_costs_only_time(cluster, protocol):
    a, b = cluster.daemons("a", "b")
    a.set_names(f"{a.address} a")
    job = {"root": "b"} if protocol == "mesh" else {"network": network_file([a, b])}
    ranks = [rank.exchange(r) for r, rank in enumerate(join_all([a, b], **job))]
    wait_until(lambda: "resolve" in str(a.status()["jobs"]), "the cause to show in status")
    a.set_names(f"{a.address} a", f"{b.address} b")
    assert [rank.value() for rank in ranks] == [[0, 1]] * 2


def test_a_resolver_that_never_answers_delays_no_other_job_and_no_stop(cluster):
    a, b = cluster.daemons("a", "b")
    resolver = a.silence_name_server("timeout:30 attempts:5")
    stuck = [a.barrier(f"stuck{i}", 0, 2, root=f"slow{i}.test", timeout="2s") for i in range(12)]
    resolver.recv(512)
    for i in range(12):
        a.wait_for_job(f"stuck{i}")
    exchange_round(join_all([a, b], root="b", timeout=20_000))
    for i, rank in enumerate(stuck):
        rank.failure(3, "timeout", f"slow{i}.test", "resolve")
    a.daemon.stop()


def test_a_name_that_moves_to_another_host_is_followed(cluster):
    a, old, new = cluster.daemons("a", "old", "new")
    a.set_names(f"{old.address} head")
    results([a.exchange("job", 0, 2, 0, root="head"), old.exchange("job", 1, 2, 1)])
    old.daemon.stop()
    a.set_names(f"{new.address} head")
    ranks = [a.exchange("job", 0, 2, 0, root="head"), new.exchange("job", 1, 2, 1)]
    assert results(ranks) == [[0, 1]] * 2


@pytest.mark.parametrize("protocol", ["mesh", "pairwise"])
def test_an_address_that_swallows_packets_does_not_hide_a_good_one(cluster, protocol):
    a, b = cluster.daemons("a", "b")
    a.set_names(f"{a.address} a", f"{b.address6} b", f"{b.address} b")
    b.filter_input("meta nfproto ipv6 meta l4proto tcp drop")
    job = {"root": "b"} if protocol == "mesh" else {"network": network_file([a, b])}
    exchange_round(join_all([a, b], timeout=20_000, **job))


@pytest.mark.parametrize("verdict", ["drop", "reject with tcp reset", "reject"])
def test_a_firewall_that_opens_costs_a_retry_not_the_job(cluster, verdict):
    a, b = cluster.daemons("a", "b")
    a.filter_input(f"tcp dport {PORT} {verdict}")
    ranks = [host.exchange("job", r, 2, r, root="a") for r, host in enumerate([a, b])]
    wait_until(b.dials, "a dial")
    a.filter_input()
    assert results(ranks) == [[0, 1]] * 2


def test_a_host_that_can_only_dial_out_takes_part(cluster):
    a, b, c = cluster.daemons("a", "b", "c")
    b.filter_input(f"tcp dport {PORT} drop")
    exchange_round(join_all([a, b, c]))
    exchange_round(join_all([c, b, a], root="a"))


@pytest.mark.parametrize("reply", [b"", b"SSH-2.0-OpenSSH_9.2\r\n", None])
def test_a_handshake_that_fails_costs_a_retry_not_the_job(cluster, reply):
    a = cluster.host("a")
    (b,) = cluster.daemons("b", peer_timeout="2s")
    impostor = a.listen(PORT)
    early = b.exchange("job", 1, 2, 1, root="a")
    connection = cluster.keep(impostor.accept()[0])
    if reply is not None:
        connection.sendall(reply)
        connection.close()
    impostor.close()
    a.start_daemon()
    assert results([a.exchange("job", 0, 2, 0), early]) == [[0, 1]] * 2


def test_retries_back_off_and_end_with_the_job(cluster):
    cluster.host("a")
    (b,) = cluster.daemons("b")
    late = b.barrier("job", 0, 2, root="a", timeout="2s").expect(3)
    assert late.elapsed < 2.5 + SLACK
    assert 3 <= b.dials() <= 40
