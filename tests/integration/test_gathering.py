"""Small payloads travel with the word that their ranks have arrived, and the root answers."""


from harness import results
from harness.scripted_rank import exchange_round, join_all, running_job, values


def peers_of(host):
    return {link["peer"] for link in host.status()["links"]}


def call_with_the_root_paused(cluster):
    """A first call on a host that has a link to the root."""
    a, b = cluster.daemons("a", "b", peer_timeout="5m")
    exchange_round(join_all([a, b], job="before"))
    a.daemon.pause()
    rank = b.exchange("job", 1, 2, 1, root="a")
    b.wait_for_job("job", local_ranks=[1])
    return a, b, rank


def test_hosts_link_only_to_the_root_until_a_payload_is_large(cluster):
    hosts = cluster.daemons("a", "b", "c")
    ranks = running_job(hosts)
    exchange_round(ranks, "small")
    assert [peers_of(host) for host in hosts] == [{"b", "c"}, {"a"}, {"a"}]
    exchange_round(ranks, "large" * 1000)
    assert [peers_of(host) for host in hosts] == [{"b", "c"}, {"a", "c"}, {"a", "b"}]
    exchange_round(ranks, "small again")


def test_one_large_payload_among_small_ones_reaches_all(cluster):
    hosts = cluster.daemons("a", "b", "c")
    sent = ["x", "y" * 5000, "z"]
    for job in ("first", "second"):
        ranks = join_all(hosts, job=job)
        for _ in range(2):
            assert values([rank.exchange(value) for rank, value in zip(ranks, sent)]) == [sent] * 3


def test_a_host_that_crashes_while_its_claim_is_at_the_root_is_invisible(cluster):
    a, b, rank = call_with_the_root_paused(cluster)
    b.daemon.kill()
    b.daemon.restart()
    b.wait_for_job("job", local_ranks=[1])
    a.daemon.resume()
    b.wait_for_job("job", missing=[0])
    assert results([a.exchange("job", 0, 2, 0), rank]) == [[0, 1]] * 2


def test_a_root_that_has_a_claim_unread_may_restart(cluster):
    a, b, rank = call_with_the_root_paused(cluster)
    a.daemon.kill()
    a.daemon.restart()
    assert results([a.exchange("job", 0, 2, 0), rank]) == [[0, 1]] * 2
