"""The benchmark runs, and prints what it promises. Nothing here depends on speed."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from harness import BUILD, SOURCE, cannot_run, needs_other_users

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


@pytest.mark.parametrize("system", [US, "tree-floor", "floor", "pmix", "openmpi"])
def test_a_system_gives_a_warm_and_a_cold_figure(system):
    warm, cold = measure("2x2", system, "--forms=host-list")
    for line, links, samples in (warm, "warm", 2), (cold, "cold", 1):
        promised = {"system": system, "hosts": 2, "ranks": 4, "links": links, "samples": samples}
        assert promised.items() <= line.items()
        assert 0 < line["min_ms"] <= line["median_ms"] <= line["max_ms"]
        assert ("busiest_cpu_ms" in line) == (system not in ("pmix", "openmpi"))


def test_ibverbs_rs_gives_a_cold_figure():
    if "RDZV_REFERENCE_PEER" not in os.environ:
        cannot_run("RDZV_REFERENCE_PEER is not set")
    (line,) = measure("2x2", "ibverbs-rs")
    assert line["links"] == "cold" and line["median_ms"] > 0


def test_the_other_cases_carry_their_measures():
    lines = measure("per-peer:3x2,memory:2x1,pairwise:2x2,idle:2x1", US)
    cold = {line.get("form", line["case"]): line for line in lines if line["links"] == "cold"}
    assert set(cold) == {"each", "plain", "memory", "pairwise", "idle"}
    assert 0 < cold["each"]["mesh_bytes"] < cold["plain"]["mesh_bytes"]
    assert cold["memory"]["peak_bytes"] > cold["memory"]["result_bytes"] == 2 << 20
    assert cold["idle"]["resident_bytes"] > 0 and cold["idle"]["cpu_percent"] >= 0


def test_every_form_of_an_exchange_runs():
    forms = ["host-list", "no-list", "no-launcher", "later-call"]
    lines = measure("3x2", US, f"--forms={','.join(forms)}")
    assert [line["form"] for line in lines if line["links"] == "warm"] == forms


def test_the_tree_floor_runs_with_three_levels():
    warm, _ = measure("18x1", "tree-floor")
    assert warm["hosts"] == 18 and warm["samples"] == 2


def test_a_job_is_timed_after_each_other_shape():
    lines = measure("after:2x2", US, "--forms=no-list", "--jobs=1")
    warm = {line["after"]: line["samples"] for line in lines if line["links"] == "warm"}
    assert warm == {"2x2": 1, "2x8": 1, "2x1": 1, "1x2": 1}


@pytest.mark.parametrize("system", [US, "tree-floor"])
def test_a_job_between_distant_hosts_waits_for_the_network(system):
    lines = measure("delay:2x1", system, "--forms=host-list", "--delays=30")
    assert [line["delay_ms"] for line in lines] == [30, 30]
    assert all(line["min_ms"] >= 30 for line in lines)


def test_accounting_finds_what_the_tree_floor_is_known_to_do():
    needs_other_users()  # tracepoints, too, are only for the real root
    ours, _, floor, _ = measure("account:2x2", f"{US},tree-floor", "--forms=host-list")
    assert floor["rank_system_calls"] == 4  # socket, connect, write and recv
    assert (floor["rank_local_writes"], floor["rank_link_writes"]) == (1, 0)
    assert (floor["host_local_writes"], floor["host_link_writes"]) == (2, 1)
    for line in ours, floor:
        assert 0 < line["host_wakeups"] <= line["host_switches"]
        assert line["host_system_calls"] > line["host_link_writes"] > 0


def test_the_radix_reaches_the_daemons():
    lines = measure("links:8x1", US, "--forms=no-launcher", "--radix=2,8", "--set=relay-limit=0")
    links = {line["radix"]: line["most_links"] for line in lines}
    assert links[2] < links[8] == 7


def test_a_setting_that_the_daemons_refuse_fails_the_run():
    done = bench("--cases=1x1", f"--systems={US}", "--set=no_such_key=1", status=1)
    assert "FAILED" in done.stderr and "h0: " in done.stderr and done.stdout == ""


def test_a_missing_peer_is_named():
    done = bench("--cases=1x2", "--systems=floor,ibverbs-rs", "--trials=1", RDZV_REFERENCE_PEER="")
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
    saved.write_text(line(US, "warm", 6) + line("floor", "warm", 4) + line("tcpstore", "warm", 9))
    report = bench("--load", saved, "--plot", plot).stdout
    header, _, row = report.split("###")[1].strip().splitlines()[2:]
    assert [[cell.strip() for cell in each.split("|")[1:-1]] for each in (header, row)] == [
        ["Hosts × ranks", f"{US} (host-list)", "floor", "tcpstore"],
        ["8 × 8", "6", "4", "9"],
    ]
    assert len(ElementTree.parse(plot).findall("{*}circle")) == 3
