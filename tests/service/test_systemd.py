"""The packages and their units under real systemd, on two guests. The tests tell one story, from
installation to removal, so they run in order."""

import json
import re
import shutil

import pytest

from harness import BUILD, SOURCE
from harness.guest import two_guests
from harness.packing import debian_packages, run
from harness.release import released

UNIT = "rdma-rendezvousd.service"
KEY = "/etc/rdma-rendezvous/key"
STAGED_KEY = "/run/rdma-rendezvousd/key"
CONFIG = "/etc/rdma-rendezvous/rdma-rendezvous.conf"
RELOAD = "systemctl reload rdma-rendezvousd"
ALICE, BOB = (f"setpriv --reuid {uid} --regid {uid} --clear-groups" for uid in (1501, 1502))
ALONE = "rdma-rendezvous exchange --job alone --rank 0 --size 1 --data 7"
# A question about a configuration file must fail, even where this machine has an answer ready.
DPKG = "dpkg --no-triggers --refuse-confold,confnew,confdef 2>/run/dpkg.err"
OR_SHOW_WHY = "|| { tail /run/dpkg.err; false; }"
PACKAGES = "rdma-rendezvous{,-tools} librdma-rendezvous{1,-verbs1,-dev} python3-rdma-rendezvous"
INSTALL_RELEASED = f"{DPKG} -i /run/share/released/*.deb {OR_SHOW_WHY}"
INSTALL = f"{DPKG} -i /run/share/*.deb {OR_SHOW_WHY}"
# Only these two have a part in restarting the daemon.
REINSTALL = f"{DPKG} -i /run/share/rdma-rendezvous{{-tools,}}_*.deb {OR_SHOW_WHY}"

# The guests see this machine's files, and a container's forbid services to start.
PREPARE = f"""
    rm -f /usr/sbin/policy-rc.d {KEY}
    mount -t tmpfs -o mode=755 tmpfs /var/lib/dpkg
    mkdir /var/lib/dpkg/info /var/lib/dpkg/updates
    cp /run/share/status /var/lib/dpkg
    echo 1 >/var/lib/dpkg/info/format"""


def describe_dependencies(guest):
    """dpkg checks them against this machine's real entries. All of its database would take minutes
    to read under emulation."""
    lists = [run("dpkg-deb", "-f", package, "Depends") for package in guest.share.rglob("*.deb")]
    names = set(re.findall(r"(?:^|, )([\w.+-]+)", ", ".join(lists)))
    others = [name for name in names if "rdma-rendezvous" not in name]
    (guest.share / "status").write_text(run("dpkg-query", "--status", *others))


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    """The first has today's packages, and the second has the latest release's."""
    with two_guests("set -u -o pipefail; cd /", systemd=True) as guests:
        for package in debian_packages(tmp_path_factory.mktemp("deb")):
            for guest in guests:
                shutil.copy(package, guest.share)
        one, two = guests
        describe_dependencies(one)
        installing = one.start(f"{PREPARE}\n{INSTALL}")
        old = released()
        script = old.source / "packaging/build-deb"
        run(script, two.share / "released", old.programs.parent, DPKG_DEB_COMPRESSOR_TYPE="gzip")
        describe_dependencies(two)
        two.run(f"{PREPARE}\n{INSTALL_RELEASED}")
        installing.expect()
        yield guests


@pytest.fixture
def node(nodes):
    return nodes[0]


def on_both(nodes, script):
    """RANK stands for 0 on the first node and 1 on the second."""
    started = [node.start(script.replace("RANK", str(r))) for r, node in enumerate(nodes)]
    return [command.expect().out for command in started]


def show(node, name):
    return node.run(f"systemctl show --value -p {name} {UNIT}").out.strip()


def findings(node, command, check, status=0):
    report = json.loads(node.run(f"{command} --json", status).out)
    return [finding for finding in report["checks"] if finding["check"] == check]


def test_installing_starts_the_service_and_enables_it_at_boot(node):
    assert show(node, "ActiveState") == "active"
    node.run(f"cmp {CONFIG} /usr/share/rdma-rendezvous/rdma-rendezvous.conf")
    wanted = node.run("cd /etc/systemd/system; ls -d *.wants/rdma*").out.split()
    assert wanted == [
        f"multi-user.target.wants/{UNIT}",
        "sockets.target.wants/rdma-rendezvousd.socket",
    ]


def test_an_upgrade_from_the_latest_release_keeps_the_configuration_and_a_waiting_job(nodes):
    node = nodes[1]
    old = show(node, "MainPID")
    exchange = f"{ALICE} rdma-rendezvous exchange --job kept --size 2 --timeout 10m"
    node.run(
        f"""echo '# ours' >>{CONFIG}; dpkg -L {PACKAGES} | grep ^/ >/run/old-files
        {exchange} --rank 0 --data 0 >/run/kept.out 2>&1 &"""
    )
    node.wait_for("[[ $(rdma-rendezvous status) == *kept* ]]")
    node.run(INSTALL)
    assert show(node, "MainPID") == old
    assert json.loads(node.run(f"{exchange} --rank 1 --data 1").out) == [0, 1]
    node.wait_for("! systemctl -q is-active rdma-rendezvousd-upgrade")
    assert show(node, "MainPID") not in (old, "0")
    assert json.loads(node.run("cat /run/kept.out").out) == [0, 1]
    node.run(f"grep -x '# ours' {CONFIG}; systemctl is-enabled {UNIT}")
    lost = node.run("while read -r f; do [ -e $f ] || echo $f; done </run/old-files").out.split()
    renamed = r"/share/doc/|\.so\.1\.\d+\.\d+$|-targets-none\.cmake$"
    assert [path for path in lost if not re.search(renamed, path)] == []


def test_with_no_key_the_port_is_closed_and_doctor_says_why(node):
    assert node.run("ss -Hltn").out == ""
    [key] = findings(node, f"{ALICE} rdma-rendezvous doctor", "key")
    assert key["status"] == "warning" and "keygen" in key["remedy"]


def test_an_ordinary_users_exchange_activates_the_daemon(node):
    node.run(f"systemctl stop {UNIT}")
    assert (show(node, "ActiveState"), show(node, "Result")) == ("inactive", "success")
    assert json.loads(node.run(f"{ALICE} {ALONE}").out) == [7]
    assert show(node, "ActiveState") == "active"


def test_the_daemon_has_no_privileges(node):
    lines = node.run(f"cat /proc/{show(node, 'MainPID')}/status").out.splitlines()
    status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
    assert "0" not in status["Uid"] + status["Gid"]
    assert int(status["CapBnd"][0], 16) == int(status["CapEff"][0], 16) == 0
    assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])


def test_the_daemon_can_see_whether_fips_mode_is_on(node):
    flag = f"/proc/{show(node, 'MainPID')}/root/proc/sys/crypto/fips_enabled"
    assert node.run(f"cat {flag}").out == "0\n"


def test_the_recipe_for_two_hosts(nodes):
    one, two = nodes
    pids = [show(node, "MainPID") for node in nodes]
    one.run(f"rdma-rendezvous keygen {KEY}; cat {KEY} >/run/share/key")
    shutil.copy(one.share / "key", two.share / "key")
    two.run(f"install -m 600 /run/share/key {KEY}")
    on_both(nodes, RELOAD)
    report = one.run(f"{ALICE} rdma-rendezvous doctor --strict node2").out
    assert "rxe0 port 1 is ACTIVE" in report and "node2" in report
    check = "rdma-rendezvous check --job hello --rank RANK --size 2 --root node1"
    assert "1 of 1 pair passed" in on_both(nodes, f"{ALICE} {check}")[0]
    assert [show(node, "MainPID") for node in nodes] == pids
    for path in KEY, STAGED_KEY:
        assert "Permission denied" in one.run(f"{ALICE} cat {path}", 1).err


def test_two_users_share_a_job_name_and_neither_sees_the_other(nodes):
    one, two = nodes
    exchange = "rdma-rendezvous exchange --job same --size 2 --root node1 --timeout 10m"
    one.run(f"""{ALICE} {exchange} --rank 0 --data '"alice0"' >/run/alice 2>&1 &""")
    one.wait_for("[[ $(rdma-rendezvous status) == *same* ]]")
    assert "same" not in one.run(f"{BOB} rdma-rendezvous status").out

    bob = on_both(nodes, f"""{BOB} {exchange} --rank RANK --data '"bobRANK"'""")
    assert [json.loads(out) for out in bob] == [["bob0", "bob1"]] * 2
    alice = two.run(f"""{ALICE} {exchange} --rank 1 --data '"alice1"'""").out
    assert json.loads(alice) == ["alice0", "alice1"]

    for user, name, uids in (ALICE, "alice", {1501}), (BOB, "bob", {1502}), ("", "", {1501, 1502}):
        jobs = json.loads(two.run(f"{user} rdma-rendezvous status --json").out)["jobs"]
        assert {job["uid"] for job in jobs} == uids
        if user:
            peers = json.loads(two.run(f"{user} rdma-rendezvous peers same --json").out)
            assert peers["endpoints"] == [f"{name}0", f"{name}1"]


def test_the_sandbox_lets_large_results_and_the_pairwise_protocol_through(nodes):
    payload = "x" * 2_000_000
    hosts = [
        {"hostname": f"node{r + 1}", "port": 10000, "ibdev": "rxe0", "rankid": r} for r in (0, 1)
    ]
    for node in nodes:
        (node.share / "large").write_text(json.dumps(payload))
        (node.share / "network").write_text(json.dumps({"hosts": hosts}))
    exchange = "rdma-rendezvous exchange --rank RANK --data-file /run/share/large"
    for job in "--job large --size 2 --root node2", "--network /run/share/network":
        assert [json.loads(out) for out in on_both(nodes, f"{exchange} {job}")] == [
            [payload] * 2
        ] * 2


def test_reload_follows_the_key_file(node):
    def keys():
        return findings(node, "rdma-rendezvous doctor", "key")[0]["message"]

    before = keys()
    node.run(
        f"rdma-rendezvous keygen /run/new; cp -p {KEY} /run/old; cat /run/new >>{KEY}; {RELOAD}"
    )
    assert "dialling with the first" in keys()
    node.run(f"cp /run/old {KEY}; {RELOAD}")
    assert keys() == before


@pytest.mark.parametrize(
    "damage, repair, logged",
    [
        (f"chmod 644 {KEY}", f"chmod 600 {KEY}", f"key file {KEY} is open to other users"),
        (f"sed -i '1i radix = 1' {CONFIG}", f"sed -i 1d {CONFIG}", f"{CONFIG}:1: radix"),
    ],
    ids=["key", "configuration"],
)
def test_a_bad_file_fails_the_reload_and_spares_the_daemon(node, damage, repair, logged):
    pid = show(node, "MainPID")
    node.run(f"{damage}; {RELOAD}", 1)
    assert logged in node.run("rdma-rendezvousd --check-config", 2).err
    node.wait_for(f"[[ $(journalctl -p err -t rdma-rendezvousd) == *'{logged}'* ]]")
    node.run(f"rdma-rendezvous doctor node2; {repair}; {RELOAD}")
    assert show(node, "MainPID") == pid


def test_the_timer_writes_the_metrics_for_node_exporter(node):
    metrics, folder = "rdma-rendezvous-metrics", "/var/lib/prometheus/node-exporter"
    node.run(f"install -d -o 1503 {folder}; systemctl start {metrics}.timer")
    node.wait_for(f"{ALICE} grep -qx 'rdma_rendezvous_up 1' {folder}/rdma-rendezvous.prom")
    node.run(f"systemctl stop {metrics}.timer; ! systemctl is-failed {metrics}.service")


def test_the_journal_gets_levels_and_no_payload(node):
    lines = node.run("journalctl -o json -t rdma-rendezvousd").out.splitlines()
    entries = [json.loads(line) for line in lines]
    assert {"3", "6"} <= {entry["PRIORITY"] for entry in entries}
    for entry in entries:
        assert not entry["MESSAGE"].startswith("<")
        assert "alice0" not in entry["MESSAGE"] and "rdzv-key" not in entry["MESSAGE"]


def test_a_killed_daemon_returns_to_a_mounted_socket_directory(node):
    pid = show(node, "MainPID")
    node.run(
        f"mkdir /run/container; mount --bind /run/rdma-rendezvous /run/container; kill -9 {pid}"
    )
    through_mount = f"{ALICE} {ALONE} --socket /run/container/socket"
    assert json.loads(node.run(through_mount).out) == [7]
    assert show(node, "MainPID") != pid
    node.run(f"systemctl stop {UNIT} rdma-rendezvousd.socket; test ! -e {STAGED_KEY}")
    assert json.loads(node.run(f"systemctl start {UNIT}; {through_mount}").out) == [7]


def test_the_watchdog_restarts_a_hung_daemon_and_leaves_a_sound_one(nodes):
    hung, sound = nodes
    pid = show(hung, "MainPID")
    hung.run(f"kill -STOP {pid}")
    hung.wait_for(f"sleep 2; [[ $(journalctl -t systemd -u {UNIT}) == *'Watchdog timeout'* ]]")
    assert json.loads(hung.run(f"{ALICE} {ALONE}").out) == [7]
    assert show(hung, "MainPID") != pid
    assert show(sound, "NRestarts") == "0"


# It counts, owns a key, and reads the server's memory, until /run/enough exists.
WORKER = """
#include <unistd.h>
#include <cstdio>
#include <cstring>
#include <rdma_rendezvous/verbs_peers.hpp>
namespace verbs = rdma_rendezvous::verbs;
int main() {
  char block[64]{};
  rdma_rendezvous::Store store({"example", "node1", "", std::chrono::minutes(5)});
  const uint64_t token = store.set_owned("worker", 1);
  auto server = verbs::dial(store, "servers/a", {.buffer = block, .buffer_size = sizeof block});
  for (int64_t count = 1; access("/run/enough", F_OK) != 0; count++) {
    block[0] = 0;
    const rdzv_verbs_region source = server.remote().region();
    ibv_sge target{reinterpret_cast<uintptr_t>(block), sizeof block, server.mr()->lkey};
    ibv_send_wr read{.sg_list = &target, .num_sge = 1, .opcode = IBV_WR_RDMA_READ,
                     .send_flags = IBV_SEND_SIGNALED,
                     .wr = {.rdma = {source.address, source.rkey}}};
    ibv_send_wr* refused = nullptr;
    ibv_wc done{};
    if (ibv_post_send(server.qp(), &read, &refused) != 0) return 2;
    while (ibv_poll_cq(server.cq(), 1, &done) == 0) usleep(1000);
    if (done.status != IBV_WC_SUCCESS || std::strcmp(block, "a block of servers/a") != 0) return 3;
    if (store.add("count", 1) != count) return 4;
    if (store.entry("worker").owned_since != token || server.gone()) return 5;
    std::puts("read");
    std::fflush(stdout);
    usleep(50000);
  }
}
"""


def test_nobody_notices_when_both_daemons_are_restarted_and_killed_in_turn(nodes):
    one, two = nodes
    (two.share / "worker.cpp").write_text(WORKER)
    libraries = f"-L{BUILD}/lib", "-lrdma-rendezvous-verbs", "-lrdma-rendezvous", "-libverbs"
    headers = f"-I{SOURCE}/client/include", f"-I{SOURCE}/proto/include"
    files = two.share / "worker", two.share / "worker.cpp"
    run("c++", "-std=c++20", "-o", *files, *headers, *libraries)
    # Emulation can make a restart take longer than the default.
    on_both(nodes, f"cp {CONFIG} /run/config; echo peer-timeout = 2m >>{CONFIG}; {RELOAD}")
    serve = f"RDMA_RENDEZVOUS_TIMEOUT=5m {BUILD}/bin/example-server a"
    one.run(f"{serve} >/run/server 2>&1 & echo $! >/run/server.pid")
    worker = two.start("/run/share/worker >/run/reads")
    two.wait_for("test -s /run/reads")
    for fault in f"systemctl restart {UNIT}", f"systemctl kill -s KILL {UNIT}":
        for node in nodes:
            pid = show(node, "MainPID")
            node.run(fault)
            node.wait_for("rdma-rendezvous status")
            assert show(node, "MainPID") not in (pid, "0")
            reads = int(two.run("wc -l </run/reads").out)
            two.wait_for(f"(( $(wc -l </run/reads) > {reads + 1} ))")
    assert "Permission denied" in one.run(f"{ALICE} ls /run/rdma-rendezvousd/journal", 2).err
    assert len(one.run("cat /run/server").out.splitlines()) == 2
    two.run("touch /run/enough")
    worker.expect()
    one.wait_for("grep -q 'has gone' /run/server")
    one.run("kill $(</run/server.pid); rdma-rendezvous store drop example")
    on_both(nodes, f"cp /run/config {CONFIG}; {RELOAD}")


def test_the_key_may_be_a_systemd_credential(node):
    node.run(
        f"""mv {KEY} /run/kept; cp {CONFIG} /run/config; mkdir -p /run/systemd/system/{UNIT}.d
        printf '[Service]\\nLoadCredential=key:/run/kept\\n' >/run/systemd/system/{UNIT}.d/key.conf
        echo key-file = /run/credentials/{UNIT}/key >>{CONFIG}
        systemctl daemon-reload; systemctl restart {UNIT}; {RELOAD}"""
    )
    [host] = findings(node, "rdma-rendezvous doctor node2", "host")
    assert host["status"] == "ok"
    node.run(
        f"""mv /run/kept {KEY}; cp /run/config {CONFIG}; rm -r /run/systemd/system/{UNIT}.d
        systemctl daemon-reload; systemctl restart {UNIT}"""
    )


# Rank 0 of "waits" is in a call from "ready" until "go", and the other jobs make none meanwhile.
THREE_JOBS = """
import pathlib, sys, threading, time, rdma_rendezvous
rank = int(sys.argv[1])
def join(name, rank, size):
    return rdma_rendezvous.join(job=name, rank=rank, size=size, root="node1", timeout=600)
jobs = [join("waits", rank, 2), join("idle", rank, 2)] + [join("rooted", 0, 1) for _ in range(rank)]
for job in jobs:
    job.barrier()
print("ready", flush=True)
if rank == 0:
    print(jobs.pop(0).exchange(0))
while not pathlib.Path("/run/go").exists():
    time.sleep(0.3)
for job in jobs:
    print(job.exchange(job.rank))
"""


def test_an_upgrade_checks_the_configuration_and_then_fails_no_job(nodes):
    one, two = nodes
    pids = [show(node, "MainPID") for node in nodes]
    programs = []
    for rank, node in enumerate(nodes):
        (node.share / "jobs.py").write_text(THREE_JOBS)
        programs.append(node.start(f"{ALICE} python3 - {rank} </run/share/jobs.py | tee /run/jobs"))
    two.wait_for("grep -q ready /run/jobs")
    one.wait_for("rdma-rendezvous status | grep -q 'waits.*waiting'")

    installing = one.start(REINSTALL)
    refused = two.run(f"echo radix = 1 >>{CONFIG}; {REINSTALL}", 1).out
    assert f"{CONFIG}:" in refused and "radix" in refused and "the old one runs on" in refused
    two.run(f"sed -i '$s/1/8/' {CONFIG}; {DPKG} --configure rdma-rendezvous")
    installing.expect()
    for node in nodes:
        [restart] = findings(node, "rdma-rendezvous doctor", "restart")
        assert "a new rdma-rendezvousd has been installed" in restart["message"]
    assert [show(node, "MainPID") for node in nodes] == pids

    on_both(nodes, "touch /run/go")
    assert programs[0].expect().out.splitlines() == ["ready", "[0, 1]", "[0, 1]"]
    assert programs[1].expect().out.splitlines() == ["ready", "[0, 1]", "[0, 1]", "[0]"]
    for node, pid in zip(nodes, pids):
        node.wait_for("! systemctl -q is-active rdma-rendezvousd-upgrade")
        assert show(node, "MainPID") not in (pid, "0")
        assert json.loads(node.run("rdma-rendezvous status --json").out)["restart_due"] is None
    two.run(f"grep -x 'radix = 8' {CONFIG}")


def test_doctor_fails_on_a_small_memlock_limit_and_on_a_dead_port(node):
    [memlock] = findings(node, f"ulimit -l 64; {ALICE} rdma-rendezvous doctor", "memlock", 1)
    assert memlock["status"] == "failed" and "64 KiB" in memlock["message"]
    [port] = findings(node, "ip link set eth0 down; rdma-rendezvous doctor", "rdma", 1)
    assert port["status"] == "failed" and "DOWN" in port["message"] and port["remedy"]


def test_a_purge_leaves_only_the_key(nodes):
    node = nodes[1]
    node.run(f"test -e {KEY} || rdma-rendezvous keygen {KEY}; {DPKG} --purge rdma-rendezvous")
    assert show(node, "ActiveState") == "inactive"
    named = "-name 'rdma-rend*'"
    left = f"find /etc/systemd {named}; find /run /run/private -maxdepth 1 {named}"
    assert node.run(f"{left}; ls /etc/rdma-rendezvous").out == "key\n"
