"""A network that silently drops the packets that are over its MTU."""

import pytest

from harness import SLACK
from harness.scripted_rank import exchange_round, join_all


def with_black_hole(cluster, *names, one_way=False):
    """The last two hosts lose what is over 1500 bytes between them."""
    hosts = [cluster.host(name) for name in names]
    for host in hosts:
        host.set_mtu(9000)
    x, y = hosts[-2:]
    for host, other in [(x, y), (y, x)][: 1 if one_way else 2]:
        sources = [f"ip saddr {other.address}", f"ip6 saddr {other.address6}"]
        host.filter_input(*(f"{source} meta length gt 1500 drop" for source in sources))
    for host in hosts:
        host.start_daemon()
    return hosts


@pytest.mark.parametrize(
    "root, sizes",
    [
        ("a", (3000, 3000)),  # these go through the root
        ("a", (3000, 8)),
        ("a", (5000, 5000)),  # and these from host to host
        ("head", (8, 5000)),
    ],
)
def test_an_mtu_black_hole_is_named_and_does_not_block_the_next_job(cluster, root, sizes):
    _, a, b = with_black_hole(cluster, "head", "a", "b")
    ranks = join_all([a, b], root=root, timeout=5000 + 1000 * int(SLACK))
    answers = [rank.answer() for rank in [r.pattern(size) for r, size in zip(ranks, sizes)]]
    for answer, size_awaited in zip(answers, reversed(sizes)):
        if size_awaited > 1500:
            assert "MTU" in answer.message and "host up" not in answer.message
    for rank in ranks:
        rank.leave()
    exchange_round(join_all([a, b], job="next", root=root, timeout=8000))


@pytest.mark.parametrize("earlier_calls", [0, 1])
def test_the_root_names_the_black_hole_when_the_sender_gives_up_first(cluster, earlier_calls):
    waiting, sending = ranks = join_all(with_black_hole(cluster, "a", "b"), timeout=60_000)
    for _ in range(earlier_calls):
        exchange_round(ranks)
    sending.set_timeout(5000 + 1000 * int(SLACK))
    waiting.pattern(8)
    assert "MTU" in sending.pattern(3000).answer().message
    assert "MTU" in waiting.answer().message


@pytest.mark.parametrize("one_way", [False, True])
def test_doctor_names_an_mtu_black_hole(cluster, one_way):
    healthy, a, b = with_black_hole(cluster, "healthy", "a", "b", one_way=one_way)
    for host, other in [(a, b), (b, a)]:
        assert "MTU" in host.cli("doctor", other.name).expect(1).out
    assert "MTU" not in a.cli("doctor", healthy.name).wait().out
