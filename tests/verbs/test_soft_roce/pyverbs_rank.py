"""One of two ranks with queue pairs of pyverbs. Each writes into the other, and prints a report."""

import importlib
import json
import time
from collections.abc import Callable

import rdma_rendezvous
from rdma_rendezvous import verbs

cq, device, enums, mr, pd, qp, wr = (
    importlib.import_module(f"pyverbs.{name}") for name in "cq device enums mr pd qp wr".split()
)
SIZE = 8192  # several packets


def refusal(call: Callable[[], object]) -> str:
    try:
        call()
    except (rdma_rendezvous.Error, TypeError, ValueError) as error:
        return f"{type(error).__name__}: {error}"
    return "none"


def main(job: rdma_rendezvous.Job) -> dict[str, object]:
    context = device.Context(name="rxe0")
    domain, queue = pd.PD(context), cq.CQ(context, 4)
    access = enums.IBV_ACCESS_LOCAL_WRITE | enums.IBV_ACCESS_REMOTE_WRITE
    outbox, inbox = mr.MR(domain, SIZE, access), mr.MR(domain, SIZE, access)
    pair, datagrams = (
        qp.QP(domain, qp.QPInitAttr(qp_type=kind, scq=queue, rcq=queue, cap=qp.QPCap()))
        for kind in (enums.IBV_QPT_RC, enums.IBV_QPT_UD)
    )

    mine = verbs.describe(pair, job, regions=[inbox], gid_subnet="fd77::/64")
    theirs = job.exchange(mine)[1 - job.rank]
    verbs.connect(pair, mine, theirs, retry_count=5)
    job.barrier()

    outbox.write(str(job.rank) * SIZE, SIZE)
    request = wr.SendWR(
        opcode=enums.IBV_WR_RDMA_WRITE, num_sge=1, sg=[wr.SGE(outbox.buf, SIZE, outbox.lkey)]
    )
    request.set_wr_rdma(theirs["regions"][0]["rkey"], int(theirs["regions"][0]["addr"], 16))
    pair.post_send(request)
    deadline = time.monotonic() + job.timeout
    while not (completions := queue.poll()[1]):
        assert time.monotonic() < deadline
    job.barrier()

    card = verbs.describe(datagrams, pkey=0xFFFF)
    verbs.activate(datagrams, card)
    attributes, _ = pair.query(enums.IBV_QP_PATH_MTU | enums.IBV_QP_RETRY_CNT)
    report = {
        "status": completions[0].status,
        "got": inbox.read(SIZE, 0).decode(),
        "gids": [mine["gid"], theirs["gid"]],
        "mtu": 128 << attributes.path_mtu,
        "retry_count": attributes.retry_cnt,
        "datagrams_ready": datagrams.qp_state == enums.IBV_QPS_RTS,
    }
    refusals = [
        refusal(lambda: verbs.connect(pair, mine, theirs)),
        refusal(lambda: verbs.connect(pair, mine, {"num": 1})),
        refusal(lambda: verbs.describe(domain)),
        refusal(lambda: verbs.describe(pair, colour=1)),
        refusal(lambda: verbs.describe(pair, mtu=2**32 + 1024)),
    ]
    pair.close()
    return report | {"refusals": [*refusals, refusal(lambda: verbs.describe(pair))]}


with rdma_rendezvous.join(timeout=300) as joined:
    print(json.dumps(main(joined)))
