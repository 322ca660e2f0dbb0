"""A store's guarantees while real daemons stop and crash, the root among them, and links break.

RDZV_SOAK_RESTARTS says how many faults there are.
"""

import os
import random
import sys
import time

from harness import SOURCE, wait_until
from harness.build import PLAIN_LIBRARY

# Each checks what it is told, and fails on any error: no fault here may be noticed.
USER = """
import os, select, sys, rdma_rendezvous
me, other = sys.argv[1:]
store = rdma_rendezvous.open_store("s", "a", timeout=120)
token = store.set(f"owners/{me}", 0, owned=True)
listener = store.listen(f"servers/{me}")
ours = store.start_connect(f"servers/{other}", me)
theirs = listener.accept()
theirs.reply(me)
assert ours.value == other
print("ready", flush=True)
sums, swaps = [], 0
while not select.select([sys.stdin], [], [], 0)[0]:
    sums.append(store.add("sum"))
    assert store.get("sum") >= sums[-1]
    store.set_many({"left": sums[-1], "right": sums[-1]})
    left, right = store.get_many(["left", "right"])
    assert left == right
    seen = store.get("swaps")
    swaps += store.set_if("swaps", seen, seen + 1)
    store.set(f"owners/{me}", len(sums))
    mine = store.entry(f"owners/{me}")
    assert (mine.value, mine.owned_since) == (len(sums), token)
    assert not ours.gone and not theirs.gone
print(swaps, *sums, "done", flush=True)
select.select([], [], [])
"""


def test_nobody_notices(cluster):
    hosts = cluster.daemons("a", "b", "c", peer_timeout="30s")
    hosts[0].cli("store", "set", "swaps", data=0, store="s").expect(0)
    env = {"PYTHONPATH": SOURCE / "client/python", "RDMA_RENDEZVOUS_LIBRARY": PLAIN_LIBRARY}
    users = [
        host.spawn(sys.executable, "-c", USER, number, (number + 1) % 3, env=env)
        for number, host in enumerate(hosts)
    ]
    for user in users:
        user.wait_for_output("ready")
    chance = random.Random(1)
    for _ in range(int(os.environ.get("RDZV_SOAK_RESTARTS", 12))):
        time.sleep(chance.uniform(0, 0.3))
        victims = chance.sample(hosts, chance.choice([1, 1, 2, 3]))
        fault = chance.choice(["stop", "kill", "kill", "unplug"])
        for host in victims:
            getattr(host if fault == "unplug" else host.daemon, fault)()
        time.sleep(chance.uniform(0, 0.1))
        for host in victims:
            host.plug() if fault == "unplug" else host.daemon.restart()
        assert all(user.running for user in users), users
    for user in users:
        user.close_input()
    for user in users:
        user.wait_for_output("done")

    results = [[int(word) for word in user.out.split()[1:-1]] for user in users]
    sums = sorted(each for result in results for each in result[1:])
    assert sums == list(range(1, len(sums) + 1)) and len(sums) > 3
    kept = {"sum": len(sums), "swaps": sum(result[0] for result in results)}
    print(kept)
    for user in users:
        user.kill()

    def keys():
        return hosts[1].cli("store", "list", "--json", store="s", root="a").json()

    wait_until(lambda: len(keys()) == 4, "the end of the owned keys")
    assert kept.items() <= keys().items()
    hosts[0].cli("store", "drop", "s").expect(0)
    for host in hosts:
        wait_until(lambda: host.metric("quota_memory_bytes") == 0, f"{host.name} to hold nothing")
