"""Verbs programs of release 1.0.0 and today's, with real queue pairs between them, in one guest."""

import json
import os
import subprocess

import pytest

from harness import cannot_run
from harness.guest import PATIENCE, RIG
from harness.release import TODAY, released

# Each job's ranks. "on_new" runs a program on today's libraries, whichever it was built with.
JOBS = {
    "ring": [
        "on_new $old/example-ring",
        "on_new $old/example-ring-c",
        "$old/example-ring",
        "$new/example-ring",
    ],
    "old-first": ["$old/rdma-rendezvous check --json", "$new/rdma-rendezvous check --json"],
    "new-first": ["$new/rdma-rendezvous check --json", "$old/rdma-rendezvous check --json"],
    "relinked": ["on_new $old/rdma-rendezvous check --json"] * 2,
}

PREAMBLE = """
old=$1 new=$2 libraries=$3
on_new() { LD_LIBRARY_PATH=$libraries "$@"; }
rank() {
  RDMA_RENDEZVOUS_JOB=$1 RDMA_RENDEZVOUS_RANK=$2 RDMA_RENDEZVOUS_SIZE=$3 "${@:4}" \\
    >"/run/share/$1$2.out" 2>"/run/share/$1$2.err"
  echo $? >"/run/share/$1$2.status"
}
mkdir /run/rdma-rendezvous
setsid -f "$new/rdma-rendezvousd" &>/run/share/daemon.log
for _ in {1..50}; do "$new/rdma-rendezvous" status && break; done
"""


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """Gives what each rank of a job printed, once it has succeeded."""
    rig = subprocess.run([RIG, "--prepare"], capture_output=True, text=True)
    if rig.returncode != 0:
        cannot_run(rig.stderr)
    script = PREAMBLE
    for job, ranks in JOBS.items():
        script += "".join(f"rank {job} {r} {len(ranks)} {c} &\n" for r, c in enumerate(ranks))
        script += "wait\n"
    share = tmp_path_factory.mktemp("share")
    folders = [released().programs, TODAY.programs, TODAY.libraries]
    variables = os.environ | {"RXE_SHARE": str(share), "RXE_TIMEOUT": str(PATIENCE)}
    subprocess.run([RIG, "bash", "-c", script, "bash", *folders], env=variables, check=True)

    def of(job):
        stems = [share / f"{job}{r}" for r in range(len(JOBS[job]))]
        errors = [stem.with_suffix(".err").read_text() for stem in stems]
        assert {stem.with_suffix(".status").read_text() for stem in stems} == {"0\n"}, errors
        return [stem.with_suffix(".out").read_text() for stem in stems]

    return of


def test_old_programs_on_either_library_form_a_ring_with_a_new_one(outputs):
    assert outputs("ring") == [
        f'rank {r} got "hello from rank {(r - 1) % 4}" by RDMA write\n' for r in range(4)
    ]


@pytest.mark.parametrize("job", ["old-first", "new-first", "relinked"])
def test_check_passes_between_the_releases(outputs, job):
    assert [pair["ok"] for pair in json.loads(outputs(job)[0])["pairs"]] == [True]
