"""connect_all with no option, on two hosts of each machine with a rank for each GPU."""

import pytest

from fabric import MACHINES, RANK, Fabric, Timing
from harness import SLACK, results


def devices(ranks):
    """A rank succeeds only if every write arrived."""
    return [device for report in results(ranks) for device in report["devices"]]


def beside(fabric, gpus):
    by_gpu = [{port.gpu: port.device for port in ports} for ports in fabric.ports]
    return [own[gpu] for own in by_gpu for gpu in gpus]


@pytest.fixture
def fabric(cluster, machine):
    return Fabric(cluster, MACHINES[machine], timing=Timing(lost=0.01))


@pytest.mark.parametrize(
    "machine",
    ["h100-ib", "b300-roce", "routed-rails", "slash31", "ipv6-back-end", "intel", "ionic"],
)
def test_each_rank_gets_the_fast_port_beside_its_gpu(fabric):
    assert devices(fabric.launch(RANK, ranks=8)) == beside(fabric, range(8))


@pytest.mark.parametrize("machine", ["isolated-rails"])
def test_ranks_share_one_fast_rail_if_rails_do_not_reach_each_other(fabric):
    [shared] = set(devices(fabric.launch(RANK, ranks=8)))
    assert shared in beside(fabric, range(8))


@pytest.mark.parametrize("machine", ["ionic"])
def test_default_depths_fit_a_small_completion_queue(fabric):
    ranks = fabric.launch(RANK, "--queue-pairs", 35, ranks=8)
    assert devices(ranks) == beside(fabric, range(8))


@pytest.mark.parametrize("machine", ["h100-ib"])
def test_ranks_get_the_ports_of_the_gpus_that_they_see(fabric):
    ranks = fabric.launch(RANK, ranks=4, env={"CUDA_VISIBLE_DEVICES": "4,5,6,7"})
    assert devices(ranks) == beside(fabric, [4, 5, 6, 7])


@pytest.mark.parametrize(
    "machine, causes",
    [("two-subnets", ["fec0:0:0:1:", "fec0:0:0:2:"]), ("no-manager", ["subnet manager"])],
)
def test_where_no_connection_is_possible_all_soon_learn_the_ports_and_the_cause(fabric, causes):
    for rank in fabric.launch(RANK, ranks=8):
        assert rank.status > 0 and not rank.out, rank
        assert all(text in rank.err for text in ["host0", "host1", "mlx5_1:1", *causes]), rank
        assert rank.elapsed < 12 + SLACK
