"""The journal's folder and files: private, bounded, and never a source of wrong values."""

import shutil
import stat
from pathlib import Path

import pytest
from harness import DAEMON, needs_other_users, wait_until

SAMPLE = Path(__file__).parents[1] / "fuzz/seeds/journal/version-1"


def store(host, *words, **options):
    return host.cli("store", *words, **{"store": "s", **options})


def test_a_counter_goes_on_after_a_stop_and_after_a_crash(cluster):
    (a,) = cluster.daemons("a")
    assert [store(a, "add", "n", 1).json() for _ in range(3)] == [1, 2, 3]
    a.daemon.restart()
    assert store(a, "add", "n", 1).json() == 4
    a.daemon.kill()
    a.daemon.restart()
    assert store(a, "add", "n", 1).json() == 5
    folder = a.daemon.journal()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700 and a.folder not in folder.parents
    a.cli("store", "drop", "s").expect(0)
    wait_until(lambda: a.metric("quota_memory_bytes") == 0, "the store's end")
    a.daemon.stop()
    assert not folder.exists()


def test_the_sample_of_version_1_is_read(cluster):
    (a,) = cluster.daemons("a", peer_timeout="1s")
    folder = a.daemon.journal()
    a.daemon.kill()
    shutil.copy(SAMPLE, folder / "0")
    a.daemon.restart()
    store(a, "set", "name", data=2).expect(0)  # its owner has died since
    assert store(a, "list", "--json").json() == {"n": 3, "name": 2, "text": {"base64": "aGk="}}
    assert a.metric("journal_failures_total") == 0


@pytest.mark.parametrize(
    "damage, cause",
    [
        (lambda data: data[:-1], "it is damaged"),
        (lambda data: data.replace(b"12345", b"12346"), "it is damaged"),
        (lambda data: data[:8] + b"\x63" + data[9:], "it is of version 99"),
    ],
)
def test_a_damaged_journal_loses_that_users_stores_and_says_so(cluster, damage, cause):
    needs_other_users()
    (a,) = cluster.daemons("a", peer_timeout="1s")
    for uid in 1001, 1002:
        store(a, "add", "n", 12345, uid=uid).expect(0)
    file = a.daemon.journal() / "1001"
    a.daemon.stop()
    file.write_bytes(damage(file.read_bytes()))
    a.daemon.restart()
    assert "has lost its keys" in store(a, "add", "n", 1, uid=1001).expect(5).err
    assert [store(a, "add", "n", 1, uid=uid).json() for uid in (1001, 1002)] == [1, 12346]
    assert f"journal of uid 1001: {cause}" in a.daemon.log
    assert 'store "s" of uid 1001 has lost its keys' in a.daemon.log


def test_a_full_journal_stops_nothing_and_gives_no_old_value(cluster):
    a = cluster.host("a")
    small = cluster.folder / "small"
    a.shell(f"mkdir {small}; mount -t tmpfs -o size=64k tmpfs {small}")
    a.start_daemon("--journal", small / "journal", peer_timeout="1s")
    store(a, "set", "k", data=1).expect(0)
    store(a, "set", "large", data=f'"{"x" * 100_000}"').expect(0)
    assert store(a, "add", "k", 1).json() == 2
    assert "No space left" in a.daemon.log and a.metric("journal_failures_total") == 1
    assert 'store "s"' in a.cli("drain", "--wait-only", timeout="100ms").expect(3).err
    a.daemon.restart()
    assert "has lost its keys" in store(a, "get", "k").expect(5).err


def test_a_folder_that_is_not_safe_is_refused(cluster):
    a = cluster.host("a")
    (cluster.folder / "open").mkdir(mode=0o755)
    for folder, cause in (
        (a.folder / "journal", "inside the socket's folder"),
        (cluster.folder / "open", "have mode 700"),
        ("/proc/sys", "not on a tmpfs"),
    ):
        refused = a.spawn(DAEMON, "--config=/dev/null", "--socket", a.socket, "--journal", folder)
        assert cause in refused.expect(1).err


def test_a_journal_that_is_emptied_under_its_daemon_stops_nothing(cluster):
    (a,) = cluster.daemons("a", peer_timeout="1s")
    for count in 1, 2:
        assert store(a, "add", "n", 1).json() == count
    for file in a.daemon.journal().iterdir():
        file.write_bytes(b"")
    assert store(a, "add", "n", 1).json() == 3
    a.daemon.restart()
    assert store(a, "list", "--json").json() == {}
    assert "cannot use the journal of uid" in a.daemon.log
