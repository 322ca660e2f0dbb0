"""The commands store, accept and connect, and what status and the log show of a store."""

import json

import pytest
from harness import needs_other_users, wait_until


def command(host, *words, **options):
    return host.cli(*words, **{"store": "s", "root": "a", **options})


def store(host, *words, **options):
    return command(host, "store", *words, **options)


def test_each_action_between_two_hosts(cluster):
    a, b = cluster.daemons("a", "b", log_level="debug")
    waiting = store(b, "get", "k/1", "k/2")
    assert store(a, "set", "k/1", data='{"word": "secret"}').expect(0).out == ""
    store(b, "append", "k/2", data="hi").expect(0)
    assert waiting.expect(0).out == '{"word":"secret"}\n{"base64":"aGk="}\n'
    assert [store(b, "add", "n", amount).json() for amount in (5, -7)] == [5, -2]
    store(a, "compare-set", "n", "--json", data=1).failure(5, "mismatch", "holds another value")
    assert [store(a, "compare-set", "n", expected=-2, data=1).status for _ in range(2)] == [0, 5]
    assert [store(a, "delete", "k/2").json() for _ in range(2)] == [True, False]
    assert store(b, "list", "--json").json() == {"k/1": {"word": "secret"}, "n": 1}
    key, revision, *rest = store(b, "list", "n").expect(0).out.split()[4:]
    assert (key, rest) == ("n", ["-", "1"])
    store(b, "get", "x", "--json", timeout="1s").failure(3, "timeout", 'waiting for key "x"')
    (listed,) = a.status()["stores"]
    assert (listed["name"], listed["keys"], listed["revision"]) == ("s", 2, int(revision) + 1)
    counts = [a.metric(name) for name in ("stores", "store_keys", "store_writes_total")]
    assert counts == [1, 2, 6] and a.metric("journal_bytes") > a.metric("store_bytes") > 0
    assert "secret" not in a.daemon.log + b.daemon.log + a.cli("status").expect(0).out


def test_compare_set_expects_what_get_printed(cluster):
    (a,) = cluster.daemons("a")
    watch = store(a, "watch", "--json")
    watch.wait_for_output("synced")
    store(a, "set", "k", data='{"a": 1}').expect(0)
    store(a, "compare-set", "k", expected='{"a":2}', data=2).expect(5)
    store(a, "compare-set", "k", expected=store(a, "get", "k").expect(0).out[:-1], data=3).expect(0)
    wait_until(lambda: watch.out.count("\n") == 3, "both changes")
    last = json.loads(watch.out.splitlines()[-1])
    assert (last["value"], last["owned_since"]) == (3, None)


def test_a_held_key_lasts_as_long_as_its_command_through_a_restart(cluster):
    a, b = cluster.daemons("a", "b")
    watch = store(a, "watch", "--json")
    watch.wait_for_output("synced")
    holder = store(b, "set", "name", "--hold", data=1)
    watch.wait_for_output("put")
    store(a, "set", "name", "--json", data=2).failure(5, "key_owned", f"pid {holder.pid} on b")
    b.daemon.restart()
    store(a, "set", "name", "--json", data=2).failure(5, "key_owned", f"pid {holder.pid} on b")
    holder.kill()
    watch.wait_for_output("deleted")
    lines = [json.loads(line) for line in watch.out.splitlines()]
    assert [line["change"] for line in lines] == ["synced", "put", "deleted"]
    token = lines[0]["revision"] + 1
    assert lines[1] == dict(change="put", key="name", owned_since=token, value=1, revision=token)


def test_keys_that_are_not_utf8_stay_apart_and_stay_text(cluster):
    (a,) = cluster.daemons("a")
    for number, key in enumerate(["k\udcfe", "k\udcff", "k\ufffdff", "ké"]):
        store(a, "set", key, data=number).expect(0)
    listed = store(a, "list", "--json").json()
    assert len(listed) == 4 and (listed["k\ufffdff"], listed["ké"]) == (1, 3)


def test_each_accept_swaps_payloads_with_one_connect(cluster):
    a, b = cluster.daemons("a", "b")
    workers = [command(b, "connect", "server", data=number) for number in range(3)]
    wait_until(lambda: [s["connections"] for s in a.status()["stores"]] == [3], "three connects")
    got = [command(a, "accept", "server", data=10 + turn).json() for turn in range(3)]
    assert [workers[number].json() for number in got] == [10, 11, 12]
    lonely = command(a, "accept", "server", "--json", data=0, timeout="1s")
    lonely.failure(3, "timeout", "nobody connected")


def test_drain_waits_for_the_stores_that_are_open_or_have_keys_and_refuses_new_ones(cluster):
    a, b = cluster.daemons("a", "b")
    store(a, "set", "k", data=1, store="unused").expect(0)
    holder = store(b, "set", "name", "--hold", data=1)
    store(a, "get", "name").expect(0)
    drains = [host.cli("drain") for host in (a, b)]
    for drain in drains:
        drain.wait_for_output('1 job: store "s"')
    for host in a, b:
        assert store(host, "get", "name").json() == 1
        assert "drain" in store(host, "list", store="new").expect(6).err
    holder.kill()
    assert drains[1].status == 0
    a.cli("drain", "--wait-only").expect(0)
    assert '1 job: store "unused"' in a.cli("drain", timeout="100ms").expect(3).err
    a.cli("store", "drop", "unused").expect(0)
    assert drains[0].status == 0


def test_a_launch_has_one_store_or_is_refused(cluster):
    a, b = cluster.daemons("a", "b")
    step = {"SLURM_JOB_ID": 12, "SLURM_STEP_ID": 0, "SLURM_STEP_NODELIST": "a,b"}
    step |= {"SLURM_NTASKS": 2, "SLURM_STEP_NUM_TASKS": 2, "SLURM_STEP_TASKS_PER_NODE": "1,1"}
    tasks = [step | {"SLURM_PROCID": rank, "SLURM_NODEID": rank} for rank in range(2)]
    leaders = [
        store(host, "compare-set", "leader", data=1, root=None, env=task).status
        for host, task in zip((a, b), tasks)
    ]
    assert leaders == [0, 5]
    rootless = {"PMI_RANK": 1, "PMI_SIZE": 2}
    assert "needs a root" in store(b, "list", root=None, env=rootless).expect(2).err


def test_a_root_whose_name_has_an_address_of_every_host_is_waited_for(cluster):
    a, (b,) = cluster.host("a"), cluster.daemons("b")
    b.shell("ip address add 172.17.0.1/16 dev lo")
    b.set_names("172.17.0.1 a", f"{a.address} a")
    assert "out of reach" in store(b, "add", "n", 1, timeout="1s").expect(3).err
    adding = store(b, "add", "n", 1)
    a.start_daemon()
    assert (adding.json(), store(a, "get", "n").json()) == (1, 1)


def test_users_share_no_store(cluster):
    needs_other_users()
    a, b = cluster.daemons("a", "b")
    store(b, "set", "k", data=1, uid=1001).expect(0)
    assert [store(a, "list", "--json", uid=uid).json() for uid in (1001, 1002)] == [{"k": 1}, {}]
    assert a.status(uid=1003)["stores"] == []


@pytest.mark.parametrize(
    "words, complaint",
    [
        ("store fetch k --store s", "is not an action"),
        ("store get --store s", "the usage is"),
        ("store get k --hold --store s", "the usage is"),
        ("store add k 1.5 --store s", "not a whole number"),
        ("store set k --store s", "give either --data"),
        ("store set k --data { --store s", "not valid JSON"),
        ("store drop", "the usage is"),
        ("store get k", "give --store NAME"),
        ("connect k --data 1 --store s --root a:b", "root"),
    ],
)
def test_bad_usage_is_named(cluster, words, complaint):
    assert complaint in cluster.host("a").cli(*words.split()).expect(2).err
