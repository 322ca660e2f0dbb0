"""`cancel` ends a job in any state, and its ranks learn who did it."""

import pytest

from harness import needs_other_users, results, wait_until
from harness.scripted_rank import exchange_round, running_job
from harness.wire import network_file

ALICE, BOB = 1501, 1502


def cancel(host, name="job", uid=0, **options):
    """Gives the words by which the ranks are told of it."""
    command = host.cli("cancel", name, uid=uid, **options).expect(0)
    assert f'Cancelled job "{name}"' in command.out
    return f"cancelled by uid {uid} (pid {command.pid} on {host.name})"


def wait_until_idle(*hosts):
    for host in hosts:
        wait_until(lambda: host.metric("jobs") == 0, f"{host.name} to have no job")


@pytest.mark.parametrize("where", ["root", "a", "head"])
def test_a_job_that_has_not_started_ends_on_every_host(cluster, where):
    head, root, a, b = hosts = cluster.daemons("head", "root", "a", "b")
    ranks = [host.barrier("job", r, 4, root="root", step="qp") for r, host in enumerate((a, b, b))]
    root.wait_for_job("job", missing=[3])
    a.wait_for_job("job", missing=[3])
    asker = next(host for host in hosts if host.name == where)
    words = cancel(asker, reason="over\x1btime", hosts="root,a,b" if asker is head else None)
    for rank in ranks:
        rank.failure(1, "cancelled", f"{words}: over\\x1btime")
    wait_until_idle(root, a, b)
    assert words in root.daemon.log + a.daemon.log + b.daemon.log
    again = [host.barrier("job", r, 2, root="root", step="qp") for r, host in enumerate((a, b))]
    assert results(again) == [{}, {}]


@pytest.mark.parametrize("where", [0, 2])
def test_ranks_in_a_call_in_a_watch_and_at_work_all_learn_of_it(cluster, where):
    root, a, b = hosts = cluster.daemons("root", "a", "b")
    calling, watching, working = running_job([a, a, b], root="root")
    bystanders = running_job([a, b], job="job2", root="root")
    calling.barrier()
    watching.wait_for_loss()
    root.wait_for_job("job", state="waiting")
    words = cancel(hosts[where])
    b.wait_for_job("job", state="failed", processes=[])
    for rank in calling, watching, working.barrier():
        assert words in rank.failure("cancelled").message
    assert words in working.shrink().failure("cancelled").message
    assert words in b.wait_for_job("job", state="failed")["detail"]
    exchange_round(bystanders)
    for rank in bystanders:
        rank.leave()
    wait_until_idle(*hosts)


def test_a_job_that_is_between_sessions_ends(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = running_job([a, b, b])
    ranks.pop().process.kill()
    ranks[1].barrier().failure("peer_failed")
    ranks[1].shrink()
    b.wait_for_job("job", state="waiting")
    words = cancel(a)
    assert words in ranks[1].failure("cancelled").message
    wait_until_idle(a, b)


def test_a_job_that_is_moving_data_ends(cluster):
    hosts = cluster.daemons("a", "b", "c")
    ranks = running_job(hosts)
    hosts[2].throttle("1mbit")
    for rank in ranks:
        rank.pattern(4 << 20)
    hosts[1].wait_for_job("job", state="exchanging")
    words = cancel(hosts[1])
    hosts[2].throttle(None)
    for rank in ranks:
        answer = rank.answer()
        assert words in (answer if answer.error else rank.barrier().answer()).message
    wait_until_idle(*hosts)


def test_a_rank_whose_daemon_was_away_learns_of_it_on_its_return(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = running_job([a, b])
    b.daemon.kill()
    words = cancel(a)
    b.daemon.restart()
    assert words in ranks[1].barrier().failure("cancelled").message


def test_a_host_that_cannot_reach_the_root_says_so(cluster):
    [a], _ = cluster.daemons("a"), cluster.host("absent")
    rank = a.barrier("job", 0, 2, root="absent")
    a.wait_for_job("job")
    assert "may go on elsewhere: its root has not" in a.cli("cancel", "job").expect(1).err
    rank.failure(1, "cancelled")


def test_a_user_cancels_only_their_own_and_root_chooses_among_users(cluster):
    needs_other_users()
    a, b = cluster.daemons("a", "b")
    alices, bobs = (a.barrier("job", 0, 2, uid=uid) for uid in (ALICE, BOB))
    for uid in ALICE, BOB:
        a.wait_for_job("job", uid=uid)
    for host, hosts in (a, None), (b, "a"):
        host.cli("cancel", "job", "--json", uid=1503, hosts=hosts).failure(1, "not_found")
        theirs = host.cli("cancel", "job", f"--uid={ALICE}", "--json", uid=BOB, hosts=hosts)
        theirs.failure(6, "denied", "only root")
    a.cli("cancel", "job", "--json").failure(2, "invalid_argument", "1501, 1502", "--uid")
    bobs.failure(1, "cancelled", cancel(b, uid=BOB, hosts="a"))
    assert alices.running
    alices.failure(1, "cancelled", cancel(a))
    a.cli("cancel", "job", "--json").failure(1, "not_found")


def test_a_job_with_a_secret_is_cancelled_with_that_or_by_root(cluster):
    needs_other_users()
    [a] = cluster.daemons("a")
    red, blue = ({"RDMA_RENDEZVOUS_SECRET": secret} for secret in ("red", "blue"))
    reds, blues = (a.barrier("job", 0, 2, uid=ALICE, env=env) for env in (red, blue))
    wait_until(lambda: len(a.status()["jobs"]) == 2, "both jobs")
    a.cli("cancel", "job", "--json", uid=ALICE).failure(6, "denied", "has a secret")
    reds.failure(1, "cancelled", cancel(a, uid=ALICE, env=red))
    assert blues.running
    blues.failure(1, "cancelled", cancel(a))


def test_a_pairwise_job_ends_on_the_hosts_that_are_named(cluster):
    a, b, c = cluster.daemons("a", "b", "c")
    network = network_file([a, b, c])
    ranks = [h.cli("barrier", "--json", network=network, rank=r) for r, h in enumerate((a, b))]
    for host in a, b:
        host.wait_for_job(str(network))
    command = c.cli("cancel", network, "--json", hosts="a,b")
    report = command.json(1)
    assert [job["host"] for job in report["cancelled"]] == ["a", "b"] and report["unanswered"] == []
    assert "may go on elsewhere" in command.err
    for rank in ranks:
        rank.failure(1, "cancelled", "cancelled by uid 0")


def test_a_host_that_does_not_answer_is_reported(cluster):
    [a], _ = cluster.daemons("a"), cluster.host("absent")
    rank = a.barrier("job", 0, 2)
    a.wait_for_job("job")
    report = a.cli("cancel", "job", "--json", hosts="a,absent", timeout="1s").json(1)
    assert [each["host"] for each in report["cancelled"] + report["unanswered"]] == ["a", "absent"]
    rank.failure(1, "cancelled")
