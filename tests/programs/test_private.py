"""`exec --private` on hosts that have no daemon. launchers/ has it under Slurm and Open MPI."""

import os
import signal
from pathlib import Path

import pytest
from harness import results, wait_until

EXCHANGE = 'rdma-rendezvous exchange --data "[$RDMA_RENDEZVOUS_RANK, \\"$(hostname)\\"]"'
HOLD = "echo $RDMA_RENDEZVOUS_ROOT; exec cat"


@pytest.fixture
def home(cluster):
    (cluster.folder / "home").mkdir()
    return cluster.folder / "home"


@pytest.fixture
def hosts(cluster, home):
    # An earlier test's tasks were killed, and their keepers stop its daemons only afterwards.
    wait_until(lambda: not processes("rdma-rendezvousd"), "the end of earlier daemons")
    made = [cluster.host(name) for name in "ab"]
    for host in made:
        (host.folder / "tmp").mkdir()
    return made


def task(host, rank, size, script, *options, job="j", **variables):
    env = {"HOME": host.cluster.folder / "home", "TMPDIR": host.folder / "tmp"} | variables
    words = ["--private", "--job", job, "--rank", rank, "--size", size, *options]
    return host.cli("exec", *words, "--", "sh", "-c", script, env=env)


def launch(placement, script, *options, **keywords):
    size = len(placement)
    return [task(host, r, size, script, *options, **keywords) for r, host in enumerate(placement)]


def vectors(placement):
    return [[[rank, host.name] for rank, host in enumerate(placement)]] * len(placement)


def processes(word):
    """The live ones with that word in their command line."""
    found = []
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if word.encode() in entry.read_bytes():
                found.append(int(entry.parent.name))
        except OSError:
            pass
    return found


def holds_files(pid):
    try:
        return bool(os.listdir(f"/proc/{pid}/fd"))
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return False


def leftovers(hosts):
    files = [path for host in hosts for path in (host.folder / "tmp").iterdir()]
    files += (hosts[0].cluster.folder / "home").glob("*/key?*")
    return files + processes("rdma-rendezvousd")


def root_of(rank):
    rank.wait_for_output("\n")
    return rank.out.strip()


@pytest.mark.parametrize("options", [[], ["--root", "b"], ["--root", "b:17477"]], ids=str)
def test_many_tasks_share_one_daemon_a_host_and_leave_only_the_key(hosts, home, options):
    placement = hosts * 4
    ranks = launch(placement, f"{EXCHANGE}; read line; true", *options)
    for rank in ranks:
        rank.wait_for_output("\n")
    assert len(processes("rdma-rendezvousd")) == 2
    for rank in ranks:
        rank.close_input()
    assert results(ranks) == vectors(placement)
    assert leftovers(hosts) == []
    key = home / ".rdma-rendezvous/key"
    assert [path.stat().st_mode & 0o777 for path in (key.parent, key)] == [0o700, 0o600]


def test_the_daemons_talk_over_tls_with_a_key_for_each_launch(hosts):
    def key_of(job):
        ranks = launch(hosts, "rdma-rendezvous doctor | grep -o 'links use key .*'", job=job)
        (key,) = {rank.expect(0).out for rank in ranks}
        return key

    assert key_of("one") != key_of("two")


def test_a_launch_on_one_host_makes_no_key_and_opens_no_port(hosts, home):
    ranks = launch([hosts[0]] * 2, "rdma-rendezvous status --json", "--root", "localhost")
    assert [status["security"] for status in results(ranks)] == ["closed"] * 2
    assert list(home.iterdir()) == []


def test_a_port_that_another_launch_holds_is_passed_over(hosts):
    usual = results(launch(hosts, 'echo \\"$RDMA_RENDEZVOUS_ROOT\\"', "--root", "a"))[0]
    other = launch(hosts, HOLD, "--root", usual, job="other")
    assert root_of(other[0]) == usual
    ranks = launch(hosts, f"{EXCHANGE}; [ $RDMA_RENDEZVOUS_ROOT != {usual} ]", "--root", "a")
    assert results(ranks) == vectors(hosts)


def test_a_port_that_was_asked_for_and_is_taken_is_an_error(hosts):
    hosts[0].listen(17477)
    rank = task(hosts[0], 0, 2, "true", "--root", "a:17477")
    assert "17477: Address already in use" in rank.expect(4).err
    assert leftovers(hosts) == []


def test_the_roots_daemon_outlives_its_own_tasks(hosts):
    a, b = hosts
    pair = "rdma-rendezvous exchange --job pair --size 2 --data 7 --rank"
    early = task(a, 0, 2, "echo $$", "--root", "a")
    late = task(b, 1, 2, f"read line; {pair} 0 >/dev/null & {pair} 1", "--root", "a")
    command = root_of(early)
    wait_until(lambda: not Path(f"/proc/{command}").exists(), "the end of rank 0's command")
    late.close_input()
    assert late.json() == [7, 7]
    early.expect(0)
    assert leftovers(hosts) == []


def test_a_task_that_fails_does_not_wait_for_the_others(hosts):
    failing, other = launch(hosts, "[ $RDMA_RENDEZVOUS_RANK = 1 ] || exit 7; exec cat")
    failing.expect(7)
    assert other.running
    other.close_input()
    other.expect(0)
    assert leftovers(hosts) == []


def test_one_script_launches_several_times(hosts):
    once = "rdma-rendezvous exec --private --job j --size 3 --rank $0 -- rdma-rendezvous barrier"
    env = {"HOME": hosts[0].cluster.folder / "home"}
    ranks = [
        host.spawn("sh", "-ec", f"for i in 1 2 3 4; do {once}; done", rank, env=env)
        for rank, host in enumerate([*hosts, hosts[0]])
    ]
    assert [rank.expect(0).err for rank in ranks] == [""] * 3


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGKILL])
def test_a_signal_reaches_the_command_and_nothing_stays(hosts, number):
    ranks = launch(hosts, HOLD)
    for rank in ranks:
        root_of(rank)
    for rank in ranks:
        rank.signal(number)
    assert [rank.status for rank in ranks] == [-9 if number == 9 else 128 + number] * 2
    wait_until(lambda: not leftovers(hosts), "the keepers to clean up")


@pytest.mark.parametrize("daemon_has_stopped", [False, True])
def test_the_next_launch_removes_what_a_killed_keeper_left(hosts, daemon_has_stopped):
    a, _ = hosts
    live = task(a, 0, 1, "echo up; read line; rdma-rendezvous barrier", job="live")
    root_of(live)
    living = set(processes("rdma-rendezvousd"))
    root_of(task(a, 0, 1, HOLD, job="doomed"))
    doomed = processes("doomed")
    for pid in doomed:
        os.kill(pid, signal.SIGSTOP)  # or the keeper could begin to clean up after the task
    if daemon_has_stopped:
        (daemon,) = set(processes("rdma-rendezvousd")) - living
        words = Path(f"/proc/{daemon}/cmdline").read_text().split("\0")
        os.unlink(words[words.index("--socket") + 1])
        os.kill(daemon, signal.SIGKILL)
        wait_until(lambda: daemon not in processes("rdma-rendezvousd"), "the daemon's stop")
    for pid in doomed:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not any(map(holds_files, doomed)), "the end of the keeper")
    wait_until(lambda: len(processes("rdma-rendezvousd")) == 1, "the end of its daemon")
    assert len(list((a.folder / "tmp").iterdir())) == 2
    task(a, 0, 1, "true").expect(0)
    live.close_input()
    live.expect(0)
    assert leftovers(hosts) == []


@pytest.mark.parametrize(
    "present, options, phrase",
    [
        (0, ["--hosts", "a,b"], "rank 1 (b)"),
        (1, ["--hosts", "a,b"], "the root, a (with rank 0), has no private daemon"),
        (1, [], "rank 0 never said where it is"),
    ],
)
def test_a_task_that_never_starts_is_named(hosts, present, options, phrase):
    rank = task(hosts[present], present, 2, "echo ran", "--json", "--timeout", "1s", *options)
    assert rank.failure(3, "timeout", phrase)["missing"] == [1 - present]
    assert leftovers(hosts) == []


def test_hosts_that_share_no_home_need_one_key_and_a_root(hosts):
    a, b = hosts
    holding = task(a, 0, 2, EXCHANGE, "--root", "a", HOME=a.folder)
    wait_until(lambda: processes("rdma-rendezvousd"), "the root's daemon")
    stranger = task(b, 1, 2, EXCHANGE, "--root", "a", "--timeout", "1s", HOME=b.folder)
    assert f"with the same key in {b.folder}/.rdma-rendezvous/key" in stranger.expect(3).err
    copy = ["--key-file", a.folder / ".rdma-rendezvous/key"]
    joining = task(b, 1, 2, EXCHANGE, "--root", "a", *copy, HOME=b.folder)
    assert results([holding, joining]) == vectors(hosts)


def test_a_wrong_key_is_named_even_after_the_root_has_given_up(hosts):
    a, b = hosts
    stranger = task(b, 1, 2, EXCHANGE, "--root", "a", "--timeout", "6s", HOME=b.folder)
    wait_until(lambda: processes("rdma-rendezvousd"), "the stranger's daemon")
    root = task(a, 0, 2, EXCHANGE, "--root", "a", "--timeout", "2s", HOME=a.folder)
    assert "only while a rank runs there" in root.expect(3).err
    assert "has another cluster key" in stranger.expect(3).err and "?" not in stranger.err


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGALRM, signal.SIGRTMIN + 2])
def test_the_daemons_outlast_a_signal_to_every_process_that_the_ranks_survive(hosts, number):
    """Rank 0, on the root, has ended by then."""
    a, b = hosts
    early = task(a, 0, 2, "echo $$", "--root", "a", job="signalled")
    script = f"trap '' {int(number)}; echo up; read line; rdma-rendezvous store add n 1 --store s"
    late = task(b, 1, 2, script, "--root", "a", job="signalled")
    command = root_of(early)
    wait_until(lambda: not Path(f"/proc/{command}").exists(), "the end of rank 0's command")
    root_of(late)
    for pid in processes("signalled") + processes("rdma-rendezvousd"):
        os.kill(pid, number)
    if number == signal.SIGTERM:
        early.wait_for_output("another signal ends that")
    late.write(b"\n")
    assert late.expect(0).out == "up\n1\n"
    early.expect(0)
    assert leftovers(hosts) == []


def test_a_second_signal_ends_the_wait_for_the_other_ranks(hosts):
    early, late = launch(hosts, "echo $$; [ $RDMA_RENDEZVOUS_RANK = 0 ] || cat")
    command = root_of(early)
    wait_until(lambda: not Path(f"/proc/{command}").exists(), "the end of rank 0's command")
    wait_until(lambda: early.signal(signal.SIGINT) or not early.running, "the end of rank 0")
    early.expect(0)
    late.close_input()
    late.expect(0)


def test_a_launch_inside_a_launch_has_its_own_root(hosts):
    inner = "rdma-rendezvous exec --private --job inner -- rdma-rendezvous barrier"
    assert [rank.expect(0).err for rank in launch(hosts, inner)] == [""] * 2


@pytest.mark.parametrize("names", [[], ["127.0.1.1 a"]], ids=["unknown", "taken for its own"])
def test_rank_0_is_found_by_address_where_its_name_is_no_use(hosts, names):
    a, b = hosts
    b.set_names(*names)
    for host in hosts:
        host.shell("ip address add 172.17.0.1/32 dev lo")  # as a container bridge has
    assert results(launch(hosts, EXCHANGE)) == vectors(hosts)


def test_a_root_that_no_spelling_reaches_is_named_after_it_has_given_up(hosts):
    a, b = hosts
    b.set_names()
    a.filter_input(f"ip saddr {b.address} reject", f"ip6 saddr {b.address6} reject")
    late = task(b, 1, 2, "true", "--timeout", "6s")
    wait_until(lambda: processes("rdma-rendezvousd"), "its daemon")
    task(a, 0, 2, "true", "--timeout", "2s").expect(3)
    assert "the name a does not resolve on b" in late.expect(3).err


def test_when_the_roots_last_rank_has_crashed_it_is_named_and_no_service_is(hosts):
    a, b = hosts
    crashed = task(a, 0, 2, "kill -9 $$", "--root", "a")
    script = "read line; rdma-rendezvous store get k --store s --timeout 1s"
    other = task(b, 1, 2, script, "--root", "a")
    crashed.expect(137)
    other.close_input()
    assert "rank 1 failed after rank 0 (a) had failed" in other.expect(3).err
    assert "ranks on that host have all ended" in other.err and "?" not in other.err


def test_a_key_that_others_can_read_is_refused(hosts, cluster):
    key = cluster.key_file()
    key.chmod(0o644)
    rank = task(hosts[0], 0, 2, "true", RDMA_RENDEZVOUS_KEY_FILE=key)
    assert f"chmod 600 {key}" in rank.expect(2).err


@pytest.mark.parametrize(
    "words, status, phrase",
    [
        ("--private --socket s -- true", 2, "exclude each other"),
        ("--key-file k -- true", 2, "add --private"),
        ("--private -- no-such-program", 127, 'cannot run "no-such-program"'),
        ("--private", 2, "COMMAND"),
    ],
)
def test_bad_usage_is_explained(hosts, words, status, phrase):
    rank = hosts[0].cli("exec", "--job", "j", "--rank", 0, "--size", 1, *words.split())
    assert phrase in rank.expect(status).err


def test_the_error_for_a_missing_daemon_points_here(hosts):
    hosts[0].barrier("j", 0, 1).failure(4, "no_daemon", "rdma-rendezvous exec --private")


def test_the_error_for_the_daemon_of_an_ended_launch_names_no_service(hosts):
    socket = task(hosts[0], 0, 1, "echo $RDMA_RENDEZVOUS_SOCKET").expect(0).out.strip()
    late = hosts[0].barrier("j", 0, 1, socket=socket)
    assert "systemctl" not in late.failure(4, "no_daemon", "a launch's private daemon")["message"]
