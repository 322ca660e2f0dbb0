"""A job outlives its daemons, and an admin can drain one."""

import pytest

from harness import PORT, needs_other_users, results, wait_until
from harness.scripted_rank import exchange_round, running_job, values
from harness.wire import mesh_hello


def wait_until_given_up(host, peer):
    def has_no_link():
        return all(link["peer"] != peer.name for link in host.status()["links"])

    wait_until(has_no_link, f"{host.name} to give up {peer.name}")


@pytest.mark.parametrize("how", ["stop", "kill"])
@pytest.mark.parametrize("which", ["r", "b", "rabc"])
def test_a_restart_between_calls_is_invisible(cluster, which, how):
    hosts = cluster.daemons("r", "a", "b", "c")
    ranks = running_job([*hosts[1:], hosts[2]], root="r")
    restarting = [host for host in hosts if host.name in which]
    for _ in range(2):
        for host in restarting:
            getattr(host.daemon, how)()
        for host in restarting:
            host.daemon.restart()
        exchange_round(ranks, "again")
        values([rank.barrier() for rank in ranks])
    assert values([rank.wait_for_loss(0) for rank in ranks]) == [[]] * 4
    hosts[0].wait_for_job("job", state="idle", rounds=5, missing=[])


@pytest.mark.parametrize("how", ["stop", "kill"])
@pytest.mark.parametrize("which", ["a", "b", "abc"])
def test_a_restart_while_ranks_wait_is_invisible(cluster, which, how):
    hosts = cluster.daemons("a", "b", "c", peer_timeout="5m")
    ranks = running_job(hosts)
    for r in 0, 1:
        ranks[r].exchange(r)
    hosts[0].wait_for_job("job", missing=[2])
    restarting = [host for host in hosts if host.name in which]
    for host in restarting:
        getattr(host.daemon, how)()
    for host in restarting:
        host.daemon.restart()
    hosts[0].wait_for_job("job", missing=[2])
    ranks[2].exchange(2)
    assert values(ranks) == [[0, 1, 2]] * 3


@pytest.mark.parametrize("how", ["pause", "unplug"])
@pytest.mark.parametrize("victim", [0, 1])
def test_an_outage_longer_than_peer_timeout_is_invisible_if_nobody_waits(cluster, victim, how):
    hosts = cluster.daemons("a", "b", "c", peer_timeout="2s", idle_timeout="1s")
    ranks = running_job(hosts)
    host = hosts[victim]
    host.daemon.pause() if how == "pause" else host.unplug()
    wait_until_given_up(hosts[1 - victim], host)
    host.daemon.resume() if how == "pause" else host.plug()
    exchange_round(ranks, "after")
    assert values([rank.wait_for_loss(0) for rank in ranks]) == [[]] * 3
    assert not any("loss" in host.daemon.log for host in hosts)


def test_an_idle_job_does_not_keep_pinging(cluster):
    a, b = cluster.daemons("a", "b", peer_timeout="2s")  # so five pings a second
    running_job([a, b])

    def messages_after(idle_ms):
        wait_until(lambda: a.status()["links"][0]["idle_ms"] > idle_ms, "an idle link")
        (link,) = a.status()["links"]
        return link["messages_sent"] + link["messages_received"]

    before = messages_after(400)
    assert messages_after(1600) - before <= 4  # the last acknowledgements may come late


def test_a_barrier_that_one_rank_has_passed_passes_for_one_whose_daemon_was_killed(cluster):
    a, b = cluster.daemons("a", "b", peer_timeout="5m")
    passes, waits = running_job([a, b])
    waits.barrier()
    a.wait_for_job("job", missing=[0])
    b.unplug()  # so that the root does not notice
    b.daemon.kill()
    passes.barrier().value()
    passes.leave()
    b.plug()
    b.daemon.restart()
    waits.value()
    waits.barrier().failure("peer_failed", [0])


def test_a_crash_elsewhere_does_not_take_a_subgroups_first_barrier_from_a_slow_host(cluster):
    a, b, c = cluster.daemons("a", "b", "c", peer_timeout="5m")
    ranks = running_job([a, b, c])
    values([rank.split(0) for rank in ranks])
    for rank in ranks[1:]:
        rank.barrier()
    wait_until(lambda: b.wait_for_job("job/0")["missing"] == [0], "both to have arrived")
    b.unplug()
    values([ranks[0].barrier(), ranks[2]])
    c.daemon.kill()
    c.daemon.restart()
    b.plug()
    ranks[1].value()
    exchange_round(ranks)


def test_a_timeout_after_a_restart_still_names_the_rank_and_its_host(cluster):
    hosts = cluster.daemons("a", "b", "late")
    ranks = running_job(hosts)
    for host in hosts:
        host.daemon.restart()
    for rank in ranks[:2]:
        rank.set_timeout(3000)
        rank.barrier()
    for rank in ranks[:2]:
        assert "rank 2 (late) never arrived" in rank.failure("timeout", [2]).message


@pytest.mark.parametrize("root", ["a", "mock"])
def test_a_daemon_of_another_version_is_waited_for_and_named(cluster, root):
    a, other = cluster.daemons("a", "mock", security="insecure", peer_timeout="2s")
    stays, _ = running_job([a, other], root=root)
    other.daemon.stop()
    listener = other.listen(PORT)
    listener.settimeout(0.05)
    stays.set_timeout(5000)
    stays.barrier()

    def greet_until_it_gives_up():
        try:
            cluster.keep(listener.accept()[0]).sendall(mesh_hello(1, 1))
        except (TimeoutError, ConnectionError):
            pass
        return stays.poll()

    answer = wait_until(greet_until_it_gives_up, "the timeout")
    assert answer.error == "timeout" and "Upgrade the daemon on mock" in answer.message


def test_a_stopped_daemon_reads_differently_from_a_death(cluster):
    hosts = cluster.daemons("a", "b", "c", peer_timeout="1s")
    ranks = running_job(hosts)
    hosts[1].daemon.stop()
    ranks[2].process.kill()
    wait_until(lambda: len(ranks[0].wait_for_loss().value()) == 2, "both losses")
    assert ranks[0].wait_for_loss(0).value() == [[1, "host_lost"], [2, "died"]]


def test_a_rank_that_dies_while_its_daemon_is_away_is_found_dead(cluster):
    a, b = cluster.daemons("a", "b", peer_timeout="5m")
    ranks = running_job([a, b, b])
    b.daemon.kill()
    ranks[2].process.kill()
    b.daemon.restart()
    assert ranks[0].wait_for_loss().value() == [[2, "died"]]
    ranks[1].barrier().failure("peer_failed", [2])


def test_drain_refuses_new_jobs_and_waits_for_those_that_are_only_rooted_there(cluster):
    root, a = cluster.daemons("root", "a")
    ranks = running_job([a, a], root="root")
    drain = root.cli("drain")
    drain.wait_for_output('waiting for 1 job: "job"')
    assert root.status()["draining"]
    assert "being drained" in root.cli("doctor").expect(1).out
    for host in root, a:
        host.barrier("new", 0, 1, root="root").failure(6, "denied", "root", "drain")
    root.cli("drain", "--json", timeout="10ms").failure(3, "timeout", '"job"')

    exchange_round(ranks, "while draining")
    assert drain.running
    for rank in ranks:
        rank.leave()
    assert "has no jobs" in drain.expect(0).out
    root.cli("drain", "--undo").expect(0)
    assert a.exchange("new", 0, 1, 7, root="root").json() == [7]


def test_a_job_that_is_forming_may_finish_during_a_drain(cluster):
    a, b = cluster.daemons("a", "b")
    first = b.exchange("job", 1, 2, 1, root="a")
    a.wait_for_job("job", missing=[0])
    drain = a.cli("drain")
    drain.wait_for_output("waiting for 1 job")
    assert results([a.exchange("job", 0, 2, 0), first]) == [[0, 1]] * 2
    drain.expect(0)


def test_only_root_may_drain(cluster):
    needs_other_users()
    (a,) = cluster.daemons("a")
    a.cli("drain", "--json", uid=1234).failure(6, "denied", "only root")
    assert not a.status()["draining"]
