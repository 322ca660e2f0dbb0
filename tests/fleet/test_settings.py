"""One configuration for every node, and finding out whether a node is as it should be."""

import os
import signal
from pathlib import Path

import pytest

from harness import DAEMON, cannot_run, needs_other_users, results, wait_until

FOLDER = "/etc/rdma-rendezvous"


def doctor(host, status, **options):
    report = host.cli("doctor", "--json", **options).json(status)
    return {finding["check"]: finding for finding in report["checks"]}


@pytest.mark.parametrize(
    "listen, expected",
    [
        ("eth0", ["{0.address}:7477", "[{0.address6}]:7477"]),
        ("10.77.0.0/16:7000 10.77.0.0/24:7000", ["{0.address}:7000"]),
        ("fd77::/64, 10.77.0.0/24", ["[{0.address6}]:7477", "{0.address}:7477"]),
    ],
)
def test_listen_takes_an_interface_or_a_network(cluster, listen, expected):
    hosts = cluster.daemons("a", "b", listen=listen, allow="10.77.0.0/24 fd77::/64")
    for host in hosts:
        assert host.status()["listening"] == [each.format(host) for each in expected]
    ranks = [host.exchange("job", r, 2, r, root="a") for r, host in enumerate(hosts)]
    assert results(ranks) == [[0, 1]] * 2


@pytest.mark.parametrize(
    "listen, cause",
    [("ib0", "no such interface"), ("10.9.0.0/16", "in that network"), ("spare", "is down")],
)
def test_listen_that_matches_nothing_is_refused(cluster, listen, cause):
    a = cluster.host("a")
    a.shell("ip link add spare type veth peer name spare2; ip address add 10.9.0.1/16 dev spare")
    for flags, status in (["--check-config"], 2), ([], 1):
        refused = a.start_daemon(*flags, listen=listen, wait=False).expect_exit().expect(status)
        assert f"cannot listen on {listen}: " in refused.err and cause in refused.err


def test_a_change_that_needs_a_restart_shows_until_it_is_taken_back(cluster):
    [a] = cluster.daemons("a", listen="eth0")

    def reload(text):
        (a.folder / "config").write_text(text)
        a.daemon.process.signal(signal.SIGHUP)

    reload("listen = eth0:7000\n")
    assert '"listen"' in wait_until(lambda: a.status()["restart_due"], "a restart to be due")
    assert "A restart is due" in a.cli("status").expect(0).out
    assert "a restart is due" in a.cli("status", hosts="a").expect(0).out
    assert '"listen"' in doctor(a, 1, require="restart")["restart"]["message"]
    assert a.metric("restart_due") == 1
    reload("listen = eth0\n")
    wait_until(lambda: a.status()["restart_due"] is None, "no restart to be due")
    a.shell("ip address add 10.78.0.1/24 dev eth0")
    assert "new address" in wait_until(lambda: a.status()["restart_due"], "a restart to be due")


def test_an_admin_says_what_must_hold(cluster):
    [a], [keyless] = cluster.daemons("a"), cluster.daemons("keyless", security="closed")
    assert doctor(keyless, 0)["key"]["status"] == "warning"
    found = doctor(keyless, 1, require="key, port")
    assert found["key"]["status"] == found["port"]["status"] == "failed"
    doctor(a, 0, require="daemon,key,port,restart,drain")
    assert "was not checked" in doctor(a, 1, require="host")["host"]["message"]

    a.cli("drain").expect(0)
    doctor(a, 1)
    assert {"drain", "name"} & set(doctor(a, 0, ignore="drain,name")) == set()
    a.cli("doctor", "--json", require="keys").failure(2, "invalid_argument", "they are daemon, ")
    a.cli("doctor", "--json", require="key", ignore="key").failure(2, "invalid_argument", "both")


def test_a_node_with_no_device_fails_if_rdma_is_required(cluster):
    if any(Path("/sys/class/infiniband").glob("*")):
        cannot_run("this machine has an RDMA device")
    [a] = cluster.daemons("a")
    assert doctor(a, 0)["rdma"]["status"] == "warning"
    assert doctor(a, 1, require="rdma")["rdma"]["status"] == "failed"


@pytest.fixture
def node(cluster):
    """A host with a sound key and configuration where the service reads them."""
    needs_other_users()
    host = cluster.host("a")
    host.shell(
        f"""umask 022; mkdir etc; mount -t tmpfs -o mode=755 tmpfs etc; mkdir etc/rdma-rendezvous
        cp -P /etc/ld.so.cache /etc/passwd etc; mount --bind etc /etc
        rdma-rendezvous keygen {FOLDER}/key; echo radix = 8 >{FOLDER}/rdma-rendezvous.conf"""
    )
    assert host.spawn(DAEMON, "--check-config").expect(0).out == "the configuration is valid\n"
    return host


@pytest.mark.parametrize(
    "damage, cause",
    [
        ("chmod 644 key", f"{FOLDER}/key is open to other users"),
        ("echo nonsense >key", f"{FOLDER}/key has text"),
        ("chmod 600 *.conf", f"chmod a+r {FOLDER}/rdma-rendezvous.conf"),
        ("chmod 700 .", f"chmod a+x {FOLDER}"),
    ],
)
def test_check_config_judges_what_the_service_will_read(node, damage, cause):
    node.shell(f"cd {FOLDER}; {damage}")
    assert cause in node.spawn(DAEMON, "--check-config").expect(2).err


def test_check_config_says_what_it_could_not_check_and_takes_a_named_file_as_it_is(node):
    assert "only root can check" in node.spawn(DAEMON, "--check-config", uid=1501).expect(0).out
    config = f"{FOLDER}/rdma-rendezvous.conf"
    node.shell(f"echo key-file = {FOLDER}/key >>{config}")
    node.spawn(DAEMON, "--check-config").expect(0)
    os.makedirs("/run/systemd/system")
    assert "Remove key-file" in node.spawn(DAEMON, "--check-config").expect(2).err
    os.removedirs("/run/systemd/system")
    node.shell(f"chmod 600 {config}")
    node.spawn(DAEMON, "--check-config", "--config", config).expect(0)
