"""Secrets and `cancel`, as a Python program meets them."""

import sys

from harness import BUILD, SOURCE

ENVIRONMENT = {
    "RDMA_RENDEZVOUS_LIBRARY": BUILD / "lib/librdma-rendezvous.so.1",
    "PYTHONPATH": SOURCE / "client/python",
}

SECRETS = """
import asyncio, pytest, rdma_rendezvous as rdzv
from rdma_rendezvous import aio

rdzv.open_store("s", secret="red").set("k", 1)
assert rdzv.open_store("s").keys() == rdzv.open_store("s", secret="blue").keys() == []
async def read():
    return await (await aio.open_store("s", secret="red")).get("k")
assert asyncio.run(read()) == 1
with pytest.raises(ValueError):
    rdzv.join("job", rank=0, size=1, secret="")
with rdzv.join("job", rank=0, size=1, secret="red") as job:
    assert job.exchange("rkey") == ["rkey"] and job.name == "job"
    store = job.store()
    print("ready", flush=True)
    with pytest.raises(rdzv.Cancelled, match="cancelled by uid 0"):
        store.get("never")
    with pytest.raises(rdzv.Cancelled, match="cancelled by uid 0"):
        job.barrier()
"""


def test_a_jobs_store_has_its_secret_and_ends_when_the_job_is_cancelled(cluster):
    [a] = cluster.daemons("a")
    program = a.spawn(sys.executable, "-c", SECRETS, env=ENVIRONMENT)
    program.wait_for_output("ready")
    a.cli("peers", "job", "--json").failure(6, "denied")
    assert [store["protected"] for store in a.status()["stores"] if store["of_job"]] == [True]
    a.cli("cancel", "job").expect(0)
    program.expect(0)
