"""The library and the examples, with real queue pairs."""

import contextlib
import re
import shlex

import pytest

from guests import CHECK, changed, dropping, faulty, job, on_all, reports, until
from harness import SOURCE

REMOTE_READ, REMOTE_ATOMIC = 4, 8


def held(report, when):
    return [report[f"{when}_{kind}"] for kind in ("qp", "cq", "mr", "pd")]


# The examples


def test_the_demo_runs_both_rings_and_check_on_four_ranks(a):
    out = a.run(shlex.quote(str(SOURCE / "client/examples/demo"))).out
    for rank in range(4):
        assert out.count(f'rank {rank} got "hello from rank {(rank - 1) % 4}" by RDMA write') == 2
        assert re.search(rf"^{rank} +node1 +rxe0:1 +RoCE v2 +- +10.77.0.1 +1 +4096$", out, re.M)
        times = [r" +-" if peer == rank else r" +\d+\.\d" for peer in range(4)]
        assert re.search(f"^{rank}{''.join(times)}$", out, re.M)
    assert "6 of 6 pairs passed" in out


def test_the_c_and_cpp_rings_work_together_between_hosts(a, b):
    first, second = job((a, "example-ring"), (b, "example-ring-c"))
    assert first.out == 'rank 0 got "hello from rank 1" by RDMA write\n'
    assert second.out == 'rank 1 got "hello from rank 0" by RDMA write\n'


def test_the_c_example_connects_queue_pairs_of_its_own_in_one_call(a, b):
    outcomes = job((a, "example-pair"), (b, "example-pair"), (a, "example-pair"))
    assert [(outcome.status, outcome.out) for outcome in outcomes] == [
        (0, f'rank {rank} got "hello from rank {peer}" by RDMA read\n')
        for rank, peer in enumerate([1, 0, 2])
    ]


def test_the_ring_that_loses_two_of_five_ranks_shrinks_and_finishes(a, b):
    ranks = job(*[(guest, "example-shrink 1 3") for guest in (a, a, b, b, b)])
    assert [rank.status for rank in ranks] == [0, 137, 0, 137, 0], ranks
    assert [rank.out for rank in ranks[::2]] == [
        "rank 0, now 0 of 3, finished with 402\n",
        "rank 2, now 1 of 3, finished with 400\n",
        "rank 4, now 2 of 3, finished with 401\n",
    ]


def test_the_ring_shrinks_grows_back_and_connects_again(a, b):
    command = "example-shrink --grow-back 1 || example-shrink --newcomer"
    ranks = job(*[(guest, command) for guest in (a, b, b)])
    assert [(rank.status, rank.out) for rank in ranks] == [
        (0, "rank 0, now 0 of 3, finished with 402\n"),
        (0, "a newcomer, now 2 of 3, finished with 401\n"),
        (0, "rank 2, now 1 of 3, finished with 400\n"),
    ], ranks


# connect_all


def test_connect_all_connects_everyone_and_agrees_on_mtu_and_read_depth(a, b):
    ranks = reports(
        (a, "verbs-rank mesh"), (a, "verbs-rank pd"), (b, "verbs-rank mesh read_depth=4")
    )
    assert [rank["peers"] for rank in ranks] == [[1, 2], [0, 2], [0, 1]]
    assert [rank["writers"] for rank in ranks] == [[1, 2], [0, 2], [0, 1]]
    assert [(rank["mtu"], rank["read_depth"]) for rank in ranks] == [(1024, 4)] * 3
    assert ranks[1]["queues_as_given"]


def test_zero_based_and_iova_memory_is_shown_where_peers_reach_it(a):
    ranks = reports((a, "verbs-rank mesh iova=0"), (a, f"verbs-rank pd iova={1 << 20}"))
    assert [rank["writers"] for rank in ranks] == [[1], [0]]


def test_a_pair_is_connected_if_either_rank_names_the_other(a):
    choices = ["peers=1", "peers=", "peers=2", ""]
    ranks = reports(*[(a, f"verbs-rank mesh {choice}") for choice in choices])
    assert [rank["writers"] for rank in ranks] == [[1, 3], [0, 3], [2, 3], [0, 1, 2]]


def test_ports_may_differ_between_groups_that_are_not_connected(a, b):
    v4, v6 = "verbs-rank mesh", "verbs-rank mesh gid_subnet=fd77::/64"
    ranks = reports(
        (a, f"{v4} peers=1"), (b, f"{v4} peers="), (a, f"{v6} peers=3"), (b, f"{v6} peers=")
    )
    assert [(rank["writers"], rank["gid_index"]) for rank in ranks] == [
        ([1], 1),
        ([0], 1),
        ([3], 2),
        ([2], 2),
    ]


def test_the_others_follow_a_rank_that_has_only_ipv6(a, b):
    ranks = reports((a, "RDMA_RENDEZVOUS_GID_INDEX=2 verbs-rank mesh"), (b, "verbs-rank mesh"))
    assert [(rank["port"]["gid"], rank["writers"]) for rank in ranks] == [
        ("fd77::1", [1]),
        ("fd77::2", [0]),
    ]


def test_the_odd_one_out_is_named_to_all_even_those_not_connected_to_it(a):
    odd = "RDMA_RENDEZVOUS_GID_INDEX=2 verbs-rank mesh peers=1"
    v4 = "verbs-rank mesh gid_subnet=10.77.0.0/24"
    for rank in reports((a, odd), (a, f"{v4} peers=2"), (a, f"{v4} peers=")):
        assert (rank["error"], rank["ranks"]) == ("mismatch", [0])
        assert "address family differs: node1 rxe0:1 fd77::1 uses IPv6" in rank["message"]


def test_nobody_returns_before_a_slow_rank_is_ready(a):
    quick, slow = job((a, "verbs-rank mesh"), (a, faulty("slow-rtr", "verbs-rank mesh")))
    assert quick.json()["returned_at"] > float(slow.err.split()[1])
    assert slow.json()["writers"] == [0]


def test_a_mesh_frees_what_it_holds(a):
    rank = reports((a, "verbs-rank mesh resources"), (a, "verbs-rank mesh"))[0]
    assert held(rank, "during") == [1, 1, 1, 1]
    assert held(rank, "after") == [0, 0, 0, 0]


MESH = "verbs-rank mesh resources then_exchange"
WITHOUT_MEMLOCK = "ulimit -l 64; setpriv --bounding-set -ipc_lock"


@pytest.mark.parametrize(
    "command, code, cause",
    [
        (faulty("fail-rtr", MESH), "verbs", "rank 2: cannot move .* into RTR: Input/output error"),
        (faulty("fail-qp", MESH), "verbs", "cannot create a queue pair .* No space left"),
        (
            f"{WITHOUT_MEMLOCK} {MESH} slots=100000",
            "verbs",
            "limit is 64 KiB; .*`ulimit -l unlimited`",
        ),
        (f"{MESH} send_depth=1000000", "verbs", "2000002 entries, but rxe0 allows"),
    ],
    ids=["rtr", "qp", "memlock", "cq"],
)
def test_when_one_rank_fails_all_learn_why_and_nothing_leaks(a, b, command, code, cause):
    ranks = reports((a, MESH), (b, command), (a, "verbs-rank pd then_exchange"))
    assert [rank["error"] for rank in ranks] == ["peer_failed", code, "peer_failed"]
    for rank in ranks:
        assert rank["ranks"] == [1]
        assert re.search(rf"rank 1 \(node2\): .*{cause}", rank["message"])
        assert rank["exchanged"] == [0, 1, 2]
    assert held(ranks[0], "after") == held(ranks[1], "after") == [0, 0, 0, 0]


def test_a_rank_that_dies_while_connecting_is_named(a, b):
    dying = faulty("die-rtr", "verbs-rank mesh")
    survivor = job((a, "verbs-rank mesh resources"), (b, dying))[0].json()
    assert (survivor["error"], survivor["ranks"]) == ("peer_failed", [1])
    assert held(survivor, "after") == [0, 0, 0, 0]


def test_connect_all_works_on_the_pairwise_protocol(a, b):
    network = [("node1", "rxe0"), ("node2", "rxe0"), ("node1", "rxe0")]
    commands = [
        (a, "verbs-rank mesh peers=1"),
        (b, "verbs-rank mesh peers=2"),
        (a, "verbs-rank pd peers="),
    ]
    assert [rank["writers"] for rank in reports(*commands, network=network)] == [[1], [0, 2], [1]]


def test_a_peer_that_is_named_twice_gets_two_queue_pairs(a):
    ranks = reports((a, "verbs-rank every peers=1,1"), (a, "verbs-rank every peers=0"))
    assert [rank["in_buffer"] for rank in ranks] == [[101, 102], [1, 2]]


def test_extended_queue_pairs_and_a_completion_channel_work(a, b):
    command = "verbs-rank every extended channel prove queue_pairs=2"
    ranks = reports((a, command), (b, command))
    assert [rank["in_buffer"] for rank in ranks] == [[101, 102], [1, 2]]


def test_when_one_rank_cannot_share_its_memory_all_learn_why(a):
    command = "verbs-rank every then_exchange"
    ranks = reports((a, command), (a, f"{command} stray_region"))
    assert [rank["error"] for rank in ranks] == ["peer_failed", "invalid_argument"]
    assert "rank 1 (node1): region 16 is not registered" in ranks[0]["message"]
    assert ranks[0]["exchanged"] == [0, 1]


def test_ranks_that_disagree_on_the_shape_are_named(a):
    command = "verbs-rank mesh then_exchange"
    for rank in reports((a, f"{command} queue_pairs=2"), (a, command), (a, command)):
        assert (rank["error"], rank["ranks"], rank["exchanged"]) == ("mismatch", [0], [0, 1, 2])


def test_proving_names_the_ports_that_cannot_reach_each_other(a, b):
    command = "verbs-rank mesh prove ack_timeout=14 resources"
    with dropping(b, "udp dport 4791 meta length > 600"):
        ranks = reports((a, command), (b, command))
    for rank in ranks:
        assert rank["error"] in ("verbs", "peer_failed")
        assert "to rank 1 (node2 rxe0:1 10.77.0.2) failed: transport retry" in rank["message"]
        assert held(rank, "after") == [0, 0, 0, 0]


def test_proving_ends_even_if_the_device_would_retry_for_ever(a, b):
    command = "verbs-rank mesh prove no_probe ack_timeout=0 answer_timeout=500"
    with dropping(b, "udp dport 4791"):
        ranks = reports((a, command), (b, command))
    assert "no answer within 500ms" in ranks[0]["message"]


def test_proving_works_with_a_small_queue_of_the_callers_and_leaves_nothing(a):
    shape = "prove queue_pairs=4"
    ranks = reports(
        (a, f"verbs-rank pd {shape} cq_size=1"), (a, f"verbs-rank mesh {shape} resources")
    )
    assert [rank["writers"] for rank in ranks] == [[1], [0]]
    assert held(ranks[1], "during") == [4, 1, 1, 1]


def test_proving_reads_from_a_peer_that_allows_no_write_and_needs_one_of_the_two(a):
    command = "verbs-rank mesh prove idle"
    assert reports((a, f"{command} access=5"), (a, command))[1]["peers"] == [0]
    assert "needs IBV_ACCESS_REMOTE_WRITE or" in reports((a, f"{command} access=1"))[0]["message"]


def losing_arp_requests(guest):
    """Of those that arrive, the first two, so that the kernel's look-up surely gives up."""
    requests = "arp operation request arp daddr ip 10.79.0.0/24"
    return dropping(guest, f"{requests} numgen inc mod 1000 < 2 counter", family="arp")


def test_lost_arp_requests_are_retried(nodes):
    # The daemons' link would repair the entries, so the ranks get addresses of their own.
    command = "verbs-rank mesh gid_subnet=10.79.0.0/24 answer_timeout=25000"
    on_all(nodes, "ip neighbour flush to 10.79.0.0/24")
    on_all(nodes, "ip address add 10.79.0.${HOSTNAME#node}/24 dev eth0")
    try:
        with losing_arp_requests(nodes[0]), losing_arp_requests(nodes[1]):
            ranks = reports(*[(guest, command) for guest in nodes])
            rules = [guest.run("nft list ruleset").out for guest in nodes]
    finally:
        on_all(nodes, "ip address del 10.79.0.${HOSTNAME#node}/24 dev eth0")
    assert [rank["writers"] for rank in ranks] == [[1], [0]]
    assert all(re.search("counter packets [12] ", text) for text in rules)


def test_a_sites_defaults_reach_the_queue_pair(a):
    site = "RDMA_RENDEZVOUS_TRAFFIC_CLASS=106 RDMA_RENDEZVOUS_PKEY=0xffff"
    ranks = reports((a, f"{site} verbs-rank mesh"), (a, f"{site} verbs-rank mesh traffic_class=0"))
    assert [rank["traffic_class"] for rank in ranks] == [106, 0]
    [refused] = reports((a, "RDMA_RENDEZVOUS_PKEY=0x8001 verbs-rank mesh"))
    assert "no partition key 0x8001 (0 is 0xffff)" in refused["message"]


# Queue pairs that the application made


def test_datagrams_reach_each_of_a_vector_of_endpoints(a, b):
    network = [("node1", "rxe0"), ("node2", "rxe0")]  # the pairwise protocol takes only JSON
    ranks = reports((a, "verbs-rank datagram"), (b, "verbs-rank datagram"), network=network)
    assert [rank["received"] for rank in ranks] == [[101, 102], [1, 2]]
    assert "needs activate and create_ah" in ranks[0]["message"]


def test_the_options_reach_the_queue_pair(a, b):
    defaults = dict(ack_timeout=20, retry_count=6, rnr_retry=7, rnr_timer=12, traffic_class=0)
    tuned = dict(ack_timeout=18, retry_count=5, rnr_retry=3, rnr_timer=9, traffic_class=96)
    words = " ".join(f"{name}={value}" for name, value in tuned.items())
    ranks = reports((a, "verbs-rank own"), (b, f"verbs-rank own mtu=512 {words}"))
    for rank, expected in zip(ranks, [defaults, tuned]):
        assert {name: rank[name] for name in expected} == expected
        assert (rank["mtu"], rank["send_psn"]) == (512, rank["endpoint"]["psn"])
    assert [rank["writers"] for rank in ranks] == [[1], [0]]


def test_a_peer_that_gives_no_psn_is_sent_to_from_0(a):
    ours, theirs = reports((a, "verbs-rank own"), (a, "verbs-rank own no_psn"))
    assert "psn" not in theirs["endpoint"]
    assert (ours["send_psn"], ours["writers"], theirs["writers"]) == (0, [1], [0])


def test_a_queue_pair_may_already_be_in_init_but_no_further(a):
    ranks = reports((a, "verbs-rank own from_init=2"), (a, "verbs-rank own twice"))
    assert [rank["writers"] for rank in ranks] == [[1], [0]]
    assert "is past INIT" in ranks[1]["message"]


@pytest.mark.parametrize("access", [REMOTE_READ, REMOTE_READ | REMOTE_ATOMIC])
def test_a_queue_pair_keeps_the_access_that_its_caller_gave_it_in_init(a, access):
    guarded, writer = reports(
        (a, f"verbs-rank own from_init={access} idle writers=0"), (a, "verbs-rank own writers=0")
    )
    assert (guarded["access"], guarded["writers"]) == (access, [])
    assert writer["write_failed"].startswith("remote ")


def test_an_unreliable_connection_works(a):
    ranks = reports(*[(a, "verbs-rank own type=uc")] * 2)
    assert [rank["writers"] for rank in ranks] == [[1], [0]]


# Devices


@contextlib.contextmanager
def second_device(guest):
    """rxe1, whose only GID beside the link-local one is number 2."""
    add = """ip link add spare type dummy; ip link set spare up
        ip address add 10.80.0.1/24 dev spare; ip address add 10.81.0.1/24 dev spare
        rdma link add rxe1 type rxe netdev spare; ip address del 10.80.0.1/24 dev spare
        for _ in {1..100}; do
          grep -q 0a50:0001 /sys/class/infiniband/rxe1/ports/1/gids/1 || exit 0; sleep 0.1
        done; exit 1"""
    with changed(guest, add, "rdma link delete rxe1; ip link delete spare"):
        yield


def test_the_network_files_ibdev_is_honoured_and_a_hole_in_the_gid_table_skipped(a):
    with second_device(a):
        chosen = reports(*[(a, "verbs-rank own")] * 2, network=[("node1", "rxe1")] * 2)[0]
        absent = reports(
            *[(a, "verbs-rank mesh")] * 2, network=[("node1", "rxe1"), ("node1", "mlx5_0")]
        )[0]
    assert [chosen["endpoint"][key] for key in ("device", "gid", "gid_index")] == [
        "rxe1",
        "10.81.0.1",
        2,
    ]
    assert chosen["writers"] == [1]
    assert (
        'rank 1 (node1): the network file\'s ibdev asks for the RDMA device "mlx5_0"'
        in absent["message"]
    )


def test_a_port_that_is_down_is_listed_with_its_problem_and_not_chosen(a):
    with second_device(a):
        a.run("ip link set spare down")
        up, down = a.run("verbs-rank ports").json()["ports"]
        alone = job((a, f"{CHECK} --json"))[0].json()
    assert up == ["rxe0", 1, "ACTIVE", "RoCE v2", "10.77.0.1", 4096, ""]
    assert down[:3] == ["rxe1", 1, "DOWN"] and "its network interface is up" in down[-1]
    assert (alone["ports"][0]["device"], alone["passed"]) == ("rxe0", 1)


@contextlib.contextmanager
def containers(guest):
    """The namespaces "neighbour" and "ours", each with a macvlan address on eth0."""
    add = "".join(
        f"""ip netns add {name}; ip link add {name} link eth0 type macvlan mode bridge
        ip link set {name} netns {name}; ip -n {name} link set {name} up
        ip -n {name} address add 10.77.0.{host}/24 dev {name}
        {until(f"grep -qs 0a4d:00{host:x} /sys/class/infiniband/rxe0/ports/1/gids/*")}
        """
        for name, host in [("neighbour", 50), ("ours", 51)]
    )
    remove = "for name in neighbour ours; do ip -n $name link del $name; ip netns del $name; done"
    with changed(guest, add, remove):
        yield


def test_a_container_gets_only_a_gid_of_its_own_and_the_host_none_of_theirs(a):
    inside = "nsenter --net=/run/netns/ours verbs-rank mesh peers="
    with containers(a):
        plain, by_subnet, by_index = [
            reports((a, command))[0]
            for command in [
                inside,
                f"{inside} gid_subnet=10.77.0.0/24",
                f"RDMA_RENDEZVOUS_GID_INDEX=1 {inside}",
            ]
        ]
        [host] = reports((a, "verbs-rank mesh gid_subnet=10.77.0.48/28"))
    assert plain["port"]["gid"] == by_subnet["port"]["gid"] == "10.77.0.51"
    assert "1 is RoCE v2 10.77.0.1 of another network namespace" in by_index["message"]
    assert "no GID of its own in 10.77.0.48/28" in host["message"]


def doctors_ports(guest, prefix, status):
    report = guest.run(f"{prefix} rdma-rendezvous doctor --json", status).json(status)
    return [finding for finding in report["checks"] if finding["check"] == "rdma"]


def test_doctor_says_why_a_container_with_only_loopback_has_no_rdma(a):
    [port] = doctors_ports(a, "unshare --net", 1)
    assert port["status"] == "failed"
    assert "none of its GIDs is an address of this network namespace" in port["remedy"]


def test_doctor_shows_the_gid_index_and_the_rate_and_a_listed_device_that_is_not_there(a):
    port, listed = doctors_ports(a, "RDMA_RENDEZVOUS_DEVICE=rxe0,mlx5_1", 0)
    assert re.search(r"RoCE v2, [\d.]+ Gb/s, MTU 4096, GID 1 is 10.77.0.1$", port["message"])
    assert listed["status"] == "warning" and '"mlx5_1"' in listed["message"]


def test_a_device_that_libibverbs_cannot_reach_is_told_from_none(a, b):
    hidden = f"unshare -m sh -c 'mount -t tmpfs tmpfs /dev/infiniband; {CHECK}'"
    with changed(b, "rdma link delete rxe0", "rdma link add rxe0 type rxe netdev eth0"):
        outcome = job((a, hidden), (b, CHECK))[0]
    assert outcome.status == 1
    assert (
        "rank 0 (node1): no RDMA device: the kernel has rxe0, but libibverbs cannot" in outcome.err
    )
    assert "rank 1 (node2): no RDMA device. Soft-RoCE" in outcome.err
