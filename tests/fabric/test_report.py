"""`report` on modelled hosts. The model has no speed, so the bandwidth test may go either way."""

import re
import signal

import pytest

from fabric import MACHINES, Fabric, Timing, front_end, infiniband
from fabric.sysfs import gpu_address
from harness import wait_until
from harness.manual import Page, shell

QUICK = Timing(lost=0.1, neighbour=0.05)
SECRET = "5ec2e7" * 6
TWO_GPUS = {"CUDA_VISIBLE_DEVICES": "0,1"}


def small(host):
    return [front_end(host, "mlx5_0"), *infiniband(host)[:2]]


def start(fabric, host, folder, *options, **variables):
    """All hosts share the folder, as their home and their working folder."""
    command = "env", "-C", folder, "rdma-rendezvous", "report", *options
    return fabric.spawn(host, *command, env={"HOME": folder, **TWO_GPUS, **variables})


def on_both(fabric, folder, **variables):
    return [start(fabric, host, folder, "--hosts=host[0-1]", **variables) for host in (0, 1)]


def sections(folder, host=0):
    text = (folder / f"rdma-report-host{host}.txt").read_text()
    found = re.findall(r"^== (?:rdma-rendezvous )?(.*)\n((?:(?!== ).*\n)*)", text, re.M)
    return {re.sub(" --(ignore|bandwidth).*", "", title): body for title, body in found}


def only_report(folder, reports):
    assert len({report.wait().status for report in reports}) == 1
    assert [path.name for path in folder.glob("rdma-report*")] == ["rdma-report-host0.txt"]
    found = sections(folder)
    assert reports[0].out == found["Summary"][:-1] + "Wrote rdma-report-host0.txt\n"
    assert reports[0].status == ("FAILED" in found["Summary"])
    return found


def test_one_file_has_both_hosts_each_ranks_port_and_the_results(cluster, tmp_path):
    fabric = Fabric(cluster, MACHINES["h100-ib"], timing=QUICK)
    found = only_report(tmp_path, on_both(fabric, tmp_path, CUDA_VISIBLE_DEVICES="5,6,7"))
    assert re.match(r"ok +doctor.*\nok +check --connect-all\nok +check\n", found["Summary"])
    for facts in found["Hosts"].split("-- host1\n"):
        assert re.search(r"^release \d.*\nsystem .+\nkernel \d", facts, re.M)
        assert f"PCI {gpu_address(0)}: class 0x030200, id 0x10de:0x1021, driver nvidia" in facts
        assert facts.count("driver adapter, version 2.0") == facts.count("firmware 1.0.0") == 9
        assert re.findall("visible GPU (.*)", facts) == [gpu_address(gpu) for gpu in (5, 6, 7)]
    assert found["doctor"].count("mlx5_8 port 1 is ACTIVE") == 2
    for rank in range(6):
        port = f"host{rank // 3}.*mlx5_{6 + rank % 3}"
        lines = rf"rank {rank} gets {port}.*{gpu_address(5 + rank % 3)}.*\n"
        lines += f"rank {rank} wrote to its 5 peers from {port}"
        assert re.search(lines, found["check --connect-all"])
    assert "Round trip" in found["check"] and "BANDWIDTH" in found["check --all-devices"]


def test_it_needs_no_option_under_srun(cluster, tmp_path):
    fabric = Fabric(cluster, small, timing=QUICK)
    step = dict(JOB_ID=7, STEP_ID=0, STEP_NUM_TASKS=2, NTASKS=2, LOCALID=0, STEP_NUM_NODES=2)
    step.update(STEP_NODELIST="host[0-1]", STEP_TASKS_PER_NODE="1(x2)")
    tasks = [{**step, "PROCID": host, "NODEID": host} for host in (0, 1)]
    reports = [
        start(fabric, host, tmp_path, **{f"SLURM_{name}": value for name, value in task.items()})
        for host, task in enumerate(tasks)
    ]
    choices = only_report(tmp_path, reports)["check --connect-all"]
    assert re.findall(r"wrote to its 3 .*(mlx5_\d)", choices) == ["mlx5_1", "mlx5_2"] * 2


def test_ports_that_do_not_reach_each_other_are_named(cluster, tmp_path):
    fabric = Fabric(cluster, lambda host: MACHINES["two-subnets"](host)[:3], timing=QUICK)
    found = only_report(tmp_path, on_both(fabric, tmp_path))
    assert re.search("FAILED  check --connect-all\n +.*mlx5_1.*\nFAILED  check\n", found["Summary"])
    assert re.search("host1 mlx5_1.*host0 mlx5_1.*subnets", found["check --connect-all"])
    assert "wrote to" not in found["check --connect-all"]


def test_the_choice_is_shown_even_if_no_data_moves(cluster, tmp_path):
    fabric = Fabric(cluster, small, timing=QUICK)
    fabric.change(1, "mlx5_1", carries=1024)
    found = only_report(tmp_path, on_both(fabric, tmp_path))
    assert "FAILED  check --connect-all" in found["Summary"]
    assert found["check --connect-all"].count(" gets ") == 4
    assert "wrote to" not in found["check --connect-all"] and "smaller MTU" in found["check"]


def test_a_host_with_no_device_shows_its_pci_cards(cluster, tmp_path):
    fabric = Fabric(cluster, lambda host: [front_end(host)] if host else small(0), timing=QUICK)
    found = only_report(tmp_path, on_both(fabric, tmp_path))
    facts = found["Hosts"].partition("-- host1\n")[2]
    assert "class 0x020000" in facts and "RDMA device" not in facts
    assert re.search("host1.*no RDMA device", found["check --connect-all"])


@pytest.mark.parametrize("host", [0, 1])
def test_a_host_that_stays_alone_writes_what_it_knows(cluster, tmp_path, host):
    fabric = Fabric(cluster, small)
    start(fabric, host, tmp_path, "--hosts=host0,host1", "--timeout=1s").expect(3)
    found = sections(tmp_path, host)
    assert re.search(f"STOPPED on host{host}: .*timed out.*host{1 - host}", found["Summary"])
    assert "firmware 1.0.0" in found["Hosts"] and "mlx5_1 port 1 is ACTIVE" in found["doctor"]


def test_both_hosts_write_if_one_is_interrupted_in_a_test_that_hangs(cluster, tmp_path):
    fabric = Fabric(cluster, lambda host: [front_end(host)] if host else small(0))
    first = start(fabric, 0, tmp_path, "--hosts=host0,host1")
    wait_until((tmp_path / "rdma-report-host0.txt").exists, "the results of doctor")
    assert "UNFINISHED" in sections(tmp_path)["Summary"]
    opened = len(fabric.events("open_device"))
    fabric.timing = Timing(command=1000)
    fabric.change(0, "mlx5_1")
    second = start(fabric, 1, tmp_path, "--hosts=host0,host1")
    wait_until(lambda: len(fabric.events("open_device")) > opened, "a rank to hang")
    first.signal(signal.SIGINT)
    first.expect(128 + signal.SIGINT)
    assert "STOPPED on host0: got signal 2" in sections(tmp_path)["Summary"]
    assert "ranks 0-1 on host0 did not end" in sections(tmp_path)["check --connect-all"]
    second.expect(5)
    assert "STOPPED on host1: the report on host0 has ended" in sections(tmp_path, 1)["Summary"]


@pytest.mark.parametrize("shared", [True, False])
def test_the_file_holds_no_key_no_secret_and_no_other_variable(cluster, tmp_path, shared):
    fabric = Fabric(cluster, small, timing=QUICK)
    keys = [tmp_path / "key0", tmp_path / ("key0" if shared else "key1")]
    for key in set(keys):
        fabric.hosts[0].cli("keygen", key).expect(0)
    variables = dict(RDMA_RENDEZVOUS_SECRET=SECRET, API_TOKEN="hunter2")
    variables.update(RDMA_RENDEZVOUS_SERVICE_LEVEL="0")
    options = "--hosts=10.77.0.1,10.77.0.2", f"--timeout={60 if shared else 2}s"
    reports = [
        start(fabric, host, tmp_path, *options, RDMA_RENDEZVOUS_KEY_FILE=key, **variables)
        for host, key in enumerate(keys)
    ]
    assert all((report.wait().status == 3) != shared for report in reports)
    text = "".join(path.read_text() for path in tmp_path.glob("rdma-report*"))
    assert ("wrote to its 3 peers" if shared else "with the same key") in text
    assert text.count('RDMA_RENDEZVOUS_SERVICE_LEVEL is "0"') == 2
    assert not re.search("key [0-9a-f]{8}", text), "nor a hash of one"
    in_keys = [word for key in keys for word in re.findall(r"\S{32,}", key.read_text())]
    assert len(in_keys) == 2
    for hidden in [*in_keys, SECRET, "hunter2", "API_TOKEN"]:
        assert hidden[:12] not in text


def test_the_manuals_command_needs_only_a_secret_and_does_not_show_it(cluster, tmp_path):
    fabric = Fabric(cluster, small, timing=QUICK)
    recipe = Page("docs/admin/first-day.md").recipe("--hosts")
    command = recipe.replace("node1,node2", "host0,host1")
    homes = [tmp_path / "home0", tmp_path / "home1"]
    reports = []
    for host, home in enumerate(homes):
        home.mkdir()
        variables = TWO_GPUS | {"RDMA_RENDEZVOUS_SECRET": SECRET}
        reports.append(fabric.spawn(host, *shell(command, home), env=variables))
    assert len({report.wait().status for report in reports}) == 1
    (written,) = (path for home in homes for path in home.iterdir())
    text = written.read_text()
    assert "wrote to its 3 peers" in text
    assert SECRET[:12] not in text and not re.search("key [0-9a-f]{8}", text)


def test_a_list_without_this_host_is_refused(cluster, tmp_path):
    fabric = Fabric(cluster, small, hosts=1)
    assert "Give its name, host0," in start(fabric, 0, tmp_path, "--hosts=a,b").expect(2).err
    assert "--hosts node1,node2" in start(fabric, 0, tmp_path).expect(2).err
    assert not list(tmp_path.glob("rdma-report*"))
