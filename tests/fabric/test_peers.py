"""What `peers` shows of the verbs library's queue pairs."""

from fabric import MACHINES, RANK, Fabric
from harness import program, results


def test_every_host_shows_the_queue_pairs_of_connect_all(cluster):
    fabric = Fabric(cluster, MACHINES["h100-ib"], hosts=2)
    [login] = cluster.daemons("login")
    reports = results(fabric.launch(RANK, "--queue-pairs", 2, ranks=2))
    first = fabric.hosts[0]

    shown = login.cli("peers", "--json", hosts="host[0-1]").json()
    assert [(each["host"], each["device"]) for each in shown["endpoints"]] == [
        (f"host{rank // 2}", report["devices"][0]) for rank, report in enumerate(reports)
    ]
    outputs = [first.cli("peers", "--json", rank=rank) for rank in range(4)]
    pairs = [output.json()["queue_pairs"] for output in outputs]
    for rank, own in enumerate(pairs):
        assert [pair["peer"] for pair in own] == [p for p in range(4) if p != rank for _ in "12"]
        assert shown["endpoints"][rank]["num"] in [pair["local"]["num"] for pair in own]
        for pair in own:
            assert {"peer": rank, "local": pair["remote"], "remote": pair["local"]} in (
                pairs[pair["peer"]]
            )
    assert not any("rkey" in output.out for output in outputs)

    endpoint = shown["endpoints"][3]
    numbers = [str(endpoint[key]) for key in ("num", "psn", "lid", "mtu")]
    last_row = first.cli("peers").expect(0).out.splitlines()[-1].split()
    assert last_row == ["3", "host1", f"{endpoint['device']}:1", *numbers]


def test_after_a_failure_each_rank_is_shown_with_its_reason(cluster):
    fabric = Fabric(cluster, MACHINES["h100-ib"], hosts=2)
    for rank in fabric.launch(RANK, env={"RDMA_RENDEZVOUS_DEVICE": "absent"}):
        assert rank.status != 0
    *_, first, second = fabric.hosts[0].cli("peers").expect(0).out.splitlines()
    for row in first, second:
        assert "failed: " in row and "absent" in row and "connect_all" not in row


def test_a_listener_and_one_who_dials_are_shown_as_each_others_remote_end(cluster):
    fabric = Fabric(cluster, MACHINES["h100-ib"], hosts=2)
    root = {"RDMA_RENDEZVOUS_ROOT": "host0"}
    server = fabric.spawn(0, program("example-server"), env=root)
    fabric.spawn(1, program("example-worker"), env=root).wait_for_output("a block of")
    server.wait_for_output("has queue pair")

    output = fabric.hosts[0].cli("peers", "example", "--json", hosts="host[0-1]")
    listens, dials = sorted(output.json()["connections"], key=lambda each: each["host"])
    assert [(each["name"], each["role"], each["open"]) for each in (listens, dials)] == [
        ("servers/a", "listens", True),
        ("servers/a", "dials", True),
    ]
    [ours], [theirs] = listens["queue_pairs"], dials["queue_pairs"]
    assert (ours["local"], ours["remote"]) == (theirs["remote"], theirs["local"])
    assert f"has queue pair {ours['local']['num']}\n" in server.out and "rkey" not in output.out
