"""The pairwise protocol, against mock peers that send and expect literal bytes."""

import json
import socket
import struct
import time

import pytest

from harness import SLACK, needs_other_users, results, wait_until
from harness.scripted_rank import ScriptedRank, exchange_round, join_all, values
from harness.wire import (
    frame,
    network_file,
    read_exactly,
    read_frame,
    read_until_closed,
    stays_quiet,
)

ZERO = b'\0\0\0\x18{"rank":0,"data":"zero"}'
ONE = b'\0\0\0\x17{"rank":1,"data":"one"}'
TWO = b'\0\0\0\x17{"rank":2,"data":"two"}'
NAMES = ["zero", "one", "two"]


class Bench:
    """One rank of ours on the host "ours". The test plays the others, on "mock"."""

    def __init__(self, cluster):
        self.ours = cluster.daemons("ours", security="closed", max_payload="1MiB")[0]
        self.mock = cluster.host("mock")

    def describe(self, rank, size):
        self.port = 10000 + rank
        self.file = network_file([self.ours if r == rank else self.mock for r in range(size)])
        return self.file

    def start(self, rank, size, **options):
        options.setdefault("data", json.dumps(NAMES[rank]))
        file = self.describe(rank, size)
        return self.ours.cli("exchange", "--json", network=file, rank=rank, **options)

    def dial(self):
        wait_until(lambda: self.ours.is_listening(self.port), "our rank to listen")
        return self.mock.connect(self.ours.address, self.port)

    def visit(self, theirs, ours):
        """As a lower rank."""
        connection = self.dial()
        assert read_exactly(connection, len(ours)) == ours
        connection.sendall(theirs)
        assert read_until_closed(connection) == b""

    def accept(self, listener):
        connection = self.mock.cluster.keep(listener.accept()[0])
        connection.settimeout(listener.gettimeout())
        return connection

    def serve(self, listener, theirs, ours):
        """As a higher rank."""
        connection = self.accept(listener)
        connection.sendall(theirs)
        assert read_until_closed(connection) == ours


@pytest.fixture
def bench(cluster):
    return Bench(cluster)


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def test_a_rank_serves_the_lower_ranks_stops_listening_and_then_dials(bench):
    higher = bench.mock.listen(10002)
    rank = bench.start(1, 3)
    lower = bench.dial()
    assert read_exactly(lower, len(ONE)) == ONE
    assert stays_quiet(higher, 0.3)
    lower.sendall(ZERO)
    connection = bench.accept(higher)
    assert not bench.ours.is_listening(10001)
    assert stays_quiet(connection, 0.3)
    connection.sendall(TWO)
    assert read_until_closed(connection) == ONE
    assert rank.json() == NAMES


def test_higher_ranks_are_dialled_one_at_a_time(bench):
    second = bench.mock.listen(10002)
    rank = bench.start(0, 3)
    wait_until(lambda: bench.ours.dials() > 2, "some refused dials")
    first = bench.accept(bench.mock.listen(10001))
    assert stays_quiet(second, 0.3)
    first.sendall(ONE)
    bench.serve(second, TWO, ZERO)
    assert rank.json() == NAMES


def test_frames_may_come_a_byte_at_a_time_in_any_json_spelling(bench):
    rank = bench.start(1, 2, data='{"lid": 1.10, "qpn": 18446744073709551615}')
    connection = bench.dial()
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    assert read_frame(connection) == b'{"rank":1,"data":{"lid": 1.10, "qpn": 18446744073709551615}}'
    for byte in frame(b' { "data" : [1.0, {"rank": 9}], "extra": 1, "r\\u0061nk": 0 }\n'):
        connection.sendall(bytes([byte]))
    assert '[1.0, {"rank": 9}]' in rank.expect(0).out


def test_a_rank_out_of_range_is_ignored_and_a_duplicate_replaces_with_warnings(bench):
    rank = bench.start(2, 3)
    bench.visit(frame(b'{"rank":10,"data":"far"}'), TWO)
    bench.visit(frame(b'{"rank":2,"data":"itself"}'), TWO)
    bench.visit(frame(b'{"rank":4294967297,"data":"wraps"}'), TWO)
    bench.visit(frame(b'{"rank":1,"data":"first"}'), TWO)
    bench.visit(ONE, TWO)
    bench.visit(ZERO, TWO)
    assert rank.json() == NAMES
    assert "rank 10" in rank.err and "duplicate" in rank.err


STRAYS = {
    "closes at once": b"",
    "cuts a length short": b"\0\1",
    "cuts a body short": b"\0\0\0\x64\0\1",
    "speaks HTTP": b"GET / HTTP/1.1\r\nHost: ours\r\n\r\n",
    "announces 4 GiB": b"\xff\xff\xff\xff",
    "sends an empty frame": b"\0\0\0\0",
    "sends no JSON": frame(b"hello"),
    "sends no rank": frame(b'{"data":1}'),
    "sends no data": frame(b'{"rank":0}'),
    "sends a negative rank": frame(b'{"rank":-1,"data":1}'),
    "nests too deep": frame(b'{"rank":0,"data":' + b"[" * 100_000 + b"]" * 100_000 + b"}"),
}


def test_no_stray_connection_fails_a_listener(bench):
    rank = bench.start(1, 2)
    for what, data in STRAYS.items():
        stray = bench.dial()
        stray.sendall(data)
        stray.shutdown(socket.SHUT_WR)
        read_until_closed(stray)
        assert rank.running, what
    reset(bench.dial())
    bench.visit(ZERO, ONE)
    assert rank.json() == NAMES[:2]


@pytest.mark.parametrize("count", [1, 200])
def test_silent_connections_do_not_stall_a_listener(bench, count):
    rank = bench.start(1, 2, timeout="12s")
    bench.dial()
    for _ in range(count - 1):
        bench.mock.connect(bench.ours.address, bench.port)
    bench.visit(ZERO, ONE)
    assert rank.json() == NAMES[:2]


def test_a_connection_that_comes_early_gets_the_next_rounds_data(bench):
    rank = ScriptedRank(bench.ours).join(network=bench.describe(1, 2), rank=1)
    rank.exchange("one").exchange("next")
    this_round = bench.dial()
    assert read_exactly(this_round, len(ONE)) == ONE
    next_round = bench.dial()
    assert stays_quiet(next_round, 0.1)
    this_round.sendall(ZERO)
    assert rank.value() == ["zero", "one"]
    assert read_frame(next_round) == b'{"rank":1,"data":"next"}'
    next_round.sendall(frame(b'{"rank":0,"data":"again"}'))
    assert rank.value() == ["again", "next"]


@pytest.mark.parametrize("end", [reset, socket.socket.close])
def test_a_dialler_retries_a_connection_that_ends_before_any_frame(bench, end):
    listener = bench.mock.listen(10001)
    rank = bench.start(0, 2)
    for _ in range(3):
        end(bench.accept(listener))
    bench.serve(listener, ONE, ZERO)
    assert rank.json() == NAMES[:2]


def test_a_dialler_neither_probes_nor_abandons_a_slow_listener(cluster):
    bench = Bench(cluster)
    bench.ours.daemon.stop()
    bench.ours.start_daemon(security="closed", peer_timeout="200ms")
    listener = bench.mock.listen(10001)
    rank = bench.start(0, 2, retry_delay="50ms")
    connection = bench.accept(listener)
    assert stays_quiet(connection, 2.5) and stays_quiet(listener, 0)
    connection.sendall(ONE)
    assert read_until_closed(connection) == ZERO
    assert rank.json() == NAMES[:2] and bench.ours.dials() == 1


def test_retries_start_quickly_and_back_off_to_the_retry_delay(bench):
    bench.start(0, 2, timeout="1s").expect(3)
    by_default = bench.ours.dials()
    # Pauses are at least an eighth of the time spent, and 1 ms: 50 dials in a second at the most.
    assert 4 <= by_default <= 50
    bench.start(0, 2, timeout="1s", retry_delay="10ms").expect(3)
    assert 50 < bench.ours.dials() - by_default < 400


@pytest.mark.parametrize("claimed", [0, 2, 9])
def test_a_listener_that_answers_as_another_rank_is_named_and_gets_nothing(bench, claimed):
    listener = bench.mock.listen(10001)
    rank = bench.start(0, 3)
    bench.serve(listener, frame(b'{"rank":%d,"data":1}' % claimed), b"")
    rank.failure(5, "mismatch", f"rank 1 at mock:10001 answered as rank {claimed}")


def test_the_error_for_a_rank_that_is_not_in_the_file(bench):
    file = bench.describe(0, 2)
    run = bench.ours.cli("exchange", "--json", network=file, rank=2, data=1)
    run.failure(2, "invalid_rank", "rank 2", file.name)


@pytest.mark.parametrize(
    "sent, status, error",
    [
        (frame(b'{"rank":1,"data":}'), 2, "bad_json"),
        (frame(b'{"rank":1,"data":"\xff"}'), 2, "bad_json"),
        (b"\0\0\0\x64{", 1, "io"),
        (b"\xff\xff\xff\xff", 6, "too_large"),
    ],
)
def test_the_errors_for_a_listeners_bad_frame(bench, sent, status, error):
    listener = bench.mock.listen(10001)
    rank = bench.start(0, 2)
    connection = bench.accept(listener)
    connection.sendall(sent)
    connection.close()
    assert rank.failure(status, error, "mock:10001")["ranks"] == [1]


def test_the_errors_for_our_own_data(bench):
    (bench.ours.folder / "large").write_text(json.dumps("x" * (1 << 20)))
    bench.start(0, 2, data="{").failure(2, "bad_json")
    bench.start(0, 2, data=None, data_file="large").failure(6, "too_large", "max-payload")
    bench.start(0, 2, data="[1,2]", each=True).failure(2, "unsupported", "pairwise")
    assert bench.ours.dials() == 0


def test_the_error_for_a_port_that_is_taken(bench):
    bench.ours.listen(10001)
    bench.start(1, 2).failure(1, "io", "10001", "in use")
    hasty = bench.start(1, 2, timeout="200ms")
    assert hasty.status != 0 and "in use" in hasty.err


def test_the_error_for_a_rank_started_on_the_wrong_host(bench):
    file = bench.describe(0, 2)
    run = bench.ours.cli("exchange", "--json", network=file, rank=1, data=1, timeout="1s")
    assert run.status != 0 and "mock" in run.err


def test_a_timeout_names_the_lower_ranks_that_never_came(bench):
    rank = bench.start(2, 3, timeout="2s")
    bench.visit(ZERO, TWO)
    wait_until(lambda: bench.ours.status()["jobs"][0]["missing"] == [1], "status to show rank 1")
    assert rank.failure(3, "timeout", "rank 1", "mock")["missing"] == [1]
    assert 2 <= rank.elapsed < 2.5 + SLACK
    assert not bench.ours.is_listening(10002)


def test_a_timeout_names_the_higher_rank_that_refuses(bench):
    report = bench.start(0, 2, timeout="500ms").failure(3, "timeout", "mock:10001", "refuses")
    assert report["missing"] == [1]


def test_a_rank_that_dies_frees_its_port_and_restarts(bench):
    doomed = bench.start(1, 2, data='"old"')
    wait_until(lambda: bench.ours.is_listening(10001), "our rank to listen")
    bench.start(1, 2).failure(5, "duplicate_rank", str(doomed.pid))
    doomed.kill()
    wait_until(lambda: not bench.ours.is_listening(10001), "the port to close")
    rank = bench.start(1, 2)
    bench.visit(ZERO, ONE)
    assert rank.json() == NAMES[:2]


def test_each_fault_of_a_network_file_has_its_own_error(bench):
    for ranks, phrase in [([], "empty"), ([1, 2], "first"), ([0, 2], "gap"), ([0, 1, 1], "twice")]:
        hosts = [
            {"hostname": "ours", "port": 10000 + i, "ibdev": "d", "rankid": rank}
            for i, rank in enumerate(ranks)
        ]
        (bench.ours.folder / "bad.json").write_text(json.dumps({"hosts": hosts}))
        run = bench.ours.cli("barrier", "--json", network="bad.json", rank=0)
        run.failure(2, "invalid_argument", "bad.json", phrase)


@pytest.mark.parametrize("size", [1, 2, 3, 8])
def test_twenty_rounds_among_our_own_ranks(cluster, size):
    hosts = cluster.daemons("a", "b", "c", security="closed")
    placement = [hosts[r * r % 5 % 3] for r in range(size)]
    file = network_file(placement)
    ranks = join_all(placement, network=file)
    for r, rank in enumerate(ranks):
        for turn in range(20):
            rank.exchange([turn, r])
    for turn in range(20):
        assert values(ranks) == [[[turn, r] for r in range(size)]] * size
    peers = placement[-1].cli("peers", "--json", network=file).json()
    assert peers["endpoints"] == [[19, r] for r in range(size)]


def test_a_frame_that_is_held_up_is_not_overtaken_by_the_next_round(cluster):
    a, b = cluster.daemons("a", "b", security="closed")
    first, second = join_all([a, b], network=network_file([a, b]))
    b.filter_input("meta length > 500 drop")
    held_up = "x" * 600
    first.exchange(held_up).exchange("next")
    second.exchange(1).exchange(2)
    time.sleep(2)  # longer than a listener waits before it widens past a silent connection
    b.filter_input()
    assert values([first, second]) == [[held_up, 1]] * 2
    assert values([first, second]) == [["next", 2]] * 2


def test_large_payloads_cross_over_ipv6(cluster):
    hosts = cluster.daemons("a", "b", security="closed")
    for host in hosts:
        host.set_names(*(f"{other.address6} {other.name}" for other in hosts))
    exchange_round(join_all(hosts, network=network_file(hosts)), "x" * 3_000_000)


def test_another_user_cannot_take_a_port_that_is_in_use(cluster):
    needs_other_users()
    (a,) = cluster.daemons("a", security="closed")
    job = {"network": network_file([a, a]), "timeout": "20s"}
    listener = a.cli("exchange", rank=1, data=1, uid=1234, **job)
    wait_until(lambda: a.is_listening(10001), "rank 1 to listen")
    rival = a.cli("exchange", "--json", rank=1, data=2, uid=4321, **{**job, "timeout": "500ms"})
    assert rival.status != 0 and "10001" in rival.err
    assert results([a.cli("exchange", rank=0, data=0, uid=1234, **job), listener]) == [[0, 1]] * 2


def test_the_configuration_can_forbid_the_protocol_a_port_or_a_network(cluster):
    (off,) = cluster.daemons("off", pairwise=False)
    (narrow,) = cluster.daemons("narrow", pairwise_ports="20000-20999")
    (usual,) = cluster.daemons("usual")
    (guarded,) = cluster.daemons("guarded", allow=usual.address)
    for host, port, phrase in [
        (off, 10000, "pairwise"),
        (narrow, 10000, "20000-20999"),
        (usual, 20, "pairwise-ports"),
    ]:
        for rank in (0, 1):
            file = network_file([host, host], port)
            host.cli("barrier", "--json", network=file, rank=rank).failure(6, "denied", phrase)

    first, second = join_all([usual, guarded], network=network_file([usual, guarded]))
    second.exchange(1)
    wait_until(lambda: guarded.is_listening(10001), "rank 1 to listen")
    assert read_until_closed(off.connect(guarded.address, 10001)) == b""
    assert values([first.exchange(0), second]) == [[0, 1]] * 2
