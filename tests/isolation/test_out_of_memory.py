"""A daemon with default quotas outlives any call that would pass its own memory limit."""

import pytest

from harness import loads, wait_until
from harness.bystander import BYSTANDER
from harness.crowd import exchange, join
from harness.loads import MIB
from harness.scripted_rank import ScriptedRank, exchange_round


@pytest.mark.parametrize("resource", ["as", "data"])
@pytest.mark.parametrize("load, ranks", [(loads.large_payloads, 40), (loads.per_peer, 4000)])
def test_a_call_that_does_not_fit_fails_alone(cluster, crowd, resource, load, ranks):
    (a,) = cluster.daemons("a", wrapper=["prlimit", f"--{resource}={256 * MIB}"])
    others = [ScriptedRank(a, BYSTANDER).join(job="other", rank=r, size=2) for r in range(2)]
    exchange_round(others, "before")
    load(crowd, a, a, ranks)
    assert "limit" in crowd.tally() and set(crowd.tally()) <= {"limit", "peer_failed", "waiting"}
    exchange_round(others, "meanwhile")
    crowd.close()
    wait_until(lambda: a.metric("quota_memory_bytes") < MIB, "the charges to end")
    fits = crowd.connect(a, join("fits", 0, 1), *exchange(0, bytes(16 * MIB)))
    assert crowd.finish([fits]) == {"ok": 1}
