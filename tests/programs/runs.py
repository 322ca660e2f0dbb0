"""Starts `run --across` as a pod would: with a secret, and with no daemon, home or key file."""

import json
from typing import Any, Iterable, Sequence

from harness import Host, Process

SECRET = "0123456789abcdef" * 2


def run_on(host: Host, index: int, runs: int, ranks: int, *words: object, **env: object) -> Process:
    scratch = host.folder / "tmp"
    scratch.mkdir(exist_ok=True)
    scratch.chmod(0o1777)
    usual = {"HOME": "", "TMPDIR": scratch, "RDMA_RENDEZVOUS_SECRET": SECRET}
    job = "--across", "--job", "j", "--rank", index, "--size", runs
    return host.cli("run", "-n", ranks, *job, *words, env=usual | env)


def across(
    hosts: Sequence[Host], ranks: Sequence[int], *words: object, **env: object
) -> list[Process]:
    names = ",".join(host.name for host in hosts)
    return [
        run_on(host, index, len(hosts), ranks[index], "--hosts", names, *words, **env)
        for index, host in enumerate(hosts)
    ]


def printed(runs: Iterable[Process], timeout: float = 120) -> list[Any]:
    """Waits for each to succeed, and gives all their ranks' lines of JSON, sorted."""
    lines = [line for run in runs for line in run.expect(0, timeout).out.splitlines()]
    return sorted(json.loads(line) for line in lines)
