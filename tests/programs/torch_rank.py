"""A rank of PyTorch: `torch_rank.py SCENARIO [ARGUMENT...]` prints what that function returns."""

import json
import os
import random
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any

import ddp
import torch
import torch.distributed as dist
from torch.distributed import rpc

import rdma_rendezvous
import rdma_rendezvous.torch

URL = "rdma-rendezvous://"


def total(group: Any = None) -> int:
    value = torch.tensor([dist.get_rank() + 1])
    dist.all_reduce(value, group=group)
    return int(value)


def groups() -> object:
    """Sums over all ranks, and over ranks 0 and 2, in each of four initialisations."""
    sums, descriptors, stores = [], [], []
    for _ in range(4):
        dist.init_process_group("gloo", init_method=URL)
        stores.append(dist.distributed_c10d._get_default_store())
        assert stores[-1].add(f"by {dist.get_rank()}", 1) == 1
        pair = dist.new_group([0, 2])
        sums.append([total(), None if dist.get_rank() == 1 else total(pair)])
        del pair
        with rdma_rendezvous.join() as own:
            assert own.exchange(dist.get_rank()) == [0, 1, 2]
        dist.destroy_process_group()
        descriptors.append(len(os.listdir("/proc/self/fd")))
    assert descriptors[-1] <= descriptors[0], descriptors
    try:
        stores[0].check(["key"])
    except dist.DistStoreError:
        return sums
    raise AssertionError("the first store is still open")


def train() -> object:
    return ddp.train(init_method=URL)


def by_url(url: str, rank: str, size: str) -> object:
    dist.init_process_group("gloo", init_method=url, rank=int(rank), world_size=int(size))
    answer = total()
    dist.destroy_process_group()
    return answer


def refusals(*urls: str) -> object:
    def refusal(url: str) -> str:
        try:
            dist.init_process_group("gloo", init_method=url, timeout=timedelta(seconds=1))
        except (RuntimeError, ValueError) as error:
            return f"{type(error).__name__}: {error}"
        return "none"

    return [refusal(url) for url in urls]


def outlive() -> object:
    """Rank 0 dies. The others go on, once their input is closed."""
    store, rank, _ = next(dist.rendezvous(URL))
    if rank == 0:
        store.set("will", "of rank 0")
        os.kill(os.getpid(), signal.SIGKILL)
    sys.stdin.read()
    store.set(f"of {rank}", str(rank))
    return [store.get(key).decode() for key in ("will", "of 1", "of 2")]


def go_on() -> object:
    """Rank 0 dies. The others make two groups, one after the other, of the job's successor."""
    dist.init_process_group("gloo", init_method=URL)
    job = rdma_rendezvous.torch.job()
    assert (job.rank, job.size) == (dist.get_rank(), dist.get_world_size())
    assert job.timeout == 2 * dist.constants.default_pg_timeout.total_seconds()
    job.barrier()
    if job.rank == 0:
        os.kill(os.getpid(), signal.SIGKILL)
    assert job.wait_for_loss() == [0]
    dist.destroy_process_group()
    job = rdma_rendezvous.torch.job().shrink()
    seen: list[object] = [job.previous_ranks]
    job.timeout = 100
    for seconds, expected in (40, 100), (60, 120):
        rdma_rendezvous.torch.init_process_group(job, "gloo", timeout=timedelta(seconds=seconds))
        assert rdma_rendezvous.torch.job() is job and job.timeout == expected
        seen.append(total())
        dist.destroy_process_group()
    return seen


def threads() -> object:
    """As NCCL's monitor does, one thread checks while another waits, both through C++."""
    store = dist.PrefixStore("p", next(dist.rendezvous(URL))[0])
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(store.get, "late")
        seen = {store.check(["late"]) for _ in range(200)}
        store.set("late", "came")
        return [list(seen), waiting.result().decode()]


def check_twice() -> object:
    """The second time once its input is closed."""
    store = dist.PrefixStore("p", next(dist.rendezvous(URL))[0])
    print(json.dumps(store.check(["key"])), flush=True)
    sys.stdin.read()
    try:
        return store.check(["other"])
    except dist.DistNetworkError:
        return "no network"


def remote_call() -> object:
    rank = int(os.environ["RDMA_RENDEZVOUS_RANK"])
    options = rpc.TensorPipeRpcBackendOptions(init_method=URL)
    rpc.init_rpc(f"w{rank}", rank=rank, world_size=2, rpc_backend_options=options)
    answer = rpc.rpc_sync(f"w{1 - rank}", abs, args=(-7,))
    rpc.shutdown()
    return answer


def random_call(rng: random.Random) -> tuple[str, tuple[object, ...]]:
    counters, texts = ["n", "m"], ["a", "b", "", "é/ x"]

    def some(keys: list[str]) -> list[str]:
        return rng.choices(keys, k=rng.randrange(4))

    def value() -> object:
        return rng.choice(["", "x", "7", "é", b"\0\xff", "y" * 70000])

    anything, text, several = rng.choice(counters + texts), rng.choice(texts), some(texts)
    calls: list[tuple[str, tuple[object, ...]]] = [
        ("set", (text, value())),
        ("set", (rng.choice(counters), str(rng.randrange(-9, 9)))),
        ("multi_set", (several, [value() for _ in several])),
        ("append", (text, rng.choice(["", "x", b"\0"]))),
        ("add", (rng.choice(counters), rng.choice([0, 1, -1, 7, 2**40]))),
        ("compare_set", (text, value(), value())),
        ("compare_set", (rng.choice(counters), rng.choice(["", "0", "1", "7"]), "3")),
        ("delete_key", (anything,)),
        ("get", (anything,)),
        ("multi_get", (some(counters + texts),)),
        ("wait", (some(counters + texts),)),
        ("wait", ([anything], "with a timeout")),
        ("check", (some(counters + texts),)),
        ("num_keys", ()),
    ]
    return rng.choice(calls)


def outcome(store: Any, name: str, arguments: tuple[Any, ...]) -> object:
    if name in ("get", "multi_get", "wait"):
        # Brief if the call is bound to time out, and otherwise long enough for a busy machine.
        keys = [arguments[0]] if name == "get" else arguments[0]
        limit = timedelta(seconds=45 if store.check(keys) else 0.01)
        store.set_timeout(limit)
        arguments = (keys, limit) if len(arguments) == 2 else arguments
    try:
        return getattr(store, name)(*arguments)
    except RuntimeError as error:
        return type(error), "timeout" in str(error)
    finally:
        store.set_timeout(timedelta(seconds=45))


def compare(seeds: str) -> object:
    """Odd seeds go through a PrefixStore, and so through C++. Gives the kinds of outcome."""
    kinds = set()
    for seed in range(int(seeds)):
        rng = random.Random(seed)
        pair = [next(dist.rendezvous(URL))[0], dist.TCPStore("localhost", 0, is_master=True)]
        stores = [dist.PrefixStore("p", store).clone() if seed % 2 else store for store in pair]
        for step in range(200):
            name, arguments = random_call(rng)
            ours, theirs = (outcome(store, name, arguments) for store in stores)
            assert ours == theirs, (seed, step, name, arguments, ours, theirs)
            kinds.add(ours[0].__name__ if isinstance(ours, tuple) else type(ours).__name__)
        assert sorted(pair[0].list_keys()) == sorted(pair[1].list_keys())
    return sorted(kinds)


os.write(1, json.dumps(globals()[sys.argv[1]](*sys.argv[2:])).encode() + b"\n")
