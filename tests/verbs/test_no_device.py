"""What the verbs library, `check` and the demo do on a machine without RDMA."""

import json
import re
from pathlib import Path

import pytest

from harness import SOURCE, cannot_run, results


@pytest.fixture
def host(cluster):
    if any(Path("/sys/class/infiniband").glob("*")):
        cannot_run("this machine has an RDMA device")
    return cluster.daemons("a")[0]


def ranks(host, *commands):
    job = {"RDMA_RENDEZVOUS_JOB": "job", "RDMA_RENDEZVOUS_SIZE": len(commands)}
    return [
        host.spawn(*command.split(), env=job | {"RDMA_RENDEZVOUS_RANK": rank})
        for rank, command in enumerate(commands)
    ]


def test_check_says_how_to_get_soft_roce(host):
    text, as_json = ranks(host, "rdma-rendezvous check", "rdma-rendezvous check --json")
    assert "ranks 0-1 (a): no RDMA device" in text.expect(1).err
    assert "rdma link add rxe0 type rxe" in text.err
    assert as_json.json(status=1)["error"] == "verbs"
    assert "no RDMA device" in as_json.err and "see rank 0" in as_json.err
    assert "rdma link add" not in as_json.err


def test_check_still_says_so_when_the_others_never_come(host):
    alone = host.cli("check", job="job", rank=0, size=2, timeout="200ms").expect(3)
    assert "no RDMA device" in alone.err and "timed out" in alone.err


def test_report_writes_its_file_all_the_same(host, tmp_path):
    command = "env", "-C", tmp_path, "rdma-rendezvous", "report", "--hosts", "a"
    summary = host.spawn(*command).expect(1).out
    assert "no RDMA device" in summary.partition("FAILED  check --connect-all\n")[2].split("\n")[0]
    text = (tmp_path / "rdma-report-a.txt").read_text()
    assert "verbs libibverbs.so.1." in text and "ranks 0-1 (a): no RDMA device" in text


def test_check_goes_on_with_the_ranks_that_came_and_names_the_rest(host, tmp_path):
    page = tmp_path / "page.html"
    options = dict(job="job", size=5, timeout="2s", report=page)
    first, *others = [host.cli("check", "--json", rank=rank, **options) for rank in (1, 2, 4)]
    report = first.failure(3, "timeout", "ranks 1-2,4 (a): no RDMA device", "never arrived")
    assert report["missing"] == [0, 3]
    assert [port["rank"] for port in report["ports"]] == [1, 2, 4]
    assert "never arrived" in page.read_text()
    for other in others:
        assert other.json(3)["missing"] == [0, 3] and "see rank 1's output" in other.err


@pytest.mark.parametrize("source", ["slurm", "network"])
def test_the_ranks_that_came_find_each_other_across_hosts(host, cluster, tmp_path, source):
    hosts = {0: host, 2: cluster.daemons("c")[0]}
    network = tmp_path / "network.json"
    entries = [dict(hostname=n, port=10000, ibdev="x", rankid=r) for r, n in enumerate("abc")]
    network.write_text(json.dumps({"hosts": entries}))

    def start(rank):
        command = ["rdma-rendezvous", "check", "--json", "--timeout", "2s"]
        if source == "network":
            return hosts[rank].spawn(*command, "--mesh", "--network", network, "--rank", str(rank))
        step = dict(JOB_ID=1, STEP_ID=0, STEP_NUM_TASKS=3, STEP_NODELIST="a,b,c")
        step |= dict(STEP_TASKS_PER_NODE="1(x3)", PROCID=rank, NODEID=rank, LOCALID=0)
        return hosts[rank].spawn(*command, env={f"SLURM_{k}": v for k, v in step.items()})

    first, _ = start(0), start(2)
    report = first.failure(3, "timeout", "rank 1 (b) never arrived")
    assert [port["host"] for port in report["ports"]] == ["a", "c"]


def test_check_refuses_a_report_that_cannot_be_written_before_it_starts(host):
    refused = host.cli("check", job="job", rank=0, size=1, report="/nowhere/page.html").expect(1)
    assert "cannot write /nowhere/page.html: No such file" in refused.err


def test_check_refuses_options_for_bandwidth_without_it(host):
    assert "only for --bandwidth" in host.cli("check", "--quick").expect(2).err


@pytest.mark.parametrize(
    "option", [{"gid_index": "x"}, {"gid_subnet": "eth0"}, {"mtu": 1500}, {"pkey": "0x8000"}]
)
def test_check_refuses_a_bad_option(host, option):
    refused = host.cli("check", job="job", rank=0, size=1, **option).expect(2)
    assert str(*option.values()) in refused.err


def test_a_rank_that_makes_another_call_is_named(host):
    stranger = "rdma-rendezvous exchange --data 1"
    assert (
        "rank 1 of this job is not running"
        in ranks(host, "rdma-rendezvous check", stranger)[0].expect(5).err
    )
    report = ranks(host, "verbs-rank mesh", stranger)[0].json()
    assert (report["error"], report["ranks"]) == ("mismatch", [1])


def test_check_names_a_rank_that_runs_another_version(host):
    other = 'rdma-rendezvous exchange --data {"check":2,"host":"old"}'
    refused = ranks(host, "rdma-rendezvous check", other)[0].expect(5)
    assert "rank 1 (old) runs another version of `check`" in refused.err


def test_every_rank_hears_every_reason_and_the_job_goes_on(host):
    commands = ["mesh", "mesh peers=7", "decline reason=no-gpu", "mesh"]
    reports = results(ranks(host, *[f"verbs-rank {command} then_exchange" for command in commands]))
    assert [report.get("error") for report in reports] == ["verbs", "invalid_rank", None, "verbs"]
    assert [report["exchanged"] for report in reports] == [[0, 1, 2, 3]] * 4
    assert re.search(
        r"ranks 0,3 \(a\): no RDMA device.*; rank 1 \(a\): the peer 7 .*; rank 2 \(a\): no-gpu$",
        reports[0]["message"],
    )


def test_regions_need_a_protection_domain_and_as_many_addresses(host):
    report = ranks(host, "verbs-rank mesh regions=1", "verbs-rank mesh addresses=2")[0].json()
    assert report["error"] == "invalid_argument"
    assert "rank 0 (a): the option regions needs the protection domain" in report["message"]
    assert "rank 1 (a): region_addresses has 2 and regions has 0" in report["message"]


def test_a_rank_that_exchanges_endpoints_hears_why_another_declined(host):
    report = ranks(host, "verbs-rank exchange", "verbs-rank decline reason=no-gpu")[0].json()
    assert (report["error"], report["ranks"]) == ("peer_failed", [1])
    assert "failed on a and sent no endpoint: no-gpu" in report["message"]


def test_a_ranks_own_failure_outweighs_a_timeout(host):
    job = {"JOB": "job", "SIZE": 2, "RANK": 0, "TIMEOUT": "200ms"}
    env = {f"RDMA_RENDEZVOUS_{name}": value for name, value in job.items()}
    alone = host.spawn("example-ring-c", env=env).expect(1)
    assert re.search("no RDMA device.*could not be told.*timed out", alone.err)


def test_too_many_rails_or_regions_are_refused(host):
    report = ranks(host, "verbs-rank mesh rails=65", "verbs-rank mesh regions=9")[0].json()
    assert "rank 0 (a): the option rails is 65" in report["message"]
    assert "at most 8 regions, the buffer included. Show more with share" in report["message"]


def doctor(host, check, **variables):
    report = json.loads(host.spawn("rdma-rendezvous", "doctor", "--json", env=variables).wait().out)
    return [finding for finding in report["checks"] if finding["check"] == check]


def test_doctor_says_when_nccls_variables_are_set_and_ours_are_not(host):
    nccl = dict(NCCL_IB_TC=106, NCCL_IB_SL=3, NCCL_IB_GID_INDEX=3, NCCL_IB_HCA="=mlx5_0")
    ours = dict(RDMA_RENDEZVOUS_SERVICE_LEVEL=3, RDMA_RENDEZVOUS_GID_SUBNET="10.0.0.0/8")
    devices, traffic_class = doctor(host, "nccl", **nccl, **ours)
    assert devices["status"] == "warning" and "RDMA_RENDEZVOUS_DEVICE" in devices["remedy"]
    assert 'NCCL_IB_TC is "106", but RDMA_RENDEZVOUS_TRAFFIC_CLASS' in traffic_class["message"]
    assert doctor(host, "nccl") == []


def test_doctor_fails_on_a_site_default_that_would_fail_every_job(host):
    finding = doctor(host, "rdma", RDMA_RENDEZVOUS_TRAFFIC_CLASS="high")[-1]
    assert finding["status"] == "failed" and "_TRAFFIC_CLASS" in finding["message"]


def test_no_ports_is_no_error(host):
    assert json.loads(host.shell("verbs-rank ports"))["ports"] == []


def test_the_demo_shows_the_vector_and_says_that_it_connected_nothing(host):
    out = host.spawn(SOURCE / "client/examples/demo").expect(0).out
    lines = sorted(re.findall(r"^rank (\d) gave (\S+) and got \[(.*)\]$", out, re.M))
    assert [rank for rank, _, _ in lines] == ["0", "1", "2", "3"]
    assert {vector for _, _, vector in lines} == {", ".join(given for _, given, _ in lines)}
    assert "No queue pair was connected" in out
    assert "  no RDMA device" in out and "./dev demo --soft-roce" in out
