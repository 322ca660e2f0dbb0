"""Users share a daemon without meeting or starving one another."""

import json
import os
import signal

import pytest

from harness import DAEMON, needs_other_users, results, wait_until

ALICE, BOB = 1501, 1502


@pytest.fixture(autouse=True)
def other_users():
    needs_other_users()


def alone(host, uid, job="alone"):
    return host.exchange(job, 0, 1, "ok", uid=uid)


def test_the_daemon_is_not_dumpable(cluster):
    """The kernel then gives its files in /proc to root, and writes no core."""
    host = cluster.host("a")
    host.folder.chmod(0o777)
    as_alice = "setpriv", f"--reuid={ALICE}", "sh", "-c", 'exec "$@"', "sh"
    daemon = host.start_daemon(security="closed", wrapper=as_alice)
    assert os.stat(f"/proc/{daemon.pid}").st_uid == ALICE
    assert os.stat(f"/proc/{daemon.pid}/mem").st_uid == 0


def test_a_user_cannot_join_list_or_read_anothers_job(cluster):
    a, b = cluster.daemons("a", "b")
    first = a.exchange("train", 0, 2, "alice0", root="a", uid=ALICE)
    a.wait_for_job("train", uid=ALICE, missing=[1])

    intruder = b.exchange("train", 1, 2, "bob1", root="a", uid=BOB, timeout="1s").json(3)
    assert intruder["missing"] == [0] and str(BOB) in intruder["message"]
    assert all(job["uid"] == BOB for host in (a, b) for job in host.status(BOB)["jobs"])

    second = b.exchange("train", 1, 2, "alice1", root="a", uid=ALICE)
    assert results([first, second]) == [["alice0", "alice1"]] * 2
    for host in a, b:
        assert host.cli("peers", "train", "--json", uid=ALICE).json()["endpoints"][0] == "alice0"
        for name in ["train"], []:
            peek = host.cli("peers", *name, "--json", uid=BOB)
            assert peek.status != 0 and "alice" not in peek.out + peek.err


def test_root_sees_every_job_but_joins_only_its_own(cluster):
    [a] = cluster.daemons("a")
    assert alone(a, ALICE, "finished").json() == ["ok"]
    for uid in ALICE, BOB:
        a.exchange("train", 0, 2, uid, uid=uid)
        a.wait_for_job("train", uid=uid)
    assert a.exchange("train", 1, 2, 0, timeout="300ms").json(3)["missing"] == [0]
    assert a.cli("peers", "finished", "--json").json()["endpoints"] == ["ok"]


def test_a_containers_root_is_the_user_that_the_kernel_reports(cluster):
    [a] = cluster.daemons("a")
    assert alone(a, ALICE, "private").json() == ["ok"]
    inside = a.spawn("unshare", "--map-root-user", "rdma-rendezvous", "status", "--json", uid=BOB)
    assert inside.json()["jobs"] == []


def test_a_pairwise_job_is_hidden_from_other_users(cluster):
    [a] = cluster.daemons("a")
    network = cluster.folder / "network.json"
    hosts = [{"hostname": "a", "port": 10000 + r, "ibdev": "rxe0", "rankid": r} for r in (0, 1)]
    network.write_text(json.dumps({"hosts": hosts}))
    ranks = [a.cli("exchange", network=network, rank=r, data=r, uid=ALICE) for r in (0, 1)]
    assert results(ranks) == [[0, 1]] * 2
    assert a.cli("peers", "--json", network=network, uid=ALICE).json()["endpoints"] == [0, 1]
    assert a.cli("peers", "--json", network=network, uid=BOB).json(1)["error"] == "not_found"
    assert a.status(BOB)["jobs"] == []


@pytest.mark.parametrize("quota", ["max-user-connections", "max-user-jobs"])
def test_a_counted_quota_stops_one_user_until_something_is_freed(cluster, quota):
    [a] = cluster.daemons("a", **{quota: 3})
    held = [a.exchange(f"held{n}", 0, 2, n, uid=ALICE) for n in range(3)]
    for n in range(3):
        a.wait_for_job(f"held{n}")
    error = alone(a, ALICE).json(6)
    assert error["error"] == "limit" and quota in error["message"]
    assert alone(a, BOB).json() == ["ok"]
    held[0].kill()
    wait_until(lambda: alone(a, ALICE).status == 0, "the quota to be freed")


def test_the_memory_quota_stops_one_user_until_something_is_freed(cluster):
    [a] = cluster.daemons("a", max_user_memory="5MiB")
    data = cluster.folder / "data"
    data.write_text(json.dumps("x" * (3 << 20)))

    def offer(job, uid):
        return a.cli("exchange", "--json", job=job, rank=0, size=2, data_file=data, uid=uid)

    def charged():
        return a.metrics()["rdma_rendezvous_quota_memory_bytes"] // (3 << 20)

    held = offer("first", ALICE)
    a.wait_for_job("first")
    error = offer("second", ALICE).json(6)
    assert error["error"] == "limit" and "max-user-memory" in error["message"]
    offer("second", BOB)
    a.wait_for_job("second", uid=BOB, missing=[1])
    assert charged() == 2
    held.kill()
    wait_until(lambda: charged() == 1, "the memory to be freed")
    offer("third", ALICE)
    a.wait_for_job("third", missing=[1])


def test_the_job_quota_holds_on_a_root_that_other_hosts_use(cluster):
    [root], [b] = cluster.daemons("root", max_user_jobs=2), cluster.daemons("b")
    for n in range(2):
        b.exchange(f"held{n}", 0, 2, n, root="root", uid=ALICE)
        root.wait_for_job(f"held{n}")
    assert "max-user-jobs" in b.exchange("more", 0, 1, 0, root="root", uid=ALICE).json(6)["message"]
    assert b.exchange("more", 0, 1, 0, root="root", uid=BOB).json() == [0]


def test_one_user_cannot_take_all_of_a_small_descriptor_limit(cluster):
    a = cluster.host("a")
    a.start_daemon(wrapper=["prlimit", "--nofile=128"])
    hog = """
import socket, sys
held = [socket.socket(socket.AF_UNIX) for _ in range(200)]
for connection in held:
    connection.connect(sys.argv[1])
print("connected", flush=True)
sys.stdin.read()"""
    a.spawn("/usr/bin/python3", "-c", hog, a.socket, uid=ALICE).wait_for_output("connected")
    assert alone(a, BOB).json() == ["ok"]


def test_one_users_stuck_lookups_leave_threads_for_others(cluster):
    a, b = cluster.daemons("a", "b", wrapper=["prlimit", "--nofile=256"])  # so 16 threads
    a.silence_name_server("timeout:30 attempts:5")
    for root in [f"stuck{n}.test" for n in range(16)] + ["b"]:
        a.barrier(root, 0, 2, root=root, uid=ALICE)
        a.wait_for_job(root, uid=ALICE)
    assert a.exchange("job", 0, 1, "ok", root="b", uid=BOB, timeout="20s").json() == ["ok"]


@pytest.mark.parametrize("way", ["doctor", "roots"])
def test_one_user_cannot_take_the_descriptors_by_making_the_daemon_dial(cluster, way):
    a, dead = cluster.host("a"), cluster.host("dead")
    a.start_daemon(wrapper=["prlimit", "--nofile=128"])
    [b] = cluster.daemons("b")
    dead.filter_input("meta l4proto tcp drop")
    for n in range(50):
        if way == "doctor":
            a.cli("doctor", *(f"dead:{2000 + 8 * n + i}" for i in range(8)), uid=ALICE)
        else:
            a.barrier(f"job{n}", 0, 2, root=f"dead:{2000 + n}", uid=ALICE)
    wait_until(lambda: a.daemon.descriptors() > 70, "the daemon to be crowded")
    for n in range(10):
        ranks = [h.exchange(f"bob{n}", r, 2, r, root="b", uid=BOB) for r, h in enumerate((a, b))]
        assert results(ranks) == [[0, 1]] * 2


def test_a_reload_changes_a_quota(cluster):
    [a] = cluster.daemons("a", max_user_jobs=1)
    a.exchange("held", 0, 2, 0, uid=ALICE)
    a.wait_for_job("held")
    alone(a, ALICE).expect(6)
    (a.folder / "config").write_text("max-user-jobs = 2\n")
    a.daemon.process.signal(signal.SIGHUP)
    wait_until(lambda: alone(a, ALICE).status == 0, "the new quota")


def test_the_recipe_for_a_user_with_no_root(cluster):
    """A daemon of a user's own, with the home folder shared, and a system daemon in the way."""
    hosts = cluster.daemons("node1", "node2")
    home = cluster.folder / "home"
    home.mkdir()
    os.chown(home, ALICE, ALICE)

    def run(host, script):
        variables = {"HOME": home, "RDMA_RENDEZVOUS_SOCKET": home / f"socket-{host.name}"}
        return host.spawn("sh", "-ec", script, env=variables, uid=ALICE)

    run(hosts[0], "rdma-rendezvous keygen ~/.rdma-rendezvous.key").expect(0)
    start = f"""exec {DAEMON.name} --config /dev/null --socket "$RDMA_RENDEZVOUS_SOCKET" \\
        --key-file ~/.rdma-rendezvous.key --listen '[::]:17477'"""
    daemons = [run(host, start) for host in hosts]
    for host in hosts:
        wait_until((home / f"socket-{host.name}").exists, "the user's daemon")
    run(hosts[0], "rdma-rendezvous doctor node2").expect(0)
    exchange = "rdma-rendezvous exchange --job demo --size 2 --root node1 --rank {0} --data {0}"
    assert results([run(host, exchange.format(r)) for r, host in enumerate(hosts)]) == [[0, 1]] * 2
    assert hosts[0].status()["jobs"] == []
    for daemon in daemons:
        daemon.signal(signal.SIGTERM)
        daemon.expect(0)
