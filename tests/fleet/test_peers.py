"""`peers`, and `status` for one name. The endpoints here are made up, and no verbs are called."""

import json

import pytest
from harness import needs_other_users, results, wait_until
from harness.scripted_rank import exchange_round, join_all, running_job, values
from harness.wire import FAILURE, HELLO, frame, network_file, number, read_frame, sized

ALICE, BOB = 1501, 1502
RED, BLUE = ({"RDMA_RENDEZVOUS_SECRET": secret} for secret in ("red", "blue"))
RKEY = 987654321
COLUMNS = ["RANK", "HOST", "DEVICE", "QPN", "PSN", "LID/GID", "MTU"]


def endpoint(qpn, **more):
    return {"num": qpn, "lid": 7, "psn": qpn + 1, "device": "mlx5_0", "port": 1, **more}


def with_keys(qpn):
    return endpoint(qpn, regions=[{"addr": "0x1000", "length": 64, "rkey": RKEY}])


def table(process, status=0):
    heading, *rows = map(str.split, process.expect(status).out.split("\n\n")[-1].splitlines())
    return [dict(zip(heading, row)) for row in rows]


def cells(process, *columns, status=0):
    return [" ".join(row[column] for column in columns) for row in table(process, status)]


def swap_with_neighbours(ranks):
    """In a ring. Rank r's queue pair for rank p has the number 100 * r + p."""
    size = len(ranks)
    values(
        rank.each({p: with_keys(100 * r + p) for p in ((r + 1) % size, (r - 1) % size)})
        for r, rank in enumerate(ranks)
    )


def test_endpoints_of_every_form_are_shown_in_columns(cluster):
    a, b = cluster.daemons("a", "b")
    roce = endpoint(10, lid=0, link_layer="ethernet", gid="10.0.0.1", mtu=1024)
    given = [None, roce, {"num": 20, "lid": 5}, [endpoint(30), None, endpoint(40)], "no port"]
    values(rank.exchange(mine) for rank, mine in zip(join_all([a, a, b, b, b]), given))
    shown = b.cli("peers")
    assert cells(shown, *COLUMNS) == [
        "0 a - - - - -",
        "1 a mlx5_0:1 10 11 10.0.0.1 1024",
        "2 b - 20 - 5 -",
        "3 b mlx5_0:1 30 31 7 -",
        "3 b mlx5_0:1 40 41 7 -",
        "4 b - - - - -",
    ]
    assert shown.out.endswith('"no port"\n')
    assert a.cli("peers", "job", "--json").json()["endpoints"] == given
    assert cells(a.cli("peers", rank=3), "QPN", "PEER-QPN") == ["30 -", "40 -"]
    assert cells(a.cli("peers", "--raw", rank=2), "ENDPOINT") == ['{"num":20,"lid":5}']
    a.cli("peers", "--json", rank=5).failure(2, "invalid_rank", "0 to 4")


def test_a_later_exchange_does_not_hide_endpoints(cluster):
    [a] = cluster.daemons("a")
    [rank] = join_all([a])
    for value in endpoint(1), "ok":
        rank.exchange(value).value()
    for step, value in ("qp", endpoint(2)), ("more", endpoint(3)), ("done", "ok"), (None, "bye"):
        a.exchange("steps", 0, 1, value, step=step).expect(0)

    def shown(*arguments):
        return a.cli("peers", "--json", *arguments).json()["endpoints"]

    assert shown("job") == [endpoint(1)] and shown("job", "--raw") == ["ok"]
    as_sent = a.cli("peers", "job", "--raw").expect(0).out
    assert '{"num":1,"lid":7,' in as_sent and as_sent.endswith('"ok"\n')
    assert shown() == shown("steps") == [endpoint(3)] and shown("--raw") == ["bye"]
    assert shown("steps", "--step=qp") == [endpoint(2)] and shown("steps", "--step=done") == ["ok"]


def test_a_pairwise_jobs_endpoints_are_shown_too(cluster):
    hosts = a, _ = cluster.daemons("a", "b")
    network = network_file(hosts)
    for given in [{"num": 17, "lid": 1}, {"num": 18, "lid": 2}], ["ok", "ok"]:
        data = [json.dumps(each) for each in given]
        results([hosts[r].cli("exchange", network=network, rank=r, data=data[r]) for r in (0, 1)])
    for asked in a.cli("peers"), a.cli("peers", network=network, hosts="b"):
        assert cells(asked, "QPN", "LID/GID") == ["17 1", "18 2"]


def test_a_ranks_queue_pairs_are_shown_on_any_host_without_their_keys(cluster):
    head, a, b, c = cluster.daemons("head", "a", "b", "c")
    ranks = join_all([a, b, b, c, c])
    swap_with_neighbours(ranks)
    exchange_round(ranks, "later")
    columns = "RANK", "HOST", "QPN", "PEER", "PEER-HOST", "PEER-QPN"
    for host, hosts in (b, None), (a, None), (head, "a,b,c"), (head, "c"):
        assert cells(host.cli("peers", "job", rank=2, hosts=hosts), *columns) == [
            "2 b 201 1 b 102",
            "2 b 203 3 c 302",
        ]
    assert a.cli("peers", "--json", rank=2).json()["queue_pairs"] == [
        {"peer": peer, "local": endpoint(200 + peer), "remote": endpoint(100 * peer + 2)}
        for peer in (1, 3)
    ]
    assert cells(a.cli("peers"), "HOST", "QPN") == ["a 1", "b 100", "b -", "c -", "c 400"]
    everywhere = head.cli("peers", "--json", hosts="a,b,c").json()
    assert everywhere["endpoints"] == [endpoint(n) for n in (1, 100, 201, 302, 400)]
    assert everywhere["state"] == "idle"

    ranks[0].each({1: endpoint(55)})
    values([ranks[0], ranks[1].each({0: endpoint(66)}), *(rank.each({}) for rank in ranks[2:])])
    assert cells(a.cli("peers", rank=0), "QPN", "PEER-QPN") == ["55 66", "4 400"]

    b.daemon.pause()
    from_the_other_end = c.cli("peers", rank=2, timeout="500ms")
    assert cells(from_the_other_end, "QPN", "PEER-QPN", status=1) == ["203 302"]
    assert "only those with ranks on this host" in from_the_other_end.err


def test_many_queue_pairs_come_in_pages_and_those_not_kept_are_counted(cluster):
    head, a = cluster.daemons("head", "a")
    small = cluster.host("small")
    small.start_daemon(history_memory="1MiB")
    ranks = join_all([a, small, a, a, a, a])
    many = [endpoint(qpn, note="x" * 400) for qpn in range(200)]
    values(
        rank.each({p: many for p in range(6) if p != r and min(p, r) < 2})
        for r, rank in enumerate(ranks)
    )

    def pairs(rank, status):
        return head.cli("peers", "--json", hosts="a,small", rank=rank).json(status)["queue_pairs"]

    assert [each["remote"] for each in pairs(0, 0)] == many * 5
    assert len(pairs(1, 1)) == 200
    assert "only 1 of rank 1's 5 peers" in small.cli("peers", rank=1).expect(1).err


@pytest.mark.parametrize("other", [endpoint(1), "no endpoint"], ids=["beside one", "alone"])
def test_a_payload_that_is_no_endpoint_shows_its_memory_keys_only_when_raw(cluster, other):
    (a,) = cluster.daemons("a")
    given = [other, {"qpn": 5, "rkey": RKEY}, {"mine": with_keys(2)}]
    results([a.exchange("job", rank, 3, value) for rank, value in enumerate(given)])
    shown = a.cli("peers").expect(0).out
    assert '{"qpn":5}' in shown and str(RKEY) not in shown
    assert a.cli("peers", "--raw").expect(0).out.count(str(RKEY)) == 2


def test_a_login_node_gets_a_large_exchange_but_no_memory_keys(cluster):
    head, a, b = cluster.daemons("head", "a", "b")
    cluster.host("absent")
    notes = [{"note": str(rank) * 100_000} for rank in range(7)]
    ranks = join_all([a] * 3 + [b] * 4)
    values(rank.exchange({**with_keys(r), **notes[r]}) for r, rank in enumerate(ranks))
    shown = head.cli("peers", "job", "--json", hosts="head,a,b").json()
    assert shown["endpoints"] == [endpoint(r, **notes[r]) for r in range(7)]
    assert shown["hosts"] == [*"aaabbbb"] and shown["unanswered"] == []
    assert str(RKEY) not in head.cli("peers", "--raw", hosts="a").expect(0).out
    assert str(RKEY) in a.cli("peers", "--raw").expect(0).out

    partly = head.cli("peers", hosts="absent,b")
    assert len(table(partly, 1)) == 7 and "absent gave no answer" in partly.err
    head.cli("peers", "other", "--json", hosts="a,b").failure(1, "not_found", '"other"')
    head.cli("peers", "other", "--json", hosts="a,absent").failure(1, "io", "absent", "refuses")

    a.exchange("plain", 0, 1, {"a": [1, "two"]}).expect(0)
    assert cells(head.cli("peers", hosts="a,b"), "ENDPOINT") == ['{"a":[1,"two"]}']


def test_users_and_secrets_are_kept_apart_on_other_hosts(cluster):
    needs_other_users()
    head, a = cluster.daemons("head", "a")
    a.exchange("train", 0, 1, endpoint(1), uid=ALICE).expect(0)
    a.exchange("train", 0, 1, [endpoint(2)], uid=BOB, each=True).expect(0)
    a.exchange("guarded", 0, 1, [endpoint(3)], uid=BOB, each=True, env=RED).expect(0)

    def ask(*name, **options):
        return head.cli("peers", *name, "--json", hosts="a", **options)

    for asker, qpn in (ALICE, 1), (BOB, 2), (0, 2):
        assert ask("train", uid=asker).json()["endpoints"] == [endpoint(qpn)]
    ask("train", uid=1503).failure(1, "not_found")
    ask("guarded", uid=ALICE, env=RED).failure(1, "not_found")
    for asker in BOB, 0:
        ask("guarded", uid=asker).failure(6, "denied", "has a secret")
        ask("guarded", uid=asker, env=BLUE).failure(1, "not_found")
        assert ask(uid=asker).json()["name"] == "train"
        assert ask("guarded", uid=asker, env=RED).json()["endpoints"] == [endpoint(3)]


def test_a_request_for_the_latest_exchange_gets_it_and_a_records_number_opens_no_secret(cluster):
    [a] = cluster.daemons("a")
    a.exchange("guarded", 0, 1, with_keys(1), env=RED).expect(0)
    for value in endpoint(2), "latest":
        a.exchange("open", 0, 1, value).expect(0)

    def replies(request):
        client = a.connect_to_daemon()
        client.sendall(HELLO + frame(request))
        first = read_frame(client)
        return b"" if first[0] == FAILURE else first + read_frame(client)

    get_peers, read_peers = number(7), number(29)
    assert b'"latest"' in replies(get_peers + sized(b"open") + number(0))
    records = b"".join(replies(read_peers + sized(b"") + number(n)) for n in range(10))
    assert b'"num": 2' in records and str(RKEY).encode() not in records


def test_connections_by_name_are_shown_for_their_store(cluster):
    head, a, b = cluster.daemons("head", "a", "b")

    def meet(name, listening, dialling):
        store = {"store": "cache", "root": "head", "env": RED}
        sides = [a.cli("accept", name, data=json.dumps(listening), **store)]
        sides += [b.cli("connect", name, data=json.dumps(dialling), **store)]
        results(sides)
        return [side.pid for side in sides]

    pids = meet("db", {"endpoints": [with_keys(1), with_keys(2)]}, [with_keys(3), with_keys(4)])
    meet("chat", "hello", endpoint(5))
    shown = head.cli("peers", "cache", hosts="a,b", env=RED)
    assert sorted(cells(shown, "HOST", "NAME", "ROLE", "PID", "QPN", "PEER-QPN")) == [
        f"a db listens {pids[0]} 1 3",
        f"a db listens {pids[0]} 2 4",
        f"b db dials {pids[1]} 3 1",
        f"b db dials {pids[1]} 4 2",
    ]
    [connection] = b.cli("peers", "--json", env=RED).json()["connections"]
    assert connection["queue_pairs"][1] == dict(peer=None, local=endpoint(4), remote=endpoint(2))
    assert cells(b.cli("peers", "cache", "--raw", env=RED), "QPN") == ["3", "4"]
    assert "cache" not in b.cli("peers").expect(1).out
    b.cli("peers", "--json", rank=0, env=RED).failure(2, "invalid_argument", "is a store")


def test_endpoints_outlast_history_time_for_as_long_as_their_job(cluster):
    a = cluster.host("a")
    a.start_daemon(history_time="1s")
    ranks = join_all([a, a])
    values(rank.exchange(endpoint(1)) for rank in ranks)
    swap_with_neighbours(ranks)
    wait_until(lambda: a.cli("peers", "--json").json()["age_ms"] > 2500, "the job to age")
    assert cells(a.cli("peers", rank=1), "QPN", "PEER-QPN") == ["100 1"]
    for rank in ranks:
        rank.leave()
    wait_until(lambda: a.metric("history_memory_bytes") == 0, "history to be forgotten")


@pytest.mark.parametrize("hosts", [None, "a"])
def test_status_shows_only_the_job_or_store_that_is_named(cluster, hosts):
    [a] = cluster.daemons("a")
    [rank] = running_job([a], job="train")
    rank.split(0).value()
    a.barrier("training", 0, 1).expect(0)
    a.cli("store", "set", "k", "--data=1", store="cache", root="a").expect(0)

    def names(name):
        status = a.cli("status", name, "--json", hosts=hosts).json()
        status = status["hosts"][0] if hosts else status
        return sorted({each["name"] for each in status["jobs"] + status["stores"]})

    assert (names("train"), names("cache"), names("x")) == (["train", "train/0"], ["cache"], [])
    assert 'No job is named "x"' in a.cli("status", "x", hosts=hosts).expect(0).out
