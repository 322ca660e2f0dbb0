"""`check` on one device in each guest."""

import re

import pytest

from guests import CHECK, changed, dropping, faulty, job, reports

OVER_IPV4 = f"{CHECK} --gid-subnet 10.77.0.0/24"  # or it would go round a fault, over IPv6


def failed_pairs(report):
    return [pair["ranks"] for pair in report["pairs"] if not pair["ok"]]


def test_check_passes_between_hosts_with_different_mtus(a, b):
    report, *others = reports(*[(guest, f"{CHECK} --json") for guest in (a, a, b, b)])
    assert [(rank["host"], rank["gid"], rank["mtu"]) for rank in report["ports"]] == (
        [("node1", "10.77.0.1", 4096)] * 2 + [("node2", "10.77.0.2", 1024)] * 2
    )
    assert [min(pair["round_trip_us"]) > 0 for pair in report["pairs"]] == [True] * 6
    assert others == [{"ok": True, "passed": 6, "failed": 0}] * 3


def test_check_names_the_pairs_when_the_udp_port_is_blocked(a, b):
    with dropping(b, "ip saddr 10.77.0.1 udp dport 4791"):
        outcomes = job(*[(guest, OVER_IPV4) for guest in (a, a, b, b)])
    for outcome in outcomes:
        assert outcome.status == 1
        assert "4 of 6 pairs failed: 0<->2, 0<->3, 1<->2, 1<->3" in outcome.err
    out = outcomes[0].out
    assert re.search(r"^0 +- +\d+\.\d +FAIL +FAIL$", out, re.M)
    assert "FAIL rank 1 (node1) with rank 3 (node2): write: transport retry counter exceeded" in out
    assert "UDP port 4791" in out and "smaller MTU" not in out
    assert "node1 rxe0:1, node2 rxe0:1 are suspect" in out


def test_check_catches_a_link_that_drops_only_full_packets(a, b):
    with dropping(b, "udp dport 4791 meta length > 600"):
        large = job((a, f"{CHECK} --json"), (b, CHECK))
        small = job((a, f"{CHECK} --mtu 512"), (b, CHECK))
    assert failed_pairs(large[0].json(status=1)) == [[0, 1]]
    assert all("smaller MTU" in port["advice"] for port in large[0].json(status=1)["verdicts"])
    assert [outcome.status for outcome in small] == [0, 0]


def test_check_ends_even_if_the_device_would_retry_for_ever(a, b):
    command = f"{CHECK} --json --ack-timeout 0 --timeout 15s"
    with dropping(b, "udp dport 4791"):
        report = job((a, command), (b, command))[0].json(status=1)
    assert report["pairs"][0]["detail"] == "no answer within 5s"


def test_check_goes_on_past_an_address_that_cannot_be_reached(a, b):
    astray = f"{CHECK} --gid-subnet 10.78.0.0/24"
    with changed(b, "ip address add 10.78.0.2/24 dev eth0", "ip address del 10.78.0.2/24 dev eth0"):
        with dropping(a, "arp saddr ip 10.78.0.2", family="arp"):
            report = job((a, f"{CHECK} --json"), (a, CHECK), (b, astray))[0].json(status=1)
    assert failed_pairs(report) == [[0, 2], [1, 2]]
    assert report["pairs"][1]["step"] == "connect"
    assert "10.78.0.2 into RTR" in report["pairs"][1]["detail"]


@pytest.mark.parametrize("step", ["write", "read", "send"])
def test_check_verifies_the_data(a, step):
    report = job((a, f"{CHECK} --json"), (a, faulty(f"short-{step}", CHECK)))[0].json(status=1)
    assert report["pairs"][0]["step"] == step
    assert "arrived wrong, from byte 2176" in report["pairs"][0]["detail"]


def test_check_names_odd_and_unusable_ranks_and_still_tries_the_rest(a):
    odd, unusable = f"{CHECK} --gid-index 2", f"{CHECK} --device mlx5_9"
    commands = [f"{OVER_IPV4} --json", odd, unusable, OVER_IPV4]
    report = job(*[(a, command) for command in commands])[0].json(status=1)
    assert [pair["ranks"] for pair in report["pairs"] if pair["ok"]] == [[0, 3]]
    assert "rank 1 (node1 rxe0:1 fd77::1) uses IPv6" in report["message"]
    assert '"mlx5_9", but there is only rxe0' in report["ports"][2]["detail"]


def test_check_summarises_a_large_job(a):
    out = a.run(f"rdma-rendezvous run -n 17 -- {CHECK}").out
    assert re.search(r"^0-16 +node1 +rxe0:1", out, re.M)
    assert re.search(r"least [\d.]+, median [\d.]+, most [\d.]+", out)
    assert "136 of 136 pairs passed" in out


def test_check_tests_the_ranks_that_came_and_names_the_one_that_did_not(a, b):
    command = f"{CHECK} --json --timeout 15s"
    first, second = job((a, command), None, (b, command))
    report = first.json(status=3)
    assert (report["missing"], report["passed"], report["failed"]) == ([1], 1, 0)
    assert report["pairs"][0]["ranks"] == [0, 2]
    assert "rank 1 never arrived" in second.json(status=3)["message"]


def test_check_blames_a_port_whose_rank_cannot_lock_memory(a, b):
    limited = f"ulimit -l 4; setpriv --bounding-set -ipc_lock {CHECK}"
    report = job((a, f"{CHECK} --json"), (b, limited))[0].json(status=1)
    assert "The memlock limit is 4 KiB" in report["ports"][1]["detail"]
    assert [port["verdict"] for port in report["verdicts"]] == ["untested", "unusable"]


def test_check_works_on_the_pairwise_protocol(a, b):
    network = [("node1", "rxe0"), ("node2", "rxe0"), ("node1", "rxe0")]
    report = reports(*[(guest, f"{CHECK} --json") for guest in (a, b, a)], network=network)[0]
    assert report["passed"] == 3


def test_report_writes_one_file_about_both_hosts(a, b):
    command = f"RDMA_RENDEZVOUS_SECRET={'5' * 32} rdma-rendezvous report --hosts node1,node2"
    for started in [guest.start(f"mkdir /run/day; cd /run/day; {command}") for guest in (a, b)]:
        started.expect()
    assert b.run("ls /run/day").out == ""
    text = a.run("cat /run/day/rdma-report-node1.txt").out
    assert text.count("RDMA device rxe0") == text.count("verbs libibverbs.so.1.") == 2
    ports = re.findall(r"wrote to its 3 peers from (.*)", text)
    assert ports == ["node1 rxe0:1 10.77.0.1"] * 2 + ["node2 rxe0:1 10.77.0.2"] * 2
    assert "Bandwidth of the ports" in text
