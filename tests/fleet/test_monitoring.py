"""The metrics of a fleet, the file for node_exporter, and the alert rules."""

import re
import subprocess
from pathlib import Path

from harness import BUILD, SOURCE, cannot_run, wait_until
from harness.scripted_rank import running_job, values

PREFIX = "rdma_rendezvous_"
RULES = SOURCE / "packaging/alerts.yml"


def promtool(*arguments, text=None):
    program = BUILD / "promtool"
    if not program.exists():
        cannot_run(f"no promtool. Run: tests/service/fetch-promtool {program}")
    run = subprocess.run([program, *arguments], input=text, text=True, capture_output=True)
    assert run.returncode == 0, run.stdout + run.stderr


def test_metrics_show_waiting_jobs_and_the_oldest_wait(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = running_job([a, a, b])
    assert a.metric("waiting_jobs") == a.metric("oldest_wait_seconds") == 0
    for rank in ranks[:2]:
        rank.barrier()
    wait_until(lambda: a.metric("oldest_wait_seconds") >= 0.3, "the call to age")
    late = a.barrier("late", 0, 2)
    a.wait_for_job("late")
    assert a.metric("waiting_jobs") == 2 and a.metric("oldest_wait_seconds") >= 0.3
    assert b.metric("waiting_jobs") == 0
    late.kill()
    values([*ranks[:2], ranks[2].barrier()])
    wait_until(lambda: a.metric("waiting_jobs") == 0, "no job to wait")
    assert a.metric("oldest_wait_seconds") == 0


def test_metrics_name_the_release_and_the_keys(cluster):
    keys = cluster.key_file("two.key")
    keys.write_text(keys.read_text() + cluster.key_file().read_text())
    a = cluster.host("a")
    a.start_daemon("--key-file", keys, security="closed")
    status, as_json = a.status(), a.cli("metrics", "--json").json()
    first, second = status["keys"]
    assert {series for series in a.metrics() if "_info" in series} == {
        f'{PREFIX}build_info{{version="{status["version"]}"}}',
        f'{PREFIX}key_info{{fingerprint="{first}",dials="true"}}',
        f'{PREFIX}key_info{{fingerprint="{second}",dials="false"}}',
    }
    assert as_json["build_info"] == {"version": status["version"]}
    assert (as_json["up"], as_json["key_info"]) == (1, [first, second])
    assert a.metric("draining") == 0
    a.cli("drain").expect(0)
    assert a.metric("draining") == 1


def test_the_file_for_node_exporter_says_whether_the_daemon_answered(cluster):
    [a] = cluster.daemons("a")
    folder = cluster.folder / "textfiles"
    file = folder / "rdma-rendezvous.prom"
    assert f"cannot write {file}" in a.cli("metrics", output=file).expect(1).err
    folder.mkdir()
    assert "not a regular file" in a.cli("metrics", output=folder).expect(2).err
    a.shell(f"umask 077; rdma-rendezvous metrics --output {file}")
    assert f"\n{PREFIX}up 1\n" in file.read_text() and file.stat().st_mode & 0o777 == 0o644
    promtool("check", "metrics", text=file.read_text())

    a.daemon.stop()
    to_file, to_pipe = a.cli("metrics", output=file), a.cli("metrics")
    assert to_file.expect(4).out == "" and to_pipe.expect(4).out == file.read_text()
    assert re.findall(r"^\w.*", file.read_text(), re.M) == [f"{PREFIX}up 0"]
    promtool("check", "metrics", text=file.read_text())
    assert list(folder.iterdir()) == [file]


def test_each_alert_fires_when_it_should_and_uses_real_metrics(cluster):
    cases = Path(__file__).with_name("alerts_test.yml")
    promtool("check", "rules", RULES)
    promtool("test", "rules", cases)
    alerts = re.findall(r"alert: (\w+)", RULES.read_text())
    assert set(alerts) == set(re.findall(r"alertname: (\w+)", cases.read_text()))
    manual = (SOURCE / "docs/reference/metrics.md").read_text()
    assert [alert for alert in alerts if f"`{alert}`" not in manual] == []

    [a] = cluster.daemons("a")
    served = "\n".join(a.metrics())
    for name in re.findall(rf"{PREFIX}\w+", RULES.read_text()):
        assert re.search(rf"^{name}\b", served, re.M), name
    for label in re.findall(r'(?:cause|dials)="\w+"', RULES.read_text()):
        assert label in served
