"""What ranks and servers ask of the kernel in a warm job. drivers/accounting.hpp counts it."""

import os
import subprocess
from collections import Counter
from pathlib import Path

from .outcome import TrialError
from .plan import Case

QUANTITIES = {
    "system_calls": "System calls",
    "wakeups": "Wake-ups",
    "switches": "Context switches",
    "local_writes": "Unix writes",
    "link_writes": "TCP writes",
    "cpu_ns": "CPU ns",
}
PARTIES = {
    "rank": "a rank",
    "host": "a host's server",
    "root": "the root's",
    "afterwards": "a host's server, afterwards",
}


def enable() -> None:
    """For the drivers that this trial starts from now on."""
    folder = Path("/sys/kernel/tracing")
    if not (folder / "events").exists():
        subprocess.run(["mount", "-t", "tracefs", "tracefs", folder], check=True)
    os.environ["RDZV_BENCH_ACCOUNT"] = "1"


def measures(case: Case, jobs: int) -> dict[str, float]:
    """Means over the last driver's jobs, but for its first and its last.

    The first warms the processes up. What follows a job is known only when the next begins.
    """
    counted = range(1, jobs - 1)
    if not counted:
        raise TrialError("accounting needs at least two warm jobs")
    used: Counter[tuple[str, int, str]] = Counter()
    for line in Path("samples").read_text().splitlines():
        if line.startswith("usage "):
            _, label, job, *numbers = line.split()
            used.update({(label, int(job), q): int(n) for q, n in zip(QUANTITIES, numbers)})

    means: dict[str, float] = {}
    for quantity in QUANTITIES:

        def mean(label: str, later: int = 0) -> float:
            return sum(used[label, job + later, quantity] for job in counted) / len(counted)

        parties = {
            "rank": mean("rank") / case.ranks,
            "host": (mean("servers-after") - mean("servers-before")) / case.hosts,
            "root": mean("root-after") - mean("root-before"),
            "afterwards": (mean("servers-before", 1) - mean("servers-after")) / case.hosts,
        }
        means |= {f"{party}_{quantity}": round(value, 2) for party, value in parties.items()}
    return means
