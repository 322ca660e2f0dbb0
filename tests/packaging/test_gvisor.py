"""A rank in a gVisor sandbox, with its daemon outside."""

import json

from harness import CLI, needs_other_users


def test_a_result_in_a_memfd_arrives(cluster):
    needs_other_users()
    [host] = cluster.daemons("a", security="closed")
    payload = "x" * 200_000
    file = host.folder / "payload.json"
    file.write_text(json.dumps(payload))
    sandbox = "env --chdir=/ runsc --network=none --ignore-cgroups --host-uds=open do".split()
    job = "--job", "large", "--rank", 0, "--size", 1, "--socket", host.socket
    rank = host.spawn(*sandbox, CLI, "exchange", *job, "--data-file", file)
    assert json.loads(rank.expect(0).out) == [payload]
