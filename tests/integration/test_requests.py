"""Requests with ids: several under way on one connection."""

from harness import wait_until
from harness.wire import (
    COMMITTED,
    FAILURE,
    GET_STATUS,
    HELLO,
    MEMBERS,
    RESULT,
    STATUS_REPLY,
    call_exchange,
    frame,
    join_mesh,
    number,
    read_frame,
    read_outcome,
    sized,
)

ANSWER = 41


def tagged(request_id, request):
    return frame(b"\x0a" + b"".join(map(number, (request_id, 0, 0))) + sized(request[4:]))


def first_number(data):
    """Its bytes."""
    return data[: 1 + next(i for i, byte in enumerate(data) if byte < 0x80)]


def answers(client, count):
    """The next outcomes, by the id of their request."""
    found = {}
    while len(found) < count:
        body = read_frame(client)
        assert body[0] == ANSWER
        start = 2 + len(first_number(body[2:]))
        reply = body[start:]
        if reply[0] not in (COMMITTED, MEMBERS):
            found[body[1]] = reply
    return found


def test_a_query_passes_a_call_that_waits(cluster):
    (a,) = cluster.daemons("a")
    client = a.connect_to_daemon()
    client.sendall(HELLO + join_mesh(b"job", 0, 2))
    client.sendall(tagged(3, call_exchange(b'"zero"')) + tagged(4, GET_STATUS))
    assert answers(client, 1)[4][0] == STATUS_REPLY
    assert a.exchange("job", 1, 2, "one").json() == ["zero", "one"]
    outcome = answers(client, 1)[3]
    assert outcome[0] == RESULT and b'"zero"' in outcome and b'"one"' in outcome


def test_a_bad_request_with_an_id_costs_only_itself(cluster):
    (a,) = cluster.daemons("a", max_payload="1KiB")
    client = a.connect_to_daemon()
    client.sendall(
        HELLO
        + join_mesh(b"job", 0, 2)
        + tagged(2, call_exchange(b"0"))
        + tagged(4, frame(b"\x1f"))
        + tagged(5, frame(b"\2\x7f"))
        + tagged(6, call_exchange(bytes(100_000), kind=0))
        + tagged(7, join_mesh(b"job", 5, 2))
    )
    refusals = answers(client, 4)
    causes = {4: b"Upgrade", 5: b"cut short", 6: b"max-pay", 7: b"only once"}
    for request_id, cause in causes.items():
        assert refusals[request_id][0] == FAILURE and cause in refusals[request_id]
    assert a.exchange("job", 1, 2, 1).json() == [0, 1]
    assert answers(client, 1)[2][0] == RESULT


def test_closing_a_connection_releases_all_that_it_held(cluster):
    (a,) = cluster.daemons("a")
    cluster.host("dark").unplug()
    client = a.connect_to_daemon()
    probe = frame(b"\x09\1" + sized(sized(b"dark") + b"\0") + number(600_000))
    client.sendall(HELLO + tagged(1, probe))
    other = a.connect_to_daemon()
    other.sendall(HELLO + join_mesh(b"job", 1, 2, ticket=2) + call_exchange(b"1"))
    client.sendall(join_mesh(b"job", 0, 2) + tagged(2, call_exchange(b"0")))
    answers(client, 1)
    client.close()
    while read_frame(other)[0] != RESULT:
        pass
    other.sendall(call_exchange(b"1"))
    assert b"rank 0 (a) died" in read_frame(other)
    other.close()
    wait_until(lambda: a.metric("quota_memory_bytes") == a.metric("jobs") == 0, "the release")


def test_large_commitments_fail_only_the_client_that_makes_them(cluster):
    (a,) = cluster.daemons("a")
    clients = [a.connect_to_daemon() for _ in range(3)]
    for rank, client in enumerate(clients):
        client.sendall(HELLO + join_mesh(b"job", rank, 3, ticket=1 + rank) + call_exchange(b"0"))
    assert [read_outcome(client)[0] for client in clients] == [RESULT] * 3

    def shrink(successor):
        commitment = sized(number(successor) + sized(bytes(9 << 20)))
        return frame(b"\4\3" + number(60_000) + b"\0\0\0\0\1" + commitment)

    clients[0].sendall(shrink(1))
    a.wait_for_job("job", state="waiting", missing=[1, 2])
    clients[1].sendall(shrink(2))
    refusal = read_outcome(clients[1])
    assert refusal[0] == FAILURE and b"too large" in refusal
    a.wait_for_job("job", state="waiting", missing=[1, 2])
