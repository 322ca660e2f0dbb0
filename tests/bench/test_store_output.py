"""The benchmark of stores runs, and prints what it promises. Nothing here depends on speed."""

import json
import os
import subprocess
import sys

from harness import BUILD, SOURCE


def test_each_case_gives_its_figures():
    variables = {
        "RDZV_BENCH_PROGRAMS": str(BUILD / "tests/bench/programs.json"),
        "PYTHONPATH": str(SOURCE / "tests/bench"),
    }
    command = [sys.executable, "-m", "benchmark.store", "--case=2x2", "--trials=1"]
    command += ["--writes=10", "--keys=10"]
    lines = subprocess.check_output(command, env=os.environ | variables).splitlines()
    ours = [line for line in map(json.loads, lines) if line["system"] == "rdma-rendezvous"]
    assert [(line["case"], line.get("keys")) for line in ours] == [
        ("gloo", None),
        ("write", None),
        ("write", None),
        ("restart", 10),
    ]
    assert all(line["ms"] > 0 and line["busiest_cpu_ms"] > 0 for line in ours)
    assert all(line["all_cpu_ms"] > line["busiest_cpu_ms"] for line in ours if line["hosts"] > 1)
