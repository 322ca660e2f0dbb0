"""One trial: starts a system anew in private namespaces and has it do some jobs.

run() starts this module there. It prints an Outcome, and all that it started ends when it does.
"""

import json
import os
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

from . import accounting, ours
from .hosts import separate, write_network
from .outcome import Outcome, TrialError, drive
from .plan import ENDPOINT_SIZE, OURS, Case, Entrant

FOLDER = Path(__file__).resolve().parent.parent

# hwloc's plugins would probe for displays and accelerators inside MPI_Init.
ENVIRONMENT = {
    "HWLOC_COMPONENTS": "-gl,-opencl",
    "HWLOC_PLUGINS_PATH": "/nonexistent",
    "OMP_NUM_THREADS": "1",
    "PYTHONPATH": str(FOLDER),
}


def run(programs: dict[str, str], case: Case, entrant: Entrant, jobs: int) -> Outcome:
    order = json.dumps([programs, asdict(case), asdict(entrant), jobs])
    command = [str(FOLDER / "isolate"), sys.executable, "-m", "benchmark.trial", order]
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("RDMA_RENDEZVOUS_")}
    limit = 180 + (5 + case.ranks // 200) * jobs
    try:
        done = subprocess.run(
            command,
            env=inherited | ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=limit,
        )
    except subprocess.TimeoutExpired:
        raise TrialError(f"it did not finish in {limit} s") from None
    if done.returncode != 0:
        lines = list(dict.fromkeys(done.stderr.splitlines()))  # ranks often fail alike
        raise TrialError("\n".join(lines if len(lines) <= 20 else [*lines[:8], *lines[-12:]]))
    return Outcome(**json.loads(done.stdout))


def run_ibverbs_rs(program: str, case: Case) -> Outcome:
    """The command has a gate of its own, which also releases the ranks at one instant."""
    network = write_network(case.hosts, case.ranks)
    values = [str(rank).zfill(ENDPOINT_SIZE - len('""')) for rank in range(case.ranks)]
    release = time.time_ns() + 200_000_000 + 4_000_000 * case.ranks
    environment = os.environ | {"START_AT_NS": str(release), "RETRY_MS": "1"}
    ranks = []
    for rank, value in enumerate(values):
        with open(f"{rank}.out", "wb") as out, open(f"{rank}.err", "wb") as err:
            command = [program, network, str(rank), json.dumps(value)]
            ranks.append(subprocess.Popen(command, env=environment, stdout=out, stderr=err))
    late = time.time_ns() > release - 50_000_000
    # In order from the last to finish, so that this process sleeps throughout.
    statuses = [process.wait() for process in reversed(ranks)][::-1]

    microseconds = []
    for rank, status in enumerate(statuses):
        report = Path(f"{rank}.err").read_text()
        if status != 0:
            raise TrialError(f"rank {rank} failed: {report}")
        if json.loads(Path(f"{rank}.out").read_text()) != values:
            raise TrialError(f"rank {rank} got a wrong vector")
        microseconds.append(int(report.split("elapsed_us")[1]))
    return Outcome([max(microseconds) / 1000], [late], [0])


def run_here(programs: dict[str, str], case: Case, entrant: Entrant, jobs: int) -> Outcome:
    if entrant.delay_ms:
        separate(programs["delay-line"], case.hosts, entrant.delay_ms)
    if entrant.system in OURS:
        return ours.Trial(programs, case, entrant).run(jobs)
    if entrant.system == "ibverbs-rs":
        return run_ibverbs_rs(programs[entrant.system], case)
    command = [programs[entrant.system], case.ranks, jobs]
    if entrant.system in ("pmix", "openmpi"):
        launcher = [FOLDER / "mpirun-on-hosts", programs["mpirun"], case.hosts, case.ranks]
        return drive([*launcher, *command], jobs)
    if case.kind == "account":
        accounting.enable()
    outcome = drive([*command, case.hosts, entrant.form], jobs)
    if case.kind == "account":
        outcome.measures = accounting.measures(case, jobs)
    return outcome


def main() -> None:
    programs, case, entrant, jobs = json.loads(sys.argv[1])
    os.chdir(Path(os.environ["RDZV_BENCH_GATE"]).parent)
    try:
        outcome = run_here(programs, Case(**case), Entrant(**entrant), jobs)
    except (TrialError, subprocess.CalledProcessError) as error:
        for log in sorted(Path().glob("h*.log"))[:3]:
            for line in log.read_text().splitlines()[-3:]:
                print(f"{log.stem}: {line}", file=sys.stderr)
        sys.exit(str(error))
    print(json.dumps(asdict(outcome)))


if __name__ == "__main__":
    main()
