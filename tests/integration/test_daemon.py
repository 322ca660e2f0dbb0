"""Starting and stopping, the socket, and what is closed by default."""

import os
import signal
import socket
from pathlib import Path

import pytest

from harness import CLI, DAEMON, PORT, results, wait_until
from harness.scripted_rank import exchange_round, join_all, values


def works(host):
    return host.exchange("probe", 0, 1, "alive").json() == ["alive"]


def refusal(daemon):
    process = daemon.expect_exit()
    assert process.status > 0, process
    return process.err


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_it_stops_cleanly_with_clients_and_links_open(cluster, number):
    a, b = cluster.daemons("a", "b")
    exchange_round(join_all([a, b]))
    a.connect_to_daemon().sendall(b"\0\0")
    b.connect(a.address)
    a.barrier("waits", 0, 2, root="b")
    b.wait_for_job("waits", missing=[1])
    a.daemon.process.signal(number)
    a.daemon.expect_exit().expect(0)
    assert not a.socket.exists()


def test_a_stale_socket_is_replaced(cluster):
    (a,) = cluster.daemons("a")
    a.daemon.kill()
    assert a.socket.is_socket()
    a.daemon.restart()
    assert works(a)


@pytest.mark.parametrize("paused", [False, True])
def test_a_live_daemon_is_not_displaced(cluster, paused):
    (a,) = cluster.daemons("a", security="closed")
    first = a.daemon
    if paused:
        first.pause()
    assert str(a.socket) in refusal(a.start_daemon(security="closed", wait=False))
    first.resume()
    assert works(a)


def test_of_daemons_started_together_exactly_one_stays(cluster):
    a = cluster.host("a")
    socket.socket(socket.AF_UNIX).bind(str(a.socket))
    rivals = [a.spawn(DAEMON, "--config", "/dev/null", "--socket", a.socket) for _ in range(6)]
    wait_until(lambda: sum(rival.running for rival in rivals) <= 1, "the losers to exit")
    assert works(a)


def test_a_file_in_the_sockets_place_is_left_alone(cluster):
    a = cluster.host("a")
    a.socket.write_text("precious")
    assert str(a.socket) in refusal(a.start_daemon(wait=False))
    assert a.socket.read_text() == "precious"


def test_a_socket_path_that_is_too_long_is_refused_not_cut(cluster):
    a = cluster.host("a")
    a.socket = a.folder / ("s" * 110)
    assert "107" in refusal(a.start_daemon(wait=False))
    assert "107" in a.cli("status").wait().err
    assert not list(a.folder.glob("sss*"))


def test_the_default_socket_needs_no_option(cluster):
    a = cluster.host("a")
    a.socket = cluster.folder.parent / "rdma-rendezvous" / "socket"
    a.start_daemon(security="closed")
    a.spawn("env", "-u", "RDMA_RENDEZVOUS_SOCKET", CLI, "status").expect(0)


def test_a_client_waits_for_a_daemon_that_is_about_to_start(cluster):
    a = cluster.host("a")
    early = a.exchange("job", 0, 1, "early")
    a.start_daemon(security="closed", wait=False)
    assert early.json() == ["early"]


def test_a_mounted_socket_directory_survives_a_restart(cluster):
    a, container = cluster.host("a"), cluster.host("container")
    a.socket = a.folder / "run" / "socket"
    a.socket.parent.mkdir()
    a.start_daemon()
    container.socket = container.folder / "mounted" / "socket"
    container.socket.parent.mkdir()
    container.shell(f"mount --bind {a.socket.parent} {container.socket.parent}")
    assert works(container)
    a.daemon.restart()
    assert works(container)


def test_it_rebinds_its_port_right_after_an_exchange(cluster):
    a, b = cluster.daemons("a", "b")
    for turn in range(3):
        exchange_round(join_all([a, b]), turn)
        a.daemon.restart()


def test_a_taken_port_is_named_and_no_socket_stays(cluster):
    a = cluster.host("a")
    a.listen(PORT)
    assert str(PORT) in refusal(a.start_daemon(wait=False))
    assert not a.socket.exists()


def test_contradictory_or_misspelt_settings_are_refused(cluster):
    a = cluster.host("a")
    assert "insecure" in refusal(a.start_daemon("--insecure", wait=False))
    assert "peer-timout" in refusal(a.start_daemon(peer_timout="3s", wait=False))
    assert "nowhere" in refusal(a.start_daemon("--listen", "nowhere", wait=False))


def test_flags_win_over_the_configuration(cluster):
    a = cluster.host("a")
    a.start_daemon("--name", "flag", "--listen", "127.0.0.1:7001", name="file", listen="0.0.0.0")
    assert (a.status()["name"], a.status()["listening"]) == ("flag", ["127.0.0.1:7001"])


def test_with_no_key_no_port_opens_and_local_jobs_work(cluster):
    (a,) = cluster.daemons("a", security="closed")
    (b,) = cluster.daemons("b")
    assert a.shell("ss -Hltun") == ""
    assert a.status()["security"] == "closed"
    roots = [None, "a", "localhost", a.address]
    ranks = [a.exchange("job", r, 4, r, root=root) for r, root in enumerate(roots)]
    assert results(ranks) == [[0, 1, 2, 3]] * 4
    a.barrier("job", 0, 2, root="b").failure(6, "denied", "key")
    assert a.dials() == 0


def test_payloads_reach_neither_logs_nor_metrics_nor_status(cluster):
    a, b = cluster.daemons("a", "b", log_level="debug", max_payload=100)
    exchange_round(join_all([a, b]), "secret")
    a.exchange("late", 0, 2, "secret", root="b", timeout="200ms").expect(3)
    a.exchange("large", 0, 1, "secret" * 50).expect(6)
    for host in (a, b):
        shown = host.cli("metrics").expect(0).out + host.cli("status", "--json").expect(0).out
        assert "secret" not in shown + host.daemon.log


def test_the_daemon_stores_nothing_on_disk(cluster):
    a, b = cluster.daemons("a", "b")
    before = set(a.folder.iterdir())
    ranks = join_all([a, b])
    assert values(rank.pattern(2 << 20) for rank in ranks) == [[2 << 20] * 2] * 2
    held = [
        os.readlink(link)
        for link in Path(f"/proc/{a.daemon.pid}/fd").iterdir()
        if int(link.name) > 2
    ]
    files = [path for path in held if os.path.isfile(path)]
    on_disk = [path for path in files if a.shell(f"stat -fc %T {path}").strip() != "tmpfs"]
    assert all(os.path.getsize(path) < 100 for path in on_disk)
    assert all(os.path.getsize(path) < 4096 for path in files), "the journal holds no payload"
    assert set(a.folder.iterdir()) == before


def test_an_idle_daemon_uses_no_processor_and_closes_unused_links(cluster):
    a, b = cluster.daemons("a", "b", idle_timeout="1s")
    before = a.daemon.cpu_seconds()
    for rank in [host.barrier("job", r, 2, root="a") for r, host in enumerate([a, b])]:
        rank.expect(0)
    wait_until(lambda: b.shell("sleep 0.2; ss -Htn state established") == "", "the link to close")
    assert a.daemon.cpu_seconds() - before < 0.5
    exchange_round(join_all([a, b]))
