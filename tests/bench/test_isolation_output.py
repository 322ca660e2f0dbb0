"""The benchmark of isolation runs, and prints what it promises. Nothing here depends on speed."""

import json
import subprocess

from harness import SOURCE, needs_other_users


def test_a_load_gives_its_figures():
    needs_other_users()
    command = [SOURCE / "tests/harness/run", "--script", SOURCE / "tests/bench/isolation.py"]
    command += ["large_payloads", "--quota=64", "--json"]
    figure = json.loads(subprocess.check_output(command))
    assert (figure["load"], figure["quota_mib"], figure["bound_mib"]) == ("large_payloads", 64, 113)
    assert figure["peak_mib"] > 16 and figure["wait_ms"] > 0 and figure["small_calls"] > 0
    assert sum(figure["outcomes"].values()) == 60
