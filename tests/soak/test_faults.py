"""Exchanges go on while daemons and ranks are killed and stopped, and the network fails.

A job that fails is shrunk, or its dead ranks are replaced. Jobs also grow, evict a rank that hangs,
and are split into equal halves. No vector may be wrong, no job may have two successors, no call may
pass its deadline, no daemon may crash, and afterwards memory and descriptors are back at their
level. RDZV_SOAK_EXCHANGES sets how many exchanges must succeed on every rank, and RDZV_SOAK_SEED
the choice of jobs and faults (their timing still varies):

    RDZV_SOAK_EXCHANGES=10000 tests/harness/run tests/soak -s
"""

import itertools
import os
import random
import signal
import threading
import time
from collections import Counter, namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from harness import SANITIZED, SLACK, wait_until
from harness.scripted_rank import ScriptedRank, exchange_round
from harness.waiting import PATIENCE
from harness.wire import network_file

EXCHANGES = int(os.environ.get("RDZV_SOAK_EXCHANGES", 400))
SEED = int(os.environ.get("RDZV_SOAK_SEED", 1))
LONGEST_RUN = 120 + EXCHANGES / 5
TIMEOUT_MS = 2500
EVICTING_MS = TIMEOUT_MS + 15_000  # the deadline of a shrink that evicts
PEER_TIMEOUT = 1.5
LINGER = 60  # seconds for which a root keeps a job's losses, for a host that may come back
DRIVERS = 4
ERRORS = {"timeout", "peer_failed", "no_daemon", "cancelled"}
# A host that is cut off cannot withdraw the claims of the last attempt under the same name.
FIRST_ROUND_ERRORS = ERRORS | {"duplicate_rank", "mismatch"}
PAIRWISE_ERRORS = ERRORS | {"io"}
# Under faults, a shrink that evicts may also hit a rank that is only late.
EVICTION_ERRORS = ERRORS | {"evicted"}
CHANGES = "shrinks", "replacements", "growths", "evictions", "even splits"
VIEW = "hosts", "previous_ranks", "previous_rounds"

Tag = namedtuple("Tag", "driver attempt turn")


class Soak:
    def __init__(self, hosts):
        self.hosts = hosts
        self.counts = Counter()
        self.latest_ms = 0  # the longest that any call took
        self.ranks = set()  # those that a fault may hit
        self.stops = Counter()  # a stopped process cannot keep a deadline
        self.lock = threading.Lock()
        self.splitting = threading.Lock()
        self.over = threading.Event()

    def count(self, what):
        with self.lock:
            self.counts[what] += 1

    def pause(self, choice):
        """Mostly within what a link survives, and sometimes past it."""
        self.over.wait(choice.choice([0.05, 0.2, 0.4, 1.5]) * PEER_TIMEOUT)

    def some_rank(self, choice):
        with self.lock:
            return choice.choice(list(self.ranks)) if self.ranks else None

    # Faults

    def kill_daemon(self, choice):
        host = choice.choice(self.hosts[2:])  # two daemons live throughout, to show any leak
        host.daemon.kill()
        self.pause(choice)
        host.daemon.restart()

    def restart_daemon(self, choice):
        choice.choice(self.hosts[2:]).daemon.restart()

    def stop_daemon(self, choice):
        daemon = choice.choice(self.hosts).daemon
        daemon.pause()
        self.pause(choice)
        daemon.resume()

    def kill_rank(self, choice):
        if rank := self.some_rank(choice):
            rank.process.signal(signal.SIGKILL)

    def cancel_rank(self, choice):
        if rank := self.some_rank(choice):
            rank.cancel()

    def stop_rank(self, choice):
        if rank := self.some_rank(choice):
            self.stops[rank] += 1
            rank.process.signal(signal.SIGSTOP)
            self.pause(choice)
            rank.process.signal(signal.SIGCONT)

    def unplug(self, choice):
        host = choice.choice(self.hosts)
        host.unplug()
        self.pause(choice)
        host.plug()

    def filter(self, choice, host, *rules):
        host.filter_input(*rules)
        self.pause(choice)
        host.filter_input()

    def cut_one_link(self, choice):
        host, other = choice.sample(self.hosts, 2)
        self.filter(
            choice, host, f"ip saddr {other.address} drop", f"ip6 saddr {other.address6} drop"
        )

    def drop_packets(self, choice):
        self.filter(choice, choice.choice(self.hosts), "numgen random mod 100 < 20 drop")

    def reset_links(self, choice):
        rule = "meta l4proto tcp numgen random mod 100 < 10 reject with tcp reset"
        self.filter(choice, choice.choice(self.hosts), rule)

    @contextmanager
    def apart(self, halves):
        """By routes, which the other faults leave alone."""

        def change(verb):
            for host, other in halves, halves[::-1]:
                addresses = other.address, other.address6
                host.shell("; ".join(f"ip route {verb} blackhole {each}" for each in addresses))

        with self.splitting:
            change("add")
            try:
                yield
            finally:
                change("delete")

    def inject(self):
        choice = random.Random(SEED)
        faults = [
            self.kill_daemon,
            self.restart_daemon,
            self.stop_daemon,
            self.kill_rank,
            self.cancel_rank,
            self.stop_rank,
            self.unplug,
            self.cut_one_link,
            self.drop_packets,
            self.reset_links,
        ]
        deadline = time.monotonic() + LONGEST_RUN
        needed = {"exchanges": EXCHANGES, "rounds of faults": 1} | dict.fromkeys(CHANGES, 1)
        while any(self.counts[what] < count for what, count in needed.items()):
            for fault in choice.sample(faults, len(faults)):
                assert time.monotonic() < deadline, f"too few exchanges succeed: {self.counts}"
                if self.over.wait(choice.uniform(0.02, 0.2)):
                    return
                fault(choice)
                self.count(f"fault {fault.__name__}")
            self.count("rounds of faults")

    # Jobs

    def collect(self, rank, errors=ERRORS, timeout_ms=TIMEOUT_MS):
        answer = rank.answer_unless_dead()
        if answer is None:
            assert rank.process.status == -signal.SIGKILL, f"a rank crashed: {rank.process}"
            self.count("calls by ranks that were killed")
            return None
        if not self.stops[rank]:
            if timeout_ms == TIMEOUT_MS:
                self.latest_ms = max(self.latest_ms, answer.ms)
            assert answer.ms < timeout_ms + 500 + SLACK * 1000, answer
        assert answer.error is None or answer.error in errors, answer
        self.count(f"calls: {answer.error or 'ok'}")
        return None if answer.error else answer

    def play_round(self, ranks, tag, choice, pairwise):
        size = len(ranks)
        kind = "exchange" if pairwise else choice.choice(["exchange"] * 3 + ["each", "barrier"])
        padding = "x" * choice.choice([0, 0, 0, 100, 3000, 70_000])
        given = [f"{tag} from {r} {padding}" for r in range(size)]
        targets = [choice.sample(range(size), 2) for _ in ranks]
        for r in choice.sample(range(size), size):
            if kind == "exchange":
                ranks[r].exchange(given[r])
            elif kind == "each":
                ranks[r].each({to: f"to {to} {given[r]}" for to in targets[r]})
            else:
                ranks[r].barrier()
        errors = PAIRWISE_ERRORS if pairwise else ERRORS if tag.turn else FIRST_ROUND_ERRORS
        answers = [self.collect(rank, errors) for rank in ranks]
        for me, answer in enumerate(answers):
            addressed = [[r, f"to {me} {given[r]}"] for r in range(size) if me in targets[r]]
            expected = {"exchange": given, "each": addressed, "barrier": None}[kind]
            assert answer is None or answer.value == expected, f"rank {me} of {tag} is wrong"
        succeeded = "barriers" if kind == "barrier" else "exchanges"
        self.count(succeeded if all(answers) else "failed rounds")
        return all(answers)

    def places(self, ranks, callers, *allowed):
        """In the successor, by old rank, of those callers that get one."""
        answers = {old: self.collect(ranks[old], *allowed) for old in callers}
        return {old: answer.value for old, answer in answers.items() if answer and answer.value}

    def enter(self, what, ranks, places, newcomers, hung=()):
        """Gives the successor's ranks, if all of them have got it. `newcomers` are by their new
        rank, and have called its first barrier."""
        views = {repr([place[key] for key in VIEW]) for place in places.values()}
        assert len(views) <= 1, f"there are several successors: {views}"
        alive = sum(rank.process.running and rank not in hung for rank in ranks)
        for old, place in places.items():
            assert place["previous_ranks"][place["rank"]] == old
            assert 2 * sum(r is not None for r in place["previous_ranks"]) >= alive
        successor = [ranks[old].barrier() for old in places]
        entered = [self.collect(rank) for rank in successor + list(newcomers.values())]
        members = {place["rank"]: ranks[old] for old, place in places.items()} | newcomers
        if not all(entered) or not places:
            self.count(f"failed {what}")
            return None
        assert sorted(members) == list(range(len(next(iter(places.values()))["hosts"])))
        self.count(what)
        return [members[r] for r in sorted(members)]

    def recover(self, ranks, job, choice, started):
        dead = [r for r, rank in enumerate(ranks) if not rank.process.running]
        replacing = dead and choice.random() < 0.4
        newcomers = {}
        for r in dead if replacing else []:
            newcomers[r] = ScriptedRank(choice.choice(self.hosts))
            newcomers[r].start_join(rank=r, timeout=TIMEOUT_MS, replace=1, **job)
        started += newcomers.values()
        joined = {r: rank.barrier() for r, rank in newcomers.items() if self.collect(rank)}
        for rank in ranks:
            rank.replace() if replacing else rank.shrink()
        places = self.places(ranks, range(len(ranks)))
        return self.enter("replacements" if replacing else "shrinks", ranks, places, joined)

    def grow(self, ranks, job, choice, started):
        """Newcomers name the job's first root. Ranks that get no successor ask for one again."""
        waiting = [ScriptedRank(choice.choice(self.hosts)) for _ in range(choice.randint(1, 2))]
        started += waiting
        for rank in waiting:
            rank.start_join(job=job["job"], root=job["root"], timeout=TIMEOUT_MS, grow=1)
        for rank in ranks:
            rank.grow(len(waiting), len(waiting))
        places = self.places(ranks, range(len(ranks)))
        what = "growths" if len(places) == len(ranks) else "shrinks after a grow"
        others = [old for old, rank in enumerate(ranks) if old not in places and rank.shrink()]
        places |= self.places(ranks, others)
        taken = [rank.describe() for rank in waiting if self.collect(rank)]
        newcomers = {rank.value()["rank"]: rank.barrier() for rank in taken}
        return self.enter(what, ranks, places, newcomers)

    def evict(self, ranks, choice):
        """The rank that hangs wakes once there is a successor, and must get nowhere."""
        hung = choice.choice(ranks)
        callers = [old for old, rank in enumerate(ranks) if rank is not hung and rank.shrink(True)]
        places = self.places(ranks, callers, EVICTION_ERRORS, EVICTING_MS)
        assert all(ranks.index(hung) not in place["previous_ranks"] for place in places.values())
        hung.barrier()
        successor = self.enter("evictions", ranks, places, {}, [hung])
        assert not self.collect(hung, EVICTION_ERRORS | {"mismatch"}), "it passed a barrier alone"
        return successor

    def split_evenly(self, ranks, halves):
        with self.apart(halves):
            places = self.places([rank.shrink() for rank in ranks], range(len(ranks)))
            half = places and 2 * len(next(iter(places.values()))["hosts"]) == len(ranks)
            return self.enter("even splits" if half else "shrinks", ranks, places, {})

    def run_turns(self, ranks, job, tag, choice, halves):
        """Adds the processes that it starts to `ranks`."""
        members, pairwise = list(ranks), "network" in job
        for turn in range(choice.choice([1, 3, 10, 30])):
            luck = choice.random() if turn and not pairwise else 1
            if luck < 0.03:
                choice.choice(members).process.kill()
            if halves and turn == 1:
                members = self.split_evenly(members, halves)
            elif 0.03 <= luck < 0.06 and len(members) < 8:
                members = self.grow(members, job, choice, ranks)
            elif 0.06 <= luck < 0.07:
                members = self.evict(members, choice)
            elif not self.play_round(members, tag._replace(turn=turn), choice, pairwise):
                if pairwise or not turn:
                    return
                members = self.recover(members, job | {"size": len(members)}, choice, ranks)
            if not members or len(members) < 2:
                return
            with self.lock:
                self.ranks.update(members)

    def run_job(self, driver, attempt, choice):
        """A driver reuses one name, so that attempts would mix if they could."""
        placement = choice.choices(self.hosts, k=choice.randint(2, 7))
        kind = choice.random()
        pairwise = kind < 0.15
        halves = choice.sample(self.hosts, 2) if kind > 0.92 else None
        if halves:
            placement = halves * choice.randint(1, 3)
        if pairwise:
            # That protocol cannot tell attempts apart, so each has ports of its own.
            job = {"network": network_file(placement, 10_000 + 5000 * driver + 8 * (attempt % 600))}
        else:
            job = {
                "job": f"job{driver}",
                "size": len(placement),
                "root": choice.choice(halves or self.hosts).name,
            }
        ranks = [ScriptedRank(host) for host in placement]
        for r, rank in enumerate(ranks):
            rank.start_join(rank=r, timeout=TIMEOUT_MS, **job)
        if all([self.collect(rank) for rank in ranks]):
            with self.lock:
                self.ranks.update(ranks)
            self.run_turns(ranks, job, Tag(driver, attempt, 0), choice, halves)
        with self.lock:
            self.ranks.difference_update(ranks)
        for rank in ranks:
            rank.process.close_input()
        for rank in ranks:
            assert rank.process.status in (0, -signal.SIGKILL), rank.process
            rank.process.out_file.write_text("")
        self.count("pairwise jobs" if pairwise else "mesh jobs")

    def drive(self, driver):
        choice = random.Random(f"{SEED} {driver}")
        for attempt in itertools.count():
            if self.over.is_set():
                return
            self.run_job(driver, attempt, choice)

    def run(self):
        with ThreadPoolExecutor(DRIVERS + 1) as pool:
            tasks = [pool.submit(self.drive, driver) for driver in range(DRIVERS)]
            tasks.append(pool.submit(self.inject))
            for task in tasks:
                task.add_done_callback(lambda _: self.over.set())
        for task in tasks:
            task.result()


def wait_for_zero(hosts, *gauges):
    for host, gauge in itertools.product(hosts, gauges):
        what = f"{gauge} to reach 0 on {host.name}"
        wait_until(lambda: host.metric(gauge) == 0, what, LINGER + PATIENCE)


def settle(hosts):
    """With no fault, every name must work at every root. That also ends the groups that never
    formed, which a root would keep for a minute. Then the daemons must forget everything."""
    wait_for_zero(hosts, "jobs", "links")
    ranks = [ScriptedRank(host) for host in hosts]
    for driver, root in itertools.product(range(DRIVERS), hosts):
        for r, rank in enumerate(ranks):
            rank.join(job=f"job{driver}", rank=r, size=len(ranks), root=root.name)
        exchange_round(ranks, "x" * 70_000)
    for rank in ranks:
        rank.process.close_input()
    wait_for_zero(hosts, "jobs", "links", "quota_memory_bytes", "history_memory_bytes")


def test_exchanges_under_faults(cluster):
    settings = {"peer_timeout": PEER_TIMEOUT, "idle_timeout": "2s", "history_time": "1s"}
    # A job's root decides whether to relay, so both schedules are used.
    hosts = [
        cluster.daemons(f"n{i}", radix=2, relay_limit=["1MiB", 0][i % 2], **settings)[0]
        for i in range(5)
    ]
    settle(hosts)
    before = [(host.daemon.descriptors(), host.daemon.memory()) for host in hosts]

    soak = Soak(hosts)
    start = time.monotonic()
    soak.run()
    print(
        f"\nseed {SEED}, {time.monotonic() - start:.0f} s; "
        f"the longest call took {soak.latest_ms} ms of {TIMEOUT_MS}"
    )
    for what, count in sorted(soak.counts.items()):
        print(f"{count:8} {what}")
    assert soak.counts["failed rounds"] > 0, "the faults hit nothing"

    settle(hosts)
    for host, (descriptors, memory) in zip(hosts, before):
        daemon = host.daemon
        wait_until(lambda: daemon.descriptors() <= descriptors, f"{host.name}'s descriptors")
        print(
            f"{host.name}: descriptors {descriptors} -> {daemon.descriptors()},"
            f" resident KiB {memory >> 10} -> {daemon.memory() >> 10}"
        )
        # The sanitizer keeps freed memory aside, and instead reports leaks when the daemon stops.
        assert SANITIZED or daemon.memory() < memory + (8 << 20)
