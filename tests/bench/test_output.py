"""The benchmark runs, and prints what it promises. Nothing here depends on speed."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from harness import BUILD, SOURCE
from harness.build import needs_real_root

US = "rdma-rendezvous"
PROGRAMS = BUILD / "tests/bench/programs.json"


def bench(*arguments, status=0, **variables):
    environment = {"RDZV_BENCH_PROGRAMS": PROGRAMS, "PYTHONPATH": SOURCE / "tests/bench"}
    done = subprocess.run(
        [sys.executable, "-m", "benchmark", *arguments],
        env=os.environ | environment | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stderr
    return done


def measure(cases, systems, *arguments):
    options = ["--json", "--trials=1", "--jobs=2", f"--cases={cases}", f"--systems={systems}"]
    return [json.loads(line) for line in bench(*options, *arguments).stdout.splitlines()]


@pytest.mark.parametrize("system", [US, "tree-floor", "pmix", "openmpi"])
def test_a_system_gives_a_warm_and_a_cold_figure(system):
    warm, cold = measure("2x2", system, "--forms=host-list")
    for line, links, samples in (warm, "warm", 2), (cold, "cold", 1):
        promised = {"system": system, "hosts": 2, "ranks": 4, "links": links, "samples": samples}
        assert promised.items() <= line.items()
        assert 0 < line["min_ms"] <= line["median_ms"] <= line["max_ms"]
        assert ("busiest_cpu_ms" in line) == (system not in ("pmix", "openmpi"))


@pytest.mark.skipif(
    not os.environ.get("RDZV_REFERENCE_PEER"),
    reason="DID NOT RUN against ibverbs-rs: set RDZV_REFERENCE_PEER to its command",
)
def test_ibverbs_rs_gives_a_cold_figure():
    (line,) = measure("2x2", "ibverbs-rs")
    assert line["links"] == "cold" and line["median_ms"] > 0


def test_idle_daemons_are_measured():
    (line,) = measure("idle:2x1", US)
    assert line["resident_bytes"] > 0 and line["cpu_percent"] >= 0


def test_every_form_of_an_exchange_runs():
    forms = ["host-list", "later-call"]
    lines = measure("3x2", US, f"--forms={','.join(forms)}")
    assert [line["form"] for line in lines if line["links"] == "warm"] == forms


def test_the_tree_floor_runs_with_three_levels():
    warm, _ = measure("18x1", "tree-floor")
    assert warm["hosts"] == 18 and warm["samples"] == 2


@pytest.mark.parametrize("system", [US, "tree-floor"])
def test_a_job_between_distant_hosts_waits_for_the_network(system):
    lines = measure("delay:2x1", system, "--forms=host-list", "--delays=30")
    assert [line["delay_ms"] for line in lines] == [30, 30]
    assert all(line["min_ms"] >= 30 for line in lines)


def test_accounting_finds_what_the_tree_floor_is_known_to_do():
    needs_real_root()  # for tracepoints
    ours, _, floor, _ = measure("account:2x2", f"{US},tree-floor", "--forms=host-list")
    assert floor["rank_system_calls"] == 4  # socket, connect, write and recv
    assert (floor["rank_local_writes"], floor["rank_link_writes"]) == (1, 0)
    assert (floor["host_local_writes"], floor["host_link_writes"]) == (2, 1)
    for line in ours, floor:
        assert 0 < line["host_wakeups"] <= line["host_switches"]
        assert line["host_system_calls"] > line["host_link_writes"] > 0


def test_a_setting_that_the_daemons_refuse_fails_the_run():
    done = bench("--cases=1x1", f"--systems={US}", "--set=no_such_key=1", status=1)
    assert "FAILED" in done.stderr and "h0: " in done.stderr and done.stdout == ""


def test_a_missing_peer_is_named():
    systems = "--systems=tree-floor,ibverbs-rs"
    done = bench("--cases=1x2", systems, "--trials=1", RDZV_REFERENCE_PEER="")
    assert "could not find ibverbs-rs: set RDZV_REFERENCE_PEER" in done.stderr
    assert "| 1 × 2 " in done.stdout


def test_a_wrong_vector_fails_the_run(tmp_path):
    peer = tmp_path / "peer"
    peer.write_text("#!/bin/sh\necho 'elapsed_us 1' >&2\necho \"[$3,$3]\"\n")
    peer.chmod(0o755)
    options = ["--json", "--cases=1x2", "--systems=ibverbs-rs"]
    done = bench(*options, status=1, RDZV_REFERENCE_PEER=peer)
    assert "wrong vector" in done.stderr and done.stdout == ""


def test_saved_figures_are_tabled_and_drawn(tmp_path):
    def line(system, links, ms):
        times = {"median_ms": ms, "min_ms": ms, "max_ms": ms, "samples": 1, "late": 0}
        shape = {"case": "exchange", "hosts": 8, "ranks": 64}
        shape |= {"form": "host-list"} if system == US else {}
        return json.dumps({"system": system, "links": links} | shape | times) + "\n"

    saved, plot = tmp_path / "figures", tmp_path / "plot.svg"
    times = {US: 6, "tree-floor": 4, "tcpstore": 9}
    saved.write_text("".join(line(system, "warm", ms) for system, ms in times.items()))
    report = bench("--load", saved, "--plot", plot).stdout
    header, _, row = report.split("###")[1].strip().splitlines()[2:]
    assert [[cell.strip() for cell in each.split("|")[1:-1]] for each in (header, row)] == [
        ["Hosts × ranks", f"{US} (host-list)", "tree-floor", "tcpstore"],
        ["8 × 8", "6", "4", "9"],
    ]
    assert len(ElementTree.parse(plot).findall("{*}circle")) == 3
