"""The benchmark of connect_all runs, and prints what it promises. Nothing here depends on speed."""

import json
import subprocess

from harness import SOURCE


def test_it_gives_the_time_the_exchanges_and_the_bytes():
    command = [SOURCE / "tests/harness/run", "--script", SOURCE / "tests/bench/connect_all.py"]
    lines = subprocess.check_output([*command, "--peers=3", "--trials=1"]).splitlines()
    pair, star, choose = map(json.loads, lines)
    for case in pair, star:
        assert case["commands_of_busiest_device"] >= 3 * 4 and case["ratio"] >= 1
    assert [case["exchanges"] for case in (pair, star, choose)] == [5, 6, 4]
    assert choose["ranks"] == 16
    assert 0 < choose["mib_scaled_to_16384_ranks"] < 4
