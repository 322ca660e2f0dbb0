"""Guests with rxe0 and rxe1: on one network, or on rails that do not reach each other."""

import re

import pytest

from guests import CHECK, changed, dropping, faulty, job, reports
from guests import one_network, port_down, separate_rails, sysctls

MESH = "verbs-rank mesh"


def devices(ranks):
    assert all(rank["writers"] == rank["peers"] for rank in ranks), ranks
    return [rank["port"]["device"] for rank in ranks]


def assert_every_queue_pair_moved_data(ranks, count):
    for me, rank in enumerate(ranks):
        words = [100 * r + i + 1 for r in range(len(ranks)) if r != me for i in range(count)]
        assert rank["in_buffer"] == rank["in_shared"] == words


def check(guests, options, status):
    """Rank 0's JSON, and the ports that are not ok with whether each is blamed."""
    outcomes = job(*[(guest, f"{CHECK} --json {options}") for guest in guests])
    report = outcomes[0].json(status)
    assert [outcome.status for outcome in outcomes] == [status] * len(guests)
    assert len(report["verdicts"]) == 4
    odd = [port for port in report["verdicts"] if port["verdict"] != "ok" or port["blamed"]]
    return report, {f"{p['host']} {p['device']}": (p["verdict"], p["blamed"]) for p in odd}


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

    def test_the_launchers_local_rank_counts_if_it_is_known(self, a, b):
        mpirun = """export OMPI_COMM_WORLD_{RANK=$RDMA_RENDEZVOUS_RANK,SIZE=2,LOCAL_RANK=1}
            unset RDMA_RENDEZVOUS_RANK"""
        ranks = reports(*[(guest, f"{mpirun}; {MESH} device=rxe0,rxe1") for guest in (a, b)])
        assert devices(ranks) == ["rxe1", "rxe1"]

    def test_a_listed_port_that_is_down_fails_the_rank_that_gets_it(self, b):
        with port_down(b):
            ranks = reports(*[(b, f"{MESH} device=rxe0,rxe1")] * 2)
        assert [rank["error"] for rank in ranks] == ["peer_failed", "verbs"]
        assert "rank 1 (node2): rxe1:1 cannot be used: its state is DOWN" in ranks[0]["message"]

    def test_check_tests_the_ports_that_a_job_would_use(self, a, b):
        report, odd = check((a, a, b), "", 0)
        assert [port["device"] for port in report["ports"]] == ["rxe0", "rxe1", "rxe0"]
        assert odd == {"node2 rxe1": ("untested", False)}

    def test_check_names_a_port_that_is_down(self, a, b):
        with port_down(b):
            _, odd = check((a, b), "--all-devices", 1)
            plain = job((a, CHECK), (b, CHECK))[0]
        assert odd == {"node2 rxe1": ("down", True)}
        assert plain.status == 0
        assert "NOTE node2 rxe1:1 is down" in plain.out
        assert "NOTE node1 rxe1:1 is not tested" in plain.out

    def test_check_blames_a_port_that_cannot_be_reached_and_not_its_partner(self, a, b):
        with dropping(b, "iifname eth1 udp dport 4791"):
            report, odd = check((a, b), "--all-devices", 1)
        assert odd == {"node2 rxe1": ("unreachable", True)}
        assert report["message"] == "1 of 2 pairs failed: node2 rxe1:1 is unreachable"
        assert report["verdicts"][3]["counters"]["retry_exceeded_err"] > 0

    def test_check_blames_a_throttled_port_and_not_its_partner(self, a, b):
        throttle = "tc qdisc add dev eth1 root tbf rate 300kbit burst 4k limit 1m"
        options = "--all-devices --bandwidth --quick --report /run/share/page.html"
        patient = f"{CHECK} --ack-timeout 20"
        with changed(b, throttle, "tc qdisc del dev eth1 root"):
            first, _ = job((a, f"{patient} {options}"), (b, patient))
        assert first.status == 1
        [line] = re.findall("^FAIL .*", first.out, re.M)
        assert re.match(r"FAIL node2 rxe1:1 is slow: .* it sends 0\.\d+ Mb/s", line), first.out
        assert "WARN the MTU is 1024 on node2 rxe1:1" in first.out
        assert "rdma-rendezvous: measuring" in first.err
        assert "<td>node2</td><td>rxe1:1</td><td>slow</td>" in (a.share / "page.html").read_text()


class TestSeparateRails:
    @pytest.fixture(scope="class", autouse=True)
    def network(self, nodes):
        with separate_rails(nodes):
            yield

    def test_with_no_option_the_working_device_is_taken_and_peers_shows_it(self, a, b):
        with dropping(b, "iifname eth0 udp dport 4791"):
            ranks = reports((a, MESH), (b, MESH), name="main")
        assert devices(ranks) == ["rxe1", "rxe1"]
        assert [rank["writers"] for rank in ranks] == [[1], [0]]
        ends = [
            [f"node{r + 1}", "rxe1:1", str(rank["qpn"]), str(rank["send_psn"]), f"10.78.0.{r + 1}"]
            for r, rank in enumerate(ranks)
        ]

        def rows(options):
            table = b.run(f"rdma-rendezvous peers main {options}").out.partition("\n\n")[2]
            return [line.split() for line in table.splitlines()]

        assert rows("") == [
            ["RANK", "HOST", "DEVICE", "QPN", "PSN", "LID/GID", "MTU"],
            ["0", *ends[0], "4096"],
            ["1", *ends[1], "1024"],
        ]
        _, row = rows("--rank 0")
        assert (row[:6], row[7:]) == (["0", *ends[0]], ["1", *ends[1]])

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

    def test_rails_take_no_more_exchanges(self, a, b):
        command = faulty("tell-exchanges", f"{MESH} rails=2 queue_pairs=3")
        first, _ = job((a, command), (b, command))
        assert first.json()["writers"] == [1]
        assert first.err.split() == ["all", "all", "all", "each", "all"]

    def test_a_host_that_lacks_a_rail_is_named(self, a, b):
        with port_down(b):
            ranks = reports(*[(guest, "verbs-rank every rails=2") for guest in (a, b)])
        assert ranks[0]["ranks"] == [1]
        assert "rails is 2, but this host has only rxe0:1; rxe1:1 cannot" in ranks[0]["message"]

    def test_an_address_that_never_answers_fails_within_the_timeout(self, a, b):
        command = "RDMA_RENDEZVOUS_TIMEOUT=60s verbs-rank mesh answer_timeout=1500 device="
        ranks = reports((a, f"{command}rxe0"), (b, f"{command}rxe1"))
        assert [rank["error"] for rank in ranks] == ["mismatch"] * 2
        assert "node2 rxe1:1 10.78.0.2 and node1 rxe0:1 10.77.0.1 do not" in ranks[0]["message"]

    def test_check_measures_every_rail_and_finds_nothing_wrong(self, a, b):
        report, odd = check((a, a, b), "--all-devices --bandwidth", 0)
        assert odd == {}
        assert [(port["rank"], port["rail"]) for port in report["ports"]] == [
            (0, "rxe0:1"),
            (1, "rxe1:1"),
            (2, "rxe0:1"),
            (2, "rxe1:1"),
        ]
        assert [pair["ports"] for pair in report["bandwidth"]] == [[0, 2], [1, 3]]
        assert all(port["bandwidth_gbps"] > 0 for port in report["verdicts"])
