"""Queue pairs between processes that meet by name."""

import re

from guests import on_all, until

ROOT = "export RDMA_RENDEZVOUS_ROOT=node1"


class Program:
    """Runs in a guest until it is killed."""

    def __init__(self, guest, label, command):
        self.guest = guest
        self.stem = f"/run/{label}"
        guest.start(f"{ROOT}; echo $BASHPID >{self.stem}.pid; exec {command} >{self.stem}.out")

    def wait_for(self, text, times=1):
        self.guest.wait_for(f"[[ $(grep -cs '{text}' {self.stem}.out) -ge {times} ]]")

    def queue_pairs(self):
        listing = self.guest.run(f"rdma resource show qp pid $(<{self.stem}.pid)").out
        return set(re.findall(r"lqpn (\d+) .*type RC", listing))

    def kill(self):
        return self.guest.run(f"kill -9 $(<{self.stem}.pid); cat {self.stem}.out").out


def test_workers_find_two_servers_and_either_side_may_crash(a, b):
    first = Program(a, "first", "example-server a")
    early = Program(b, "early", "example-worker")
    second = Program(b, "second", "example-server b")
    late = Program(a, "late", "example-worker")
    for worker in early, late:
        worker.wait_for("read", 2)
    first.wait_for("has queue pair", 2)
    both = first.queue_pairs()

    assert sorted(re.findall(r'read "(.*)" from pid \d+ on (.*)', early.kill())) == [
        ("a block of servers/a", "node1"),
        ("a block of servers/b", "node2"),
    ]
    for server in first, second:
        server.wait_for("on node2 has gone")
    left = first.queue_pairs()
    assert len(both) == 2 and len(left) == 1

    second.kill()
    again = Program(b, "again", "example-server b")
    late.wait_for("a block of servers/b", 2)
    assert "servers/b has gone" in late.kill()
    again.kill()
    assert f"on node2 has gone: freeing queue pair {min(both - left)}\n" in first.kill()


def test_a_listener_goes_on_when_its_address_is_removed_and_added(a, b):
    address = "10.79.0.${HOSTNAME#node}/24 dev eth0"
    own_gid = "grep -ls 0a4f:000${HOSTNAME#node} /sys/class/infiniband/rxe0/ports/1/gids/*"
    there = "env RDMA_RENDEZVOUS_GID_SUBNET=10.79.0.0/24"
    has_gid = until(f'[[ $({own_gid}) ]]')
    on_all((a, b), f"ip address add {address}; {has_gid}")
    try:
        server = Program(a, "moved", f"{there} example-server moved")
        workers = [Program(b, "before", f"{there} example-worker")]
        workers[0].wait_for("a block of servers/moved")
        before = a.run(f"{own_gid} || true").out
        a.run(f"ip address del {address}; {until(f'[[ ! $({own_gid}) ]]')}")
        a.run(f"ip address add {address}; {has_gid}")
        assert a.run(f"{own_gid} || true").out != before
        workers.append(Program(b, "after", f"{there} example-worker"))
        workers[1].wait_for("a block of servers/moved")
        for program in server, *workers:
            program.kill()
    finally:
        on_all((a, b), f"ip address del {address}")


def test_two_peers_dial_each_other_at_once(a, b):
    left = a.start(f"{ROOT}; verbs-peer left right 2")
    right = b.start(f"{ROOT}; verbs-peer right left 2")
    assert (left.expect().out, right.expect().out) == ("right\n" * 4, "left\n" * 4)


def test_a_server_tells_a_peer_why_it_is_refused_and_goes_on(a):
    server = Program(a, "strict", "example-server strict")
    refused = a.run(f"{ROOT}; verbs-peer odd servers/strict 2", status=5)
    assert "queue_pairs is 1 on node1, but 2 for pid" in refused.err
    stray = a.run(f"{ROOT}; rdma-rendezvous connect servers/strict --store example --data 1", 5)
    assert "not a list of RDMA endpoints" in stray.err
    assert server.queue_pairs() == set() and server.kill() == "listening as servers/strict\n"
