"""Guests with rxe0 and rxe1: on one network, or on rails that do not reach each other."""

import pytest

from guests import changed, one_network, port_down, reports, separate_rails, sysctls

MESH = "verbs-rank mesh"


def devices(ranks):
    assert all(rank["writers"] == rank["peers"] for rank in ranks), ranks
    return [rank["port"]["device"] for rank in ranks]


def assert_every_queue_pair_moved_data(ranks, count):
    for me, rank in enumerate(ranks):
        words = [100 * r + i + 1 for r in range(len(ranks)) if r != me for i in range(count)]
        assert rank["in_buffer"] == rank["in_shared"] == words


class TestOneNetwork:
    @pytest.fixture(scope="class", autouse=True)
    def network(self, nodes):
        with one_network(nodes):
            yield

    def test_a_hosts_ranks_spread_over_both_devices(self, a, b):
        ranks = reports(*[(guest, MESH) for guest in (a, b, a, b)])
        assert devices(ranks) == ["rxe0", "rxe0", "rxe1", "rxe1"]

    def test_ranks_that_open_the_device_themselves_spread_too(self, a):
        assert devices(reports(*[(a, "verbs-rank pd")] * 2)) == ["rxe0", "rxe1"]

    def test_they_share_a_device_if_the_host_ignores_its_own_arp_requests(self, a):
        with changed(a, sysctls(accept_local=0), sysctls(accept_local=1)):
            assert devices(reports((a, MESH), (a, MESH))) == ["rxe0", "rxe0"]

    def test_a_rank_prefers_the_device_near_its_cpus(self, a):
        # Soft-RoCE has no place on a bus, so rxe0 gets one that is far from the only CPU.
        far = f"""real=$(readlink -f /sys/class/infiniband); mkdir -p /tmp/far/rxe0/device
            ln -sfn $(readlink -f $real/rxe1) /tmp/far/rxe1
            ln -sf $(readlink -f $real/rxe0)/* /tmp/far/rxe0/
            echo 8-15 >/tmp/far/rxe0/device/local_cpulist
            unshare -m sh -c 'mount --bind /tmp/far /sys/class/infiniband; {MESH}'"""
        assert devices(reports((a, far))) == ["rxe1"]

    def test_a_list_is_taken_by_local_rank(self, a, b):
        listed = f"RDMA_RENDEZVOUS_DEVICE=rxe1,rxe0:1 {MESH}"
        ranks = reports(*[(guest, listed) for guest in (a, b, b, a)])
        assert devices(ranks) == ["rxe1", "rxe1", "rxe0", "rxe0"]

    def test_a_listed_port_that_is_down_fails_the_rank_that_gets_it(self, b):
        with port_down(b):
            ranks = reports(*[(b, f"{MESH} device=rxe0,rxe1")] * 2)
        assert [rank["error"] for rank in ranks] == ["peer_failed", "verbs"]
        assert "rank 1 (node2): rxe1:1 cannot be used: its state is DOWN" in ranks[0]["message"]


class TestSeparateRails:
    @pytest.fixture(scope="class", autouse=True)
    def network(self, nodes):
        with separate_rails(nodes):
            yield

    def test_ranks_that_all_connect_stay_on_one_rail(self, a, b):
        assert devices(reports(*[(guest, MESH) for guest in (a, a, b)])) == ["rxe0"] * 3

    def test_groups_that_do_not_connect_spread_over_the_rails(self, a, b):
        ranks = [(guest, f"{MESH} peers={(r + 2) % 4}") for r, guest in enumerate((a, a, b, b))]
        assert devices(reports(*ranks)) == ["rxe0", "rxe1", "rxe0", "rxe1"]

    def test_a_two_rail_mesh_moves_data_on_every_queue_pair(self, a, b):
        command = "verbs-rank every rails=2 queue_pairs=2 prove resources"
        ranks = reports(*[(guest, command) for guest in (a, a, b)])
        assert [rank["devices"] for rank in ranks] == [["rxe0", "rxe1"]] * 3
        assert_every_queue_pair_moved_data(ranks, 4)
        assert [ranks[0][f"after_{kind}"] for kind in ("qp", "cq", "mr", "pd")] == [0] * 4

    def test_a_host_that_lacks_a_rail_is_named(self, a, b):
        with port_down(b):
            ranks = reports(*[(guest, "verbs-rank every rails=2") for guest in (a, b)])
        assert ranks[0]["ranks"] == [1]
        assert "rails is 2, but this host has only rxe0:1; rxe1:1 cannot" in ranks[0]["message"]

    def test_an_address_that_never_answers_fails_within_the_timeout(self, a, b):
        command = "RDMA_RENDEZVOUS_TIMEOUT=60s verbs-rank mesh answer_timeout=1500 device="
        ranks = reports((a, f"{command}rxe0"), (b, f"{command}rxe1"))
        assert "to node2 rxe1:1 10.78.0.2 into RTR" in ranks[0]["message"]
