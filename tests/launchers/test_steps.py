"""Steps on the command line."""

import pytest
from harness import results
from harness.wire import network_file


@pytest.fixture
def hosts(cluster):
    return cluster.daemons("a", "b")


def test_a_step_that_is_retried_cannot_swallow_the_next(hosts):
    a, b = hosts

    def step(host, label, rank):
        return host.exchange("j", rank, 3, f"{label}{rank}", root="a", step=label)

    # A fault has failed "qp" for ranks 1 and 2 only, so they try again while rank 0 goes on.
    ahead = step(a, "mr", 0)
    behind = [step(b, "qp", 1), step(b, "qp", 2)]
    a.wait_for_job("j", step="mr", missing=[1, 2])
    a.wait_for_job("j", step="qp", missing=[0])
    assert results([step(a, "qp", 0), *behind]) == [["qp0", "qp1", "qp2"]] * 3
    assert results([ahead, step(b, "mr", 1), step(b, "mr", 2)]) == [["mr0", "mr1", "mr2"]] * 3


def test_a_call_with_no_label_does_not_meet_one_with_a_label(hosts):
    a, _ = hosts
    plain = a.barrier("j", 0, 2)
    a.wait_for_job("j", step=None, missing=[1])
    late = a.barrier("j", 1, 2, step="qp", timeout="200ms")
    assert "\\x00" not in late.failure(3, "timeout", '"j"', '"qp"')["message"]
    results([plain, a.barrier("j", 1, 2)])


def test_the_variable_is_a_label_and_the_option_wins(hosts):
    a, b = hosts
    first = a.exchange("j", 0, 2, 0, root="a", env={"RDMA_RENDEZVOUS_STEP": "qp"})
    second = b.exchange("j", 1, 2, 1, root="a", step="qp", env={"RDMA_RENDEZVOUS_STEP": "other"})
    assert results([first, second]) == [[0, 1]] * 2


def test_status_and_peers_show_the_step(hosts):
    a, _ = hosts
    for label in "qp", "mr":
        a.exchange("j", 0, 1, label, step=label).expect(0)
    peers = a.cli("peers", "j", "--json", step="qp").json()
    assert (peers["name"], peers["step"], peers["endpoints"]) == ("j", "qp", ["qp"])
    assert 'job "j", step "mr":' in a.cli("peers").expect(0).out
    assert "j (step mr)" in a.cli("status").expect(0).out
    assert "name" in a.cli("peers", step="qp").expect(2).err


def test_an_empty_label_and_a_pairwise_job_are_refused(cluster):
    (a,) = cluster.daemons("a")
    a.barrier("j", 0, 1, step="").failure(2, "invalid_argument", "--step")
    job = {"network": network_file([a]), "rank": 0, "step": "qp"}
    a.cli("barrier", "--json", **job).failure(2, "unsupported", "--step", "pairwise", "--mesh")
    a.cli("barrier", "--mesh", **job).expect(0)
