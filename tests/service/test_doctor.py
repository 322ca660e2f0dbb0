"""What doctor finds. RDMA ports need a device, so tests/fabric covers those."""

import hashlib
import socket

from harness import CLI, PORT

MAGIC = b"rdma-rendezvous"


def findings(process, status):
    report = process.json(status)
    assert report["ok"] == (status == 0)
    by_check = {}
    for finding in report["checks"]:
        assert bool(finding.get("remedy")) == (finding["status"] != "ok"), finding
        by_check.setdefault(finding["check"], []).append(finding)
    return by_check


def doctor(host, *arguments, status=0, **options):
    return findings(host.cli("doctor", "--json", *arguments, **options), status)


def test_a_ready_node_passes_every_check(cluster):
    a, _, _ = cluster.daemons("n1", "n2", "n3")
    found = doctor(a, "n[1-2]", "n3")
    assert {"daemon", "key", "port", "name", "descriptors", "memlock", "rdma", "launcher"} < set(
        found
    )
    for check in "daemon", "key", "port", "name", "descriptors", "launcher", "host":
        assert {finding["status"] for finding in found[check]} == {"ok"}
    assert [finding["host"] for finding in found["host"]] == ["n1", "n2", "n3"]
    secret = bytes.fromhex(cluster.key_file().read_text().removeprefix("rdzv-key-v1:"))
    fingerprint = hashlib.sha256(b"rdma-rendezvous key id 1" + secret).hexdigest()[:16]
    assert fingerprint in found["key"][0]["message"]
    assert a.address in a.cli("doctor").expect(0).out


def test_no_daemon_fails_and_the_other_checks_still_run(cluster):
    a = cluster.host("a")
    found = doctor(a, "b", status=1)
    assert found["daemon"][0]["status"] == found["host"][0]["status"] == "failed"
    assert str(a.socket) in found["daemon"][0]["message"]
    assert found["name"][0]["status"] == "ok"


def test_a_hung_daemon_fails_within_the_timeout(cluster):
    [a] = cluster.daemons("a")
    a.daemon.pause()
    assert doctor(a, timeout="500ms", status=1)["daemon"][0]["status"] == "failed"


def test_no_key_is_a_warning_until_it_matters(cluster):
    [a] = cluster.daemons("a", security="closed")
    [b] = cluster.daemons("b", security="insecure")
    assert doctor(a)["key"][0]["status"] == "warning"
    assert doctor(a, "--strict", status=1)["key"][0]["status"] == "warning"
    assert doctor(a, "b", status=1)["key"][0]["status"] == "failed"
    assert "--insecure" in doctor(b)["key"][0]["message"]


def test_each_bad_host_gets_its_own_cause(cluster):
    a, _, unplugged = cluster.daemons("a", "good", "unplugged")
    unplugged.unplug()
    cluster.host("stopped")
    cluster.host("silent").listen(PORT)
    cluster.daemons("plain", security="insecure")
    cluster.host("rekeyed").start_daemon("--key-file", cluster.key_file("other"), security="closed")
    causes = {
        "good": "answers",
        "stopped": "refuses",
        "unplugged": "answer",
        "silent": "answer",
        "plain": "--insecure",
        "rekeyed": "another cluster key",
        "nameless": "resolve",
    }
    found = doctor(a, *causes, timeout="2s", status=1)["host"]
    for finding, (name, cause) in zip(found, causes.items(), strict=True):
        assert name in finding["message"] and cause in finding["message"], finding
        assert finding["status"] == ("ok" if name == "good" else "failed")


def test_keys_are_blamed_only_when_they_differ(cluster):
    [a] = cluster.daemons("a")
    cluster.host("b").start_daemon("--key-file", cluster.key_file("other"), security="closed")
    # A test's hosts have no route beyond their own subnet.
    rekeyed, unrouted = doctor(a, "b", "10.78.0.1", timeout="2s", status=1)["host"]
    assert "compare the keys" in rekeyed["remedy"]
    assert "Network is unreachable" in unrouted["message"]
    assert "routes" in unrouted["remedy"] and "key" not in unrouted["remedy"]


def test_a_host_with_no_common_version_is_named(cluster):
    a, b = cluster.daemons("a", "b", security="insecure")
    listener = cluster.host("future").listen(PORT)
    asking = a.cli("doctor", "--json", "future")
    # Answer with the Hello of a real daemon, but for its oldest and newest version.
    connection, real = cluster.keep(listener.accept()[0]), a.connect(b.address)
    real.sendall(connection.recv(4096))
    hello = real.recv(4096)
    assert hello.count(MAGIC + b"\2\2") == 1
    connection.sendall(hello.replace(MAGIC + b"\2\2", MAGIC + b"\7\10"))
    [host] = findings(asking, 1)["host"]
    assert "versions 7 to 8" in host["message"] and "version 2" in host["message"]
    assert "Upgrade" in host["remedy"]


def test_500_hosts_get_an_answer_each_though_many_are_silent(cluster):
    a, b, dead = cluster.daemons("a", "b", "dead")
    dead.unplug()
    a.set_names(*(f"{(b if n % 2 else dead).address} n{n}" for n in range(500)))
    found = doctor(a, "n[0-499]", timeout="2s", status=1)["host"]
    assert [finding["status"] for finding in found] == ["failed", "ok"] * 250


def test_hosts_come_from_a_file_and_the_default_root_is_always_asked(cluster):
    [a] = cluster.daemons("a", default_root="head")
    cluster.daemons("b")
    hostfile = cluster.folder / "hostfile"
    hostfile.write_text("b slots=2\na slots=2\n")
    found = doctor(a, hostfile=hostfile, timeout="2s", status=1)["host"]
    verdicts = {finding["host"]: finding["status"] for finding in found}
    assert verdicts == {"b": "ok", "a": "ok", "head": "failed"}
    assert a.cli("doctor", "--json", "n[1-").json(2)["error"] == "invalid_argument"


def test_an_own_name_that_is_odd_is_mentioned(cluster):
    [a] = cluster.daemons("a")
    for names, status, text in [
        (["127.0.1.1 a"], "ok", "127.0.1.1, a loopback address"),
        (["10.77.0.99 a"], "warning", "not this host's"),
        (["fe80::1 a"], "warning", "only link-local"),
        ([], "warning", "does not resolve"),
    ]:
        a.set_names(*names)
        [name] = doctor(a)["name"]
        assert name["status"] == status and text in name["message"]


def test_a_resolver_that_never_answers_does_not_hang_it(cluster):
    [a] = cluster.daemons("a")
    a.set_names()
    with a.network():
        cluster.keep(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", 53))
    assert "no answer in 2s" in doctor(a, timeout="2s")["name"][0]["message"]


def test_small_limits_and_a_loopback_port_are_warnings(cluster):
    a = cluster.host("a")
    a.start_daemon(wrapper=["prlimit", "--nofile=512"], listen="127.0.0.1")
    found = findings(
        a.spawn("prlimit", "--nofile=64", "--memlock=2097152", CLI, "doctor", "--json"), 0
    )
    messages = [f["message"] for each in found.values() for f in each if f["status"] == "warning"]
    for text in "512 files", "64 files", "2 MiB", "no other host can reach":
        assert any(text in message for message in messages), text


def test_it_shows_the_job_that_a_launcher_describes(cluster):
    [a] = cluster.daemons("a")
    assert "no launcher" in doctor(a)["launcher"][0]["message"]
    torchrun = {"RANK": 3, "WORLD_SIZE": 8, "MASTER_ADDR": "head", "MASTER_PORT": 29500}
    given, job = (finding["message"] for finding in doctor(a, env=torchrun)["launcher"])
    assert "rank 3 (RANK), size 8 (WORLD_SIZE)" in given and "root head (MASTER_ADDR)" in given
    assert "rank 3 of 8" in job and "root head" in job
    _, broken = doctor(a, env=torchrun | {"RANK": "three"})["launcher"]
    assert broken["status"] == "warning" and "three" in broken["remedy"]
    mpi = {"OMPI_COMM_WORLD_RANK": 0, "OMPI_COMM_WORLD_SIZE": 2, "RDMA_RENDEZVOUS_JOB": "j"}
    assert "no root" in doctor(a, env=mpi)["launcher"][1]["message"]
