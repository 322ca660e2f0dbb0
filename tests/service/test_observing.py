"""What an admin sees: status, progress, metrics, logs and the configuration's errors."""

import os
import pty
import re
import select
import signal
import subprocess

from harness import BUILD, CLI, DAEMON, SOURCE, cannot_run, results, wait_until
from harness.scripted_rank import ScriptedRank

PREFIX = "rdma_rendezvous_"
HOSTILE_NAME = 'x\x1b[2J\n<0>forged"} 1\r\u202e\x9b'


def promtool(text):
    program = BUILD / "promtool"
    if not program.exists():
        cannot_run(f"no promtool. Run: tests/service/fetch-promtool {program}")
    checked = subprocess.run(
        [program, "check", "metrics"], input=text, text=True, capture_output=True
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_status_shows_jobs_who_is_missing_for_how_long_and_links(cluster):
    a, b = cluster.daemons("alpha", "beta")
    a.exchange("train", 0, 5, 0, root="alpha")
    b.exchange("train", 1, 5, 1, root="alpha")
    for host, peer in (a, "beta"), (b, "alpha"):
        host.wait_for_job("train", missing=[2, 3, 4])
        wait_until(lambda: host.wait_for_job("train")["age_ms"] >= 1000, "a second to pass")
        table = host.cli("status").expect(0).out
        [row] = [line for line in table.splitlines() if "train" in line]
        assert "2-4" in row and re.search(r"\b[\d.]+s\b", row), table
        assert re.search(rf"^\s*{peer}\b.*\bup\b", table, re.MULTILINE), table


def test_a_waiting_exchange_shows_progress_only_on_a_terminal(cluster):
    a, b, c = cluster.daemons("node1", "node2", "node3")
    screen, terminal = pty.openpty()
    job = "--job=train", "--size=3", "--hosts=node[1-3]", "--data=0"
    watched = b.spawn(
        "sh", "-c", f'exec "$@" 2>{os.ttyname(terminal)}', "-", CLI, "exchange", *job, "--rank=1"
    )
    piped = a.cli("exchange", *job, rank=0)
    seen = bytearray()

    def shown():
        while select.select([screen], [], [], 0)[0]:
            seen.extend(os.read(screen, 4096))
        return b"2 of 3 ranks; waiting for node3" in seen

    wait_until(shown, "progress")
    assert results([watched, piped, c.cli("exchange", *job, rank=2)]) == [[0, 0, 0]] * 3
    assert piped.err == ""
    os.close(screen)
    os.close(terminal)


def test_metrics_count_what_happened_and_pass_promtool(cluster):
    a, b = cluster.daemons("a", "b")
    fresh = a.cli("metrics").expect(0).out
    results([host.exchange("job", r, 3, r, root="a") for r, host in enumerate((a, a, b))])
    a.barrier("job", 0, 1).expect(0)
    a.barrier("late", 0, 2, timeout="100ms").expect(3)
    b.connect(a.address).sendall(b"GET / HTTP/1.1\r\n\r\n")
    wait_until(lambda: any(v for k, v in a.metrics().items() if "refusals" in k), "a refusal")

    value = {series.removeprefix(PREFIX): number for series, number in a.metrics().items()}
    assert value['calls_total{operation="exchange"}'] == 2
    assert value['calls_total{operation="barrier"}'] == 1
    assert value['failures_total{cause="timeout"}'] == 1
    buckets = [number for series, number in value.items() if "_bucket" in series]
    assert buckets == sorted(buckets) and buckets[-1] == value["call_duration_seconds_count"] == 3
    assert value["call_duration_seconds_sum"] > 0
    assert value["links"] == value["links_made_total"] == 1
    assert value["mesh_sent_bytes_total"] > 0 and value["mesh_received_bytes_total"] > 0
    assert value["history_memory_bytes"] > 0
    assert f'{PREFIX}failures_total{{cause="timeout"}} 0' in fresh
    assert 0.5 < value["resident_memory_bytes"] / a.daemon.memory() < 2

    as_json = a.cli("metrics", "--json").json()
    assert as_json["calls_total"]["exchange"] == 2
    assert as_json["call_duration_seconds"]["buckets"]["+Inf"] == 3
    manual = (SOURCE / "docs/reference/metrics.md").read_text()
    assert [name for name in as_json if f"`{name}" not in manual] == []
    promtool(fresh)
    promtool(a.cli("metrics").expect(0).out)


def test_a_job_name_stays_plain_text_and_payloads_stay_out_of_logs(cluster):
    a, b = cluster.daemons("a", "b", log_level="debug")
    results([h.exchange(HOSTILE_NAME, r, 2, "the-rkey", root="a") for r, h in enumerate((a, b))])
    texts = [b.cli("peers", HOSTILE_NAME).expect(0).out.replace("the-rkey", "")]
    failed = b.exchange(HOSTILE_NAME, 0, 2, "the-rkey", root="a", timeout="300ms").expect(3)
    assert a.wait_for_job(HOSTILE_NAME)
    texts.append(failed.err)
    for host in a, b:
        texts += [host.cli("status").expect(0).out, host.daemon.log]
    assert all("forged" in text for text in (failed.err, *texts[-2:]))
    for text in *texts, a.cli("metrics").expect(0).out:
        assert text.replace("\n", "").isprintable() and "\n<0>" not in text, text
        assert "the-rkey" not in text


def test_the_log_has_levels_and_a_reload_changes_them(cluster):
    [a] = cluster.daemons("a", log_level="error")
    a.barrier("unlogged", 0, 2, timeout="50ms").expect(3)
    assert a.daemon.log == ""
    (a.folder / "config").write_text("log-level = debug\n")
    a.daemon.process.signal(signal.SIGHUP)
    a.daemon.process.wait_for_output("reload")
    a.barrier("logged", 0, 2, timeout="50ms").expect(3)
    a.daemon.process.wait_for_output('"logged"')


def test_repeats_are_throttled_in_the_log_and_counted_in_metrics(cluster):
    [a], stranger = cluster.daemons("a"), cluster.host("stranger")
    for _ in range(300):
        with stranger.connect(a.address) as connection:
            connection.sendall(b"GET / HTTP/1.1\r\n\r\n")
            connection.recv(7)
    assert sum(value for series, value in a.metrics().items() if "refusals" in series) == 300
    assert 0 < a.daemon.log.count(stranger.address) <= 30


def test_a_user_cannot_flood_the_log(cluster):
    [a] = cluster.daemons("a")
    rank = ScriptedRank(a)
    for n in range(150):
        rank.join(job=f"job{n}", rank=0, size=2, timeout=1).barrier().failure("timeout")
    assert a.metrics()[f'{PREFIX}failures_total{{cause="timeout"}}'] == 150
    assert len(a.daemon.log.splitlines()) < 100


def test_the_configuration_is_checked_without_starting(cluster):
    [a] = cluster.daemons("a")  # it holds the port and the socket, which a check must not want
    config = cluster.folder / "checked.conf"

    def check(*flags):
        return a.spawn(DAEMON, "--config", config, "--socket", a.socket, *flags)

    shipped = (SOURCE / "packaging/rdma-rendezvous.conf").read_text()
    config.write_text(shipped)
    check("--check-config", "--key-file", cluster.key_file()).expect(0)
    a.status()
    line = len(shipped.splitlines()) + 1
    for bad, cause in ("max-user-job = 1", "unknown key"), ("allow = 10.0.0.0/33", "allow"):
        config.write_text(f"{shipped}{bad}\n")
        for flags in ["--check-config"], []:
            assert f"{config}:{line}: {cause}" in check(*flags).expect(2).err
