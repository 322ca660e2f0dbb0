"""Trains through the loss of ranks, and takes newcomers in: elastic.py STEPS [--newcomer]"""

import sys
from datetime import timedelta

import torch
import torch.distributed as dist

import rdma_rendezvous as rdzv
import rdma_rendezvous.torch

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
step = 0


def train(job: rdzv.Job) -> rdzv.Job | None:
    """Returns a larger job if newcomers have come, and None at the end."""
    global step
    # How long the others wait for a hung rank. They evict it after the job's timeout.
    timeout = timedelta(seconds=job.timeout / 2)
    rdma_rendezvous.torch.init_process_group(job, "gloo", timeout=timeout)
    steps = job.exchange(step)  # the rank that is furthest has the state for all
    state = [step, model.state_dict(), optimizer.state_dict()]
    dist.broadcast_object_list(state, src=steps.index(max(steps)))
    step = state[0]
    model.load_state_dict(state[1])
    optimizer.load_state_dict(state[2])
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    while step < int(sys.argv[1]):
        inputs = torch.randn(16, 4)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(parallel(inputs), inputs.sum(1, keepdim=True)).backward()
        optimizer.step()
        step += 1
        if step % 20 == 0:  # a checkpoint
            print(f"step {step} of {job.size} ranks: {model.weight.sum():.6f}", flush=True)
            if (larger := job.grow()) is not job:
                return larger
    return None


job = rdzv.join(grow="--newcomer" in sys.argv)
failed, failures, finished = False, 0, False
while not finished:
    try:
        if failed:
            job, failed = job.shrink(evict=True), False
        larger = train(job)
        job, finished = larger or job, larger is None
    except rdzv.Evicted:
        job, failed = rdzv.join(grow=True), False
    except (rdzv.Error, RuntimeError) as error:  # the latter is Gloo's
        if failed or failures == 20:
            raise
        print(f"shrinking after: {error}", file=sys.stderr)
        failed, failures = True, failures + 1
    # Only now that DistributedDataParallel has gone. PyTorch can deadlock if that outlives a group.
    if dist.is_initialized():
        dist.destroy_process_group()
