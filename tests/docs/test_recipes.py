"""The manual's samples that are no commands with their output: files, reports and scripts."""

import json
import re
import subprocess

import pytest
from harness import BUILD, CLI, DAEMON
from harness.manual import Page, pages

# The keys of systemd and Slurm have capitals.
CONFIGURATIONS = [
    pytest.param(text, id=page.name)
    for page in pages()
    for text in page.blocks("ini")
    if re.search(r"^[a-z-]+ *=", text, re.M)
]


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.parametrize("text", CONFIGURATIONS)
def test_the_daemon_accepts_the_configuration(text, tmp_path):
    (tmp_path / "config").write_text(text)
    assert "is valid" in output(DAEMON, "--check-config", "--config", tmp_path / "config")


def test_the_network_file_describes_a_job(tmp_path):
    (tmp_path / "network").write_text(*Page("docs/reference/files.md").blocks("json"))
    job = json.loads(output(CLI, "env", "--json", "--network", tmp_path / "network", "--rank", "1"))
    assert (job["size"], job["protocol"]) == (2, "pairwise")


def test_the_report_of_check_has_the_lines_that_are_shown():
    (shown,) = Page("docs/admin/check.md").blocks("text")
    report = output(BUILD / "bin/check-made-up", "500", "1", "text")
    assert [line for line in shown.splitlines() if line not in report.splitlines()] == []


def test_the_script_drains_the_hosts_that_check_blames(tmp_path):
    _, script = Page("docs/admin/check.md").blocks("sh")
    slurm = f'srun() {{ {BUILD}/bin/check-made-up 30 1 json; }}; scontrol() {{ echo "$@"; }}\n'
    updates = output("bash", "-ec", slurm + script, cwd=tmp_path).splitlines()
    assert "update NodeName=n5 State=DRAIN Reason=mlx5_2:1 down" in updates
    drained = {re.search(r"NodeName=n(\d+)", line)[1] for line in updates}
    assert drained == {"5", "7", "10", "15", "25", "28"}  # see tests/verbs/check/show.cpp
