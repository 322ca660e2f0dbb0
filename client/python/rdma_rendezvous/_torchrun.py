"""torchrun's --rdzv-backend=rdma-rendezvous, which it finds through entry_points.txt.

PyTorch's own elastic protocol runs on one of our stores, whose root need not be one of the nodes.
Every torchrun loads this module while its own packages are being imported, so PyTorch is imported
only once the backend is chosen.
"""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import rdma_rendezvous

_NAME = "rdma-rendezvous"
_LAUNCH = "launch"  # holds the launch's number, and the agent that entered it last


def _enter_launch(store: rdma_rendezvous.Store) -> str:
    """Gives the prefix of this launch's keys. A store outlasts its users, and PyTorch never opens a
    rendezvous again that it has closed. So an agent that finds no other alive begins a new one."""
    agent = uuid.uuid4().hex
    while True:
        seen = store.compare_set(_LAUNCH, None, "0 nobody")
        latest = int(seen.split()[0])
        number = latest if store.keys(f"{latest}/agents/") else latest + 1
        alive, entry = f"{number}/agents/{agent}", f"{number} {agent}"
        store.set(alive, True, owned=True)
        if store.set_if(_LAUNCH, seen, entry):
            break
        store.delete(alive)
    if number != latest:
        for key in store.keys(f"{latest}/torch/"):
            store.delete(key)
    return f"{number}/torch/"


def _create_handler(parameters: Any) -> Any:
    from torch.distributed.elastic.rendezvous import RendezvousConnectionError
    from torch.distributed.elastic.rendezvous.c10d_rendezvous_backend import C10dRendezvousBackend
    from torch.distributed.elastic.rendezvous.dynamic_rendezvous import create_handler

    from .torch import Store

    class Backend(C10dRendezvousBackend):  # type: ignore[misc]
        name = _NAME

    # That is torchrun's default, under which unrelated launches would become one.
    if parameters.run_id in ("", "none"):
        raise ValueError(f"--rdzv-backend={_NAME} needs an --rdzv-id that no other launch has")
    timeout = timedelta(seconds=parameters.get_as_int("read_timeout", 60))
    try:
        root = parameters.endpoint.strip() or None
        handle = rdma_rendezvous.open_store(f"torchrun-{parameters.run_id}", root, timeout=timeout)
        store = Store(handle, _enter_launch(handle))
    except rdma_rendezvous.Error as error:
        raise RendezvousConnectionError(str(error)) from error
    store.set_timeout(timeout)
    # Otherwise agents go on giving their workers the first node's address after it has gone.
    os.environ["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
    return create_handler(store, Backend(store, parameters.run_id), parameters)


def get_handler() -> Callable[[Any], Any]:
    return _create_handler
