"""The manual's samples that are no commands with their output: files, reports and scripts."""

import json
import re
import signal
import subprocess

import pytest
from harness import BUILD, CLI, DAEMON, results, wait_until
from harness.manual import Page, pages
from harness.scripted_rank import exchange_round, running_job, values

NODES = "node1", "node2", "node3"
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


class Admin:
    """Runs the admin's recipes on node1. Each host's folder stands in for /etc/rdma-rendezvous, and
    scripts stand in for ssh, scp and systemctl."""

    def __init__(self, cluster, tools, with_key=True):
        self.hosts = [cluster.host(name) for name in NODES]
        self.tools = tools
        for host in self.hosts:
            if with_key:
                host.shell(f"cp -p {cluster.key_file()} key")
            host.start_daemon("--default-key-file", host.folder / "key", security="closed")
            session = host.spawn("sh", "-c", "echo $$ >session; echo ready; exec cat")
            session.wait_for_output("ready")
        scripts = {
            "ssh": f"cd {cluster.folder}/$1; shift; RDMA_RENDEZVOUS_SOCKET=$PWD/socket "
            'exec nsenter -t "$(cat session)" -n -u -m -w. sh -c "$*"',
            "scp": 'cp "$1" "$2" "../$(echo "$3" | tr : /)"',
            "systemctl": 'test "$2" = rdma-rendezvousd; touch "$1"; '
            'while [ -e "$1" ]; do sleep 0.01; done',
        }
        for name, script in scripts.items():
            (tools / name).write_text(f"#!/bin/sh -e\n{script}\n")
            (tools / name).chmod(0o755)

    def run(self, page, words):
        """The page's one `sh` block that has those words."""
        (script,) = (block for block in Page(page).blocks("sh") if words in block)
        script = script.replace("/etc/rdma-rendezvous/", "")
        script = script.replace("--check-config", "--check-config --config config")
        shell = self.hosts[0].spawn("sh", "-ec", f"PATH={self.tools}:$PATH\n{script}")
        wait_until(lambda: self._act_as_systemd() or not shell.running, f"the end of {script}")
        return shell

    def _act_as_systemd(self):
        for host in self.hosts:
            if (host.folder / "restart").exists():
                host.daemon.restart()
                (host.folder / "restart").unlink()
            if (host.folder / "reload").exists():
                reload(host.daemon)
                (host.folder / "reload").unlink()

    def statuses(self, member):
        return [host.status()[member] for host in self.hosts]


def reload(daemon):
    before = daemon.log.count("reloaded")
    daemon.process.signal(signal.SIGHUP)
    wait_until(lambda: daemon.log.count("reloaded") > before, "the reload")


@pytest.fixture
def admin(cluster, tmp_path):
    return Admin(cluster, tmp_path)


def test_hosts_are_joined(cluster, tmp_path):
    admin = Admin(cluster, tmp_path, with_key=False)
    assert admin.statuses("security") == ["closed"] * 3
    admin.run("docs/admin/operating.md", "keygen").expect(0)
    report = admin.run("docs/admin/operating.md", "doctor").wait().out
    assert re.findall(r"^ok +host +(\w+) answers", report, re.M) == ["node2", "node3"]
    running_job(admin.hosts)


def test_a_rolling_restart_keeps_a_waiting_call_and_a_store(admin):
    node1, _, node3 = admin.hosts
    *early, late = ranks = running_job(admin.hosts)
    node3.cli("store", "set", "key", store="store", root="node1", data=17).expect(0)
    for number, rank in enumerate(early):
        rank.exchange(number)
    node1.wait_for_job("job", missing=[2])
    before = admin.statuses("id")

    admin.run("docs/admin/operating.md", "systemctl restart").expect(0)

    assert set(admin.statuses("id")).isdisjoint(before)
    late.exchange(2)
    assert values(ranks) == [[0, 1, 2]] * 3
    assert node3.cli("store", "get", "key", store="store", root="node1").json() == 17


def test_a_rolling_restart_stops_at_a_host_with_a_bad_configuration(admin):
    (admin.hosts[1].folder / "config").write_text("radix = many\n")
    before = admin.statuses("id")
    assert "radix" in admin.run("docs/admin/operating.md", "systemctl restart").wait().err
    assert [id in before for id in admin.statuses("id")] == [False, True, True]


def test_the_key_is_rotated_under_a_job(admin):
    ranks = running_job(admin.hosts)
    old, _, _ = admin.statuses("keys")
    admin.run("docs/admin/security.md", "keygen").expect(0)
    new, *others = admin.statuses("keys")
    assert len(new) == 1 and new != old and others == [new, new]
    exchange_round(ranks)


def test_a_new_configuration_is_applied(admin):
    node1 = admin.hosts[0]
    (node1.folder / "config").write_text("max-payload = 1KiB\n")
    admin.run("docs/reference/configuration.md", "reload").expect(0)
    node1.exchange("job", 0, 1, "x" * 2000).failure(6, "too_large", "max-payload")


def test_a_job_is_seen_and_cancelled_from_another_host(admin):
    ranks = running_job(admin.hosts[1:], job="train")
    shown = admin.run("docs/admin/fleet.md", "status").expect(0).out
    assert re.findall(r"^train +\d+ +(\w+)", shown, re.M) == ["node2", "node3"]
    assert "first from 1" in shown

    admin.run("docs/admin/fleet.md", "cancel").expect(0)
    (wanted,) = Page("docs/admin/fleet.md").blocks("text")
    wanted = re.sub(r"pid \d+ on \w+", "pid N on node1", wanted.strip())
    for rank in ranks:
        assert re.sub(r"pid \d+", "pid N", rank.barrier().failure("cancelled").message) == wanted


def test_ranks_are_started_by_hand(cluster):
    recipe = Page("docs/programs/launchers.md").recipe("--root node1")
    hosts = cluster.daemons("node1", "node2")
    ranks = [host.spawn("sh", "-c", recipe, env={"R": rank}) for rank, host in enumerate(hosts)]
    assert results(ranks) == [[7, 7]] * 2


def test_a_shell_script_is_a_rank(cluster):
    (script,) = (b for b in Page("docs/programs/launchers.md").blocks("sh") if "eval" in b)
    launch = cluster.host("node1").cli("run", "-n", 2, "--", "sh", "-c", script + "echo $ports")
    assert list(map(json.loads, launch.expect(0).out.splitlines())) == [[9000, 9001]] * 2
