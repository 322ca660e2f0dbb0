"""With a host list, hosts past the first 33 reach the root through one of those."""

from harness import wait_until
from harness.scripted_rank import exchange_round, join_all

COUNT = 37  # so n1 is the parent of n33 to n36


def start(cluster, **settings):
    hosts = cluster.daemons(*(f"n{i}" for i in range(COUNT)), **settings)
    return hosts, ",".join(host.name for host in hosts)


def tunnelled_at(root):
    return {link["peer"] for link in root.status()["links"] if link["tunnelled"]}


def leave(ranks):
    for rank in ranks:
        rank.process.close_input()


def test_a_tree_carries_every_kind_of_round_and_outlives_its_root_and_a_parent(cluster):
    hosts, names = start(cluster, peer_timeout="1m")
    # The parent has no rank, so that the job can do without it.
    listed = {"hosts": names, "timeout": 120_000}
    ranks = join_all(hosts[:1] + hosts[2:], **listed)
    exchange_round(ranks)
    children = tunnelled_at(hosts[0])
    assert children and children <= {"n33", "n34", "n35", "n36"}
    assert hosts[0].metric("links") == COUNT - 1 - len(children)
    exchange_round(ranks, "in one piece for all children" * 4)
    exchange_round(ranks, "between partners" * 500)

    hosts[0].daemon.restart()
    exchange_round(ranks, "with a new root")
    assert tunnelled_at(hosts[0]) & children

    hosts[1].daemon.kill()
    exchange_round(ranks, "after the parent")
    assert not tunnelled_at(hosts[0])


def test_a_timeout_names_the_ranks_of_a_frozen_parent_and_not_its_children(cluster):
    hosts, names = start(cluster, peer_timeout="1m")
    first = join_all(hosts, job="first", hosts=names, timeout=120_000)
    exchange_round(first)
    leave(first)
    wait_until(lambda: tunnelled_at(hosts[0]), "a tunnel")
    ranks = join_all(hosts, hosts=names, timeout=8000)
    hosts[1].daemon.pause()
    for rank in [rank.exchange(0) for rank in ranks[:1] + ranks[2:]]:
        assert "n1" in rank.failure("timeout", [1]).message
    hosts[1].daemon.resume()
