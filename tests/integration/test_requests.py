"""Requests with ids: several under way on one connection, and what an older side cannot do."""

from harness import wait_until
from harness.scripted_rank import exchange_round, join_all
from harness.wire import (
    COMMITTED,
    FAILURE,
    GET_STATUS,
    HELLO,
    RESULT,
    STATUS_REPLY,
    call_exchange,
    frame,
    join_mesh,
    mesh_hello,
    number,
    read_frame,
    sized,
)

WELCOME, ANSWER = 40, 41


def tagged(request_id, request, join=0, needs=0):
    return frame(b"\x0a" + b"".join(map(number, (request_id, needs, join))) + sized(request[4:]))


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
        if reply[0] != COMMITTED:
            found[body[1]] = reply
    return found


def test_a_client_that_asks_is_told_the_daemons_features(cluster):
    (a,) = cluster.daemons("a")
    client = a.connect_to_daemon()
    client.sendall(frame(b"\1\1\1\1"))
    assert read_frame(client)[:3] == bytes([WELCOME]) + number(1 | 2 | 4 | 8 | 32 | 64 | 128)


def test_several_ranks_and_requests_share_a_connection(cluster):
    (a,) = cluster.daemons("a")
    client = a.connect_to_daemon()
    client.sendall(
        HELLO
        + tagged(1, join_mesh(b"job", 0, 2, ticket=1))
        + tagged(2, join_mesh(b"job", 1, 2, ticket=2))
        + tagged(3, call_exchange(b'"zero"'), join=1)
        + tagged(4, GET_STATUS)
    )
    assert answers(client, 1)[4][0] == STATUS_REPLY
    client.sendall(tagged(5, call_exchange(b'"one"'), join=2))
    outcomes = answers(client, 2)
    assert outcomes[3] == outcomes[5]
    assert outcomes[3][0] == RESULT and b'"zero"' in outcomes[3] and b'"one"' in outcomes[3]

    client.sendall(tagged(6, frame(b"\5\0"), join=2) + tagged(7, call_exchange(b"0"), join=1))
    assert b"rank 1 (a) left" in answers(client, 1)[7]


def test_every_rank_of_a_connection_gets_a_large_result(cluster):
    (a,) = cluster.daemons("a")
    client = a.connect_to_daemon()
    client.sendall(HELLO)
    for rank in range(12):
        client.sendall(tagged(1 + rank, join_mesh(b"job", rank, 12, ticket=rank)))
        client.sendall(tagged(50 + rank, call_exchange(bytes(10_000), kind=0), join=1 + rank))
    assert answers(client, 12) == {50 + rank: bytes([RESULT, 0]) for rank in range(12)}


def test_a_bad_request_with_an_id_costs_only_itself(cluster):
    (a,) = cluster.daemons("a", max_payload="1KiB")
    client = a.connect_to_daemon()
    client.sendall(
        HELLO
        + tagged(1, join_mesh(b"job", 0, 2))
        + tagged(2, call_exchange(b"0"), join=1)
        + tagged(3, GET_STATUS, needs=1 << 40)
        + tagged(4, frame(b"\x1f"))
        + tagged(5, frame(b"\2\x7f"))
        + tagged(6, call_exchange(bytes(100_000), kind=0), join=1)
        + tagged(7, join_mesh(b"job", 5, 2))
    )
    refusals = answers(client, 5)
    causes = {3: b"Upgrade the daemon", 4: b"Upgrade", 5: b"cut short", 6: b"max-pay", 7: b"rank 5"}
    for request_id, cause in causes.items():
        assert refusals[request_id][0] == FAILURE and cause in refusals[request_id]
    assert a.exchange("job", 1, 2, 1).json() == [0, 1]
    assert answers(client, 1)[2][0] == RESULT


def test_closing_a_connection_releases_all_that_it_held(cluster):
    (a,) = cluster.daemons("a")
    cluster.host("dark").unplug()
    others = [a.connect_to_daemon() for _ in range(3)]
    client = a.connect_to_daemon()
    probe = frame(b"\x09\1" + sized(sized(b"dark") + b"\0") + number(600_000))
    client.sendall(HELLO + tagged(1, probe))
    for j, other in enumerate(others):
        job = b"job%d" % j
        other.sendall(HELLO + join_mesh(job, 1, 2, ticket=2) + call_exchange(b"1"))
        client.sendall(tagged(10 + j, join_mesh(job, 0, 2)))
        client.sendall(tagged(20 + j, call_exchange(b"0"), join=10 + j))
    answers(client, 3)
    client.close()
    for other in others:
        while read_frame(other)[0] != RESULT:
            pass
        other.sendall(call_exchange(b"1"))
        assert b"rank 0 (a) died" in read_frame(other)
        other.close()
    wait_until(lambda: a.metric("quota_memory_bytes") == a.metric("jobs") == 0, "the release")


def test_a_message_that_cannot_be_decoded_fails_its_job_and_not_the_link(cluster):
    (a,) = cluster.daemons("a", security="insecure", peer_timeout="5m")
    bystanders = join_all([a, a], job="bystanders")
    rank = a.exchange("job", 0, 2, 0)
    peer = a.connect(a.address)
    sent = []

    def carry(message):
        sent.append(message)
        peer.sendall(frame(b"\4" + number(len(sent)) + b"\0" + sized(message)))

    def await_message(kind):
        while (body := read_frame(peer))[0] != 4 or kind not in body[4:6]:
            pass
        return body

    peer.sendall(mesh_hello(1, 1) + frame(b"\2\1\0"))
    name = sized(b"\0" + sized(b"job"))
    carry(b"\x10" + name + b"\1" + sized(sized(b"\1\0\1") + b"\2\x09\1\0\0"))
    job_id = first_number(await_message(32).partition(name)[2])
    carry(b"\x30" + job_id + b"\xff")
    rank.failure(2, "unsupported", "cannot understand", "mock", "Upgrade")

    carry(b"\x22" + name + sized(b"\1\1"))  # a Challenge, which is still answered
    await_message(18)
    assert a.metric("links_made_total") == 1
    exchange_round(bystanders)
