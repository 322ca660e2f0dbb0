"""A PyTorch script that knows nothing of rdma-rendezvous."""

import json
from typing import Any

import torch
import torch.distributed as dist


def train(**options: str) -> object:
    """Whether DDP on shares of the data learns what one process does on all of it."""
    dist.init_process_group("gloo", **options)
    rank, size = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(1)
    inputs = torch.randn(12 * size, 4)
    targets = inputs @ torch.tensor([[1.0], [-2.0], [3.0], [0.5]])

    def fit(model: Any, share: slice) -> Any:
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(60):
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(inputs[share]), targets[share]).backward()
            optimizer.step()
        return model(inputs).detach()

    def model(seed: int) -> Any:
        torch.manual_seed(seed)
        return torch.nn.Linear(4, 1)

    shared = fit(torch.nn.parallel.DistributedDataParallel(model(rank)), slice(rank, None, size))
    alone = fit(model(0), slice(None))
    dist.destroy_process_group()
    learnt = torch.nn.functional.mse_loss(shared, targets) < 0.01
    return {"size": size, "same": torch.allclose(shared, alone, atol=1e-4), "learnt": bool(learnt)}


if __name__ == "__main__":
    print(json.dumps(train()))
