"""`status --hosts`, and the log's lines on jobs."""

import re

from harness import needs_other_users, results, wait_until
from harness.scripted_rank import running_job
from harness.wire import network_file

ALICE, BOB = 1501, 1502


def jobs_by_host(report):
    return {entry["host"]: entry["jobs"] for entry in report["hosts"]}


def test_a_host_with_no_rank_shows_the_cluster_with_pids(cluster):
    head, a, b = cluster.daemons("head", "n1", "n2")
    running = running_job([a, b, b], job="idle")
    waiting = b.exchange("late", 1, 2, "rkey", root="n1")
    a.wait_for_job("late")
    a.cli("store", "set", "k", "--data=1", store="cache", root="n2").expect(0)

    report = head.cli("status", "--json", hosts="n[1-2],n1").json()
    found = {
        (host, job["name"]): [(each["rank"], each["pid"]) for each in job["processes"]]
        for host, jobs in jobs_by_host(report).items()
        for job in jobs
    }
    pids = [rank.process.pid for rank in running]
    assert found == {
        ("n1", "idle"): [(0, pids[0])],
        ("n2", "idle"): [(1, pids[1]), (2, pids[2])],
        ("n1", "late"): [],
        ("n2", "late"): [(1, waiting.pid)],
    }
    assert [set(entry) - {"host"} for entry in report["hosts"]] == [set(head.status())] * 2

    (cluster.folder / "hosts").write_text("head\nn1 slots=4\nn2\n")
    table = head.cli("status", hostfile=cluster.folder / "hosts").expect(0).out
    [key] = head.status()["keys"]
    assert len(re.findall(rf"^\w+ +ok +[\d.]+ +\w+ +{key}$", table, re.M)) == 3, table
    assert re.search(rf"^idle +0 +n2 +3 +idle .* 1:{pids[1]},2:{pids[2]} ", table, re.M), table
    assert re.search(r"^cache +0 +n2 ", table, re.M) and "rkey" not in table


def test_users_see_only_their_own_jobs_on_other_hosts(cluster):
    needs_other_users()
    head, a = cluster.daemons("head", "a")
    for uid in ALICE, BOB:
        a.barrier("train", 0, 2, uid=uid)
        a.wait_for_job("train", uid=uid)
    for asker, owners in (ALICE, [ALICE]), (1503, []), (0, [ALICE, BOB]):
        report = head.cli("status", "--json", hosts="a", uid=asker).json()
        assert sorted(job["uid"] for job in jobs_by_host(report)["a"]) == owners


def test_each_host_that_gives_no_status_is_named_with_its_cause(cluster):
    head, _, hung = cluster.daemons("head", "fine", "hung")
    cluster.host("absent")
    stranger = cluster.host("stranger")
    stranger.start_daemon("--key-file", cluster.key_file("another.key"), security="closed")
    hung.daemon.pause()
    hosts = "fine,absent,stranger,hung,nowhere"
    as_json, as_text = (head.cli("status", *f, hosts=hosts, timeout="2s") for f in (["--json"], []))
    causes = {entry["host"]: entry.get("message") for entry in as_json.json(1)["hosts"]}
    assert list(causes) == hosts.split(",") and causes.pop("fine") is None
    assert all(causes.values())
    for host, phrase in ("absent", "refuses"), ("stranger", "key"):
        assert phrase in causes[host]
    assert "4 of 5 hosts gave no status" in as_text.expect(1).err
    assert re.search(r"^absent +unknown .*refuses", as_text.out, re.M)


def test_more_hosts_than_one_request_holds(cluster):
    head, a = cluster.daemons("head", "a")
    head.set_names(*(f"{a.address} n{n}" for n in range(1030)))
    report = head.cli("status", "--json", hosts="n[0-1029]", timeout="30s").json()
    assert [(each["host"], each["name"]) for each in report["hosts"]] == [
        (f"n{n}", "a") for n in range(1030)
    ]


def lines_on_jobs(host, count):
    def found():
        lines = re.findall(r"^.*\) (?:started|ended|failed).*$", host.daemon.log, re.M)
        return lines if len(lines) >= count else None

    return wait_until(found, f"{count} lines on jobs")


def test_the_root_logs_one_line_when_a_job_starts_and_one_when_it_ends(cluster):
    a, b = cluster.daemons("a", "b")
    results([host.exchange("good", r, 2, "rkey", root="a") for r, host in enumerate((a, b))])
    start, end = lines_on_jobs(a, 2)
    title = re.search(r'job "good" \(uid 0, id \w{16}\)', start)[0]
    assert start.endswith(f"{title} started: 2 ranks on a, b")
    assert re.search(rf"{re.escape(title)} ended after [\d.]+s and 1 call$", end)

    running_job([a, b], job="bad")[1].process.kill()
    assert re.search(r'"bad" .* failed after .*: rank 1 \(b\) died', lines_on_jobs(a, 4)[3])
    assert len(lines_on_jobs(a, 4)) == 4 and "started" not in b.daemon.log
    assert "rkey" not in a.daemon.log and "first from" not in a.daemon.log


def test_each_rank_of_a_pairwise_job_is_logged_on_its_host(cluster):
    hosts = cluster.daemons("a", "b")
    network = network_file(hosts)
    results([h.cli("exchange", network=network, rank=r, data=r) for r, h in enumerate(hosts)])
    for rank, host in enumerate(hosts):
        start, end = lines_on_jobs(host, 2)
        assert f"rank {rank} of the pairwise job" in start and "ended after" in end
