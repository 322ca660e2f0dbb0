"""connect_all on clusters that are made up from seeds, against what their wiring allows.

RDZV_FABRIC_SEEDS=1-1000 runs more of them, and RDZV_FABRIC_SEEDS=17,40 only those. With -s it
prints each failure as it comes.
"""

import json
import os
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from queue import SimpleQueue

from fabric import MACHINES, RANK, Fabric, Timing, front_end
from fabric.generator import MOST_HOSTS, Scenario, generate
from fabric.oracle import Oracle
from harness import SANITIZED, SLACK, Cluster

REFUSED_WITHIN = 12 + SLACK  # seconds


def seeds():
    text = os.environ.get("RDZV_FABRIC_SEEDS", "1-12" if SANITIZED else "1-36")
    ranges = [part.split("-") for part in text.split(",")]
    return [seed for ends in ranges for seed in range(int(ends[0]), int(ends[-1]) + 1)]


def faults_of(scenario, ranks):
    oracle = Oracle(scenario)
    if any(rank.out for rank in ranks):
        if any(rank.status != 0 for rank in ranks):
            return ["connect_all succeeded, but a write was lost or a rank failed"]
        return list(oracle.faults([json.loads(rank.out)["devices"] for rank in ranks]))
    if oracle.best_rate():
        return [f"it refused, though the wiring allows {oracle.best_rate()} Gb/s"]
    if not all(rank.status > 0 and re.search(r"host\d.*mlx5_\d+:1", rank.err) for rank in ranks):
        return ["a rank's error names no port"]
    if (longest := max(rank.elapsed for rank in ranks)) > REFUSED_WITHIN:
        return [f"it refused only after {longest:.0f} s"]
    return []


def run(fabric, scenario):
    spare = [[front_end(host)] for host in range(len(scenario.ports), MOST_HOSTS)]
    fabric.rewire(scenario.ports + spare)
    visible = {"CUDA_VISIBLE_DEVICES": ",".join(map(str, scenario.gpus))}
    env = {"RDMA_RENDEZVOUS_TIMEOUT": "40s"} | (visible if len(scenario.gpus) < 8 else {})
    ranks = fabric.launch(RANK, "--rails", scenario.rails, ranks=scenario.ranks, env=env)
    for rank in ranks:
        rank.wait(120).close_input()
    return ranks


def test_the_choice_is_as_good_as_the_wiring_allows():
    fabrics, outcomes, failures = SimpleQueue(), [], []

    def attempt(seed):
        scenario, fabric = generate(seed), fabrics.get()
        try:
            ranks = run(fabric, scenario)
        finally:
            fabrics.put(fabric)
        outcomes.append("connected" if ranks[0].out else "refused")
        if faults := faults_of(scenario, ranks):
            printed = "".join(dict.fromkeys(rank.out + rank.err for rank in ranks))
            failures.append(f"seed {seed}: {'; '.join(faults)}")
            print(f"\n{failures[-1]}\n{scenario}\n{printed}", flush=True)

    workers = min(2 + len(seeds()) // 100, len(seeds()), 4)  # most of the time goes into waiting
    with ExitStack() as stack:
        for _ in range(workers):
            cluster = stack.enter_context(closing(Cluster()))
            fabrics.put(Fabric(cluster, lambda h: [front_end(h)], MOST_HOSTS, Timing(lost=0.01)))
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(attempt, seeds()))
    print(dict(Counter(outcomes)))
    assert not failures, "\n".join(failures)


def test_the_oracle_knows_the_machines_and_finds_fault_with_a_poor_choice():
    def oracle(machine, rails=1):
        ports = [MACHINES[machine](host) for host in range(2)]
        return Oracle(Scenario([], ports, [2, 2], list(range(8)), rails))

    def faults(machine, *numbers):
        return "; ".join(oracle(machine).faults([[f"mlx5_{number}"] for number in numbers]))

    assert [oracle("isolated-rails", rails).best_rate() for rails in (1, 8)] == [400, 400]
    assert oracle("two-subnets").best_rate() is oracle("no-manager").best_rate() is None
    assert faults("h100-ib", 1, 2, 1, 2) == faults("isolated-rails", 3, 3, 3, 3) == ""
    assert "beside its GPU" in faults("h100-ib", 1, 1, 1, 1)
    assert "has 100 Gb/s, and could have 400" in faults("isolated-rails", 0, 0, 0, 0)
    assert "do not reach" in faults("b300-roce", 0, 1, 0, 1)
    assert "do not reach" in faults("isolated-rails", 1, 2, 1, 2)
