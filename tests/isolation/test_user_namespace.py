"""A daemon serves only the users that it can tell apart."""

from pathlib import Path

from harness import results, wait_until
from harness.build import needs_real_root

NOBODY = 65534


def start_in_namespace(host, uid_map):
    """The daemon waits until its namespace has its map."""
    wrapper = ["unshare", "--user", "sh", "-c", 'echo inside; read -r _; exec "$@"', "sh"]
    daemon = host.start_daemon(security="closed", wrapper=wrapper, wait=False)
    wait_until(lambda: daemon.process.out, "the namespace")
    for name in ("uid_map", "gid_map"):
        Path(f"/proc/{daemon.pid}/{name}").write_text(uid_map)
    daemon.process.write(b"\n")
    host.wait_for_daemon()


def test_users_that_a_namespace_does_not_map_are_refused(cluster):
    needs_real_root()
    a = cluster.host("a")
    start_in_namespace(a, "0 0 1\n1000 1000 1\n")
    for rank in [a.exchange("job", r, 2, r, uid=1500 + r) for r in range(2)]:
        rank.failure(6, "denied", "user namespace", str(NOBODY))
    a.cli("status", "--json", uid=1500).failure(6, "denied", "user namespace")
    assert results([a.exchange("job", r, 2, r, uid=1000) for r in range(2)]) == [[0, 1]] * 2


def test_a_mapped_nobody_is_refused_too_since_strangers_look_the_same(cluster):
    needs_real_root()
    a = cluster.host("a")
    start_in_namespace(a, "0 0 65536\n")
    a.barrier("job", 0, 1, uid=NOBODY).failure(6, "denied", "user namespace")


def test_nobody_is_served_where_every_user_is_mapped(cluster):
    needs_real_root()
    host, inside = cluster.daemons("host")[0], cluster.host("inside")
    start_in_namespace(inside, f"0 0 {2**32 - 1}\n")
    for where in (host, inside):
        assert where.exchange("job", 0, 1, "served", uid=NOBODY).json() == ["served"]
