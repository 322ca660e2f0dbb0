"""Jobs that shrink, grow, evict and replace under `exec --private`, on hosts with no daemon."""

import os
import shlex
import signal
from pathlib import Path

import pytest
from harness import CLI, wait_until
from harness.manual import Page
from harness.scripted_rank import ScriptedRank, exchange_round, values
from harness.successors import agree, evict, grow, shrink

EXEC = CLI, "exec", "--private", "--job", "job"


@pytest.fixture
def hosts(cluster):
    made = [cluster.host(name) for name in "abcd"]
    for host in made:
        (host.folder / "tmp").mkdir()
    return made


def variables(host):
    return {"HOME": host.cluster.folder, "TMPDIR": host.folder / "tmp"}


def task(host, *options):
    return ScriptedRank(host, under=[*EXEC, *options, "--"], env=variables(host))


def launch(placement, *options):
    options = "--size", len(placement), *(options or ["--root", placement[0].name])
    ranks = [task(host, "--rank", r, *options).start_join() for r, host in enumerate(placement)]
    values(ranks)
    exchange_round(ranks, "first")
    return ranks


def newcomer(host, *options):
    return task(host, "--newcomer", *options).start_join(grow=1)


def command_of(rank):
    children = Path(f"/proc/{rank.process.pid}/task/{rank.process.pid}/children").read_text()
    named = (int(pid) for pid in children.split())
    return next(pid for pid in named if Path(f"/proc/{pid}/comm").read_text() == "scripted-rank\n")


def crash(*ranks):
    """Returns when their tasks have ended, and the daemons of hosts that have no other."""
    for rank in ranks:
        os.kill(command_of(rank), signal.SIGKILL)
    for rank in ranks:
        rank.process.expect(137)


def finish(hosts, ranks):
    for rank in ranks:
        rank.process.close_input()
    for rank in ranks:
        rank.process.expect(0)
    assert [path for host in hosts for path in (host.folder / "tmp").iterdir()] == []


def root_of(place):
    return place["root"].partition(":")[0]


def test_survivors_go_on_when_the_roots_host_has_lost_all_its_ranks_and_its_daemon(hosts):
    a, b, *_ = hosts
    ranks = launch([a, a, b, b])
    crash(*ranks[:2])
    assert list((a.folder / "tmp").iterdir()) == []
    place = shrink(ranks[2:])
    assert (place["previous_ranks"], root_of(place)) == ([2, 3], "b")
    finish(hosts, ranks[2:])


def test_a_successor_moves_off_a_root_that_has_no_survivor(hosts):
    a, b, c, _ = hosts
    leaver, *ranks = launch([a, b, c])
    leaver.leave()
    assert root_of(shrink(ranks)) == "b"
    crash(leaver)
    exchange_round(ranks)
    finish(hosts, ranks)


@pytest.mark.parametrize("where", [["--hosts", "a,b,c"], ["--root", "c"]], ids=str)
def test_newcomers_start_their_own_daemons_and_find_the_job_after_its_root_has_gone(hosts, where):
    a, b, c, d = hosts
    ranks = launch([a, b, c])
    crash(ranks.pop(0))
    shrink(ranks)
    for host in d, a, b:
        waiting = newcomer(host, *where)
        place = grow(ranks, waiting)
        ranks.append(waiting)
    assert place["hosts"] == ["b", "c", "d", "a", "b"]
    finish(hosts, ranks)


def test_the_manuals_command_adds_a_newcomer(hosts):
    *first, last = hosts
    ranks = launch(first)
    recipe = Page("docs/programs/no-root.md").recipe("--newcomer --job")
    words = shlex.split(recipe.replace("train", "job").replace("node[1-3]", "a,b,c"))
    under = [CLI, *words[1:words.index("./app")]]
    waiting = ScriptedRank(last, under=under, env=variables(last)).start_join(grow=1)
    assert grow(ranks, waiting)["hosts"] == list("abcd")
    finish(hosts, [*ranks, waiting])


def test_a_job_can_outlive_all_the_tasks_of_its_launch(hosts):
    a, b, c, d = hosts
    ranks = launch([a, b])
    first = newcomer(c, "--root", "a")
    grow(ranks, first)
    crash(*ranks)
    assert root_of(shrink([first])) == "c"
    second = newcomer(d, "--hosts", "a,b,c")
    assert grow([first], second)["hosts"] == ["c", "d"]
    finish(hosts, [first, second])


def test_a_newcomer_replaces_the_rank_of_the_first_root(hosts):
    a, b, c, d = hosts
    ranks = launch([a, b, c])
    crash(ranks[0])
    ranks[0] = task(d, "--newcomer", "--rank", 0, "--size", 3, "--hosts", "a,b,c")
    for rank in ranks[1:]:
        rank.replace()
    ranks[0].join(replace=1).barrier()
    values(ranks[1:])
    values([ranks[0], *(rank.barrier() for rank in ranks[1:])])
    assert agree(ranks, values([rank.describe() for rank in ranks]))["hosts"] == ["d", "b", "c"]
    finish(hosts, ranks)


def test_a_stopped_rank_on_the_root_is_evicted_and_comes_back(hosts):
    a, b, c, _ = hosts
    hung, *ranks = launch([a, b, c])
    os.kill(command_of(hung), signal.SIGSTOP)
    assert root_of(evict(ranks)) == "b"
    os.kill(command_of(hung), signal.SIGCONT)
    hung.barrier().failure("evicted")
    assert grow(ranks, hung.start_join(grow=1))["hosts"] == ["b", "c", "a"]
    finish(hosts, [*ranks, hung])


def test_the_root_stays_for_a_newcomer_when_all_tasks_have_succeeded(hosts):
    a, b, c, _ = hosts
    ranks = launch([a, b])
    last = newcomer(c, "--root", "a")
    grow(ranks, last)
    for rank in ranks:
        rank.process.close_input()
    ranks[1].process.expect(0)
    wait_until(lambda: last.wait_for_loss().value() == [[0, "left"], [1, "left"]], "both to leave")
    assert ranks[0].process.running
    finish(hosts, [*ranks, last])


def test_a_newcomer_may_be_there_before_the_launch(hosts):
    a, b, *_ = hosts
    waiting = newcomer(b, "--root", "a")
    wait_until(lambda: list(b.folder.glob("tmp/*/socket")), "the newcomer's daemon")
    ranks = launch([a, b])
    assert grow(ranks, waiting)["hosts"] == ["a", "b", "b"]
    finish(hosts, [*ranks, waiting])


def test_a_launch_on_one_host_takes_newcomers_there(hosts):
    ranks = launch([hosts[0]] * 2, "--root", "localhost")
    waiting = newcomer(hosts[0])
    values([*(rank.grow(at_least=1) for rank in ranks), waiting])
    exchange_round([*ranks, waiting])
    finish(hosts, [*ranks, waiting])


@pytest.mark.parametrize(
    "words, status, phrase",
    [
        ("--private --hosts a,b --timeout 300ms", 3, 'found no running launch "job"'),
        ("--private --timeout 300ms", 3, "name them with --hosts"),
        ("--private --torch", 2, "cannot work with --torch"),
        ("", 2, "add --private"),
    ],
)
def test_a_newcomer_is_told_why_it_cannot_join(hosts, words, status, phrase):
    a = hosts[0]
    refused = a.cli("exec", "--newcomer", "--job", "job", *words.split(), "true", env=variables(a))
    assert phrase in refused.expect(status).err
    finish(hosts, [])
