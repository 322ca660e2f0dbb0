"""The Python module, against a real daemon."""

import importlib
import json
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import BUILD, SOURCE
from harness.wire import network_file

os.environ["RDMA_RENDEZVOUS_LIBRARY"] = str(BUILD / "lib/librdma-rendezvous.so.1")
os.environ["PYTHONPATH"] = str(SOURCE / "client/python")
sys.path.insert(0, os.environ["PYTHONPATH"])
rdzv = importlib.import_module("rdma_rendezvous")


@pytest.fixture
def host(cluster):
    return cluster.daemons("a", security="closed")[0]


def join(host, rank, size, **options):
    return rdzv.join(job="job", rank=rank, size=size, socket=host.socket, **options)


def on_ranks(host, size, work):
    def one(rank):
        with join(host, rank, size) as job:
            return work(job)

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(one, range(size)))


def test_bytes_and_json_values_arrive_as_they_were_given(host):
    values = [b"", b"\0\xff", {"addr": 2**64 - 1, "é": [1.5, None]}, "s", None, os.urandom(2**21)]
    assert on_ranks(host, 6, lambda job: job.exchange(values[job.rank])) == [values] * 6


@pytest.mark.parametrize("is_too_old", [False, True])
def test_the_cpp_runtime_that_came_with_python_is_used_if_it_will_do(tmp_path, is_too_old):
    def loaded(prefix):
        code = f"import sys; sys.base_prefix = '{prefix}'; import rdma_rendezvous; "
        code += "print(open('/proc/self/maps').read())"
        maps = subprocess.check_output([sys.executable, "-c", code], text=True).split()
        (runtime,) = {word for word in maps if "libstdc++" in word}
        return Path(runtime)

    systems, own = loaded("/nowhere"), tmp_path / "lib/libstdc++.so.6"
    own.parent.mkdir()
    own.write_bytes(systems.read_bytes().replace(b"_3.4.2", b"_3.3.2" if is_too_old else b"_3.4.2"))
    assert loaded(tmp_path) == (systems if is_too_old else own)


def test_a_job_makes_many_calls_of_each_kind(host):
    def work(job):
        got = job.exchange_each({peer: [job.rank, peer] for peer in range(job.rank)})
        job.barrier()
        return got, job.exchange_each({job.rank: bytearray(b"me")}), job.exchange(job.size)

    assert on_ranks(host, 3, work) == [
        ({1: [1, 0], 2: [2, 0]}, {0: b"me"}, [3, 3, 3]),
        ({2: [2, 1]}, {1: b"me"}, [3, 3, 3]),
        ({}, {2: b"me"}, [3, 3, 3]),
    ]


def test_it_meets_the_command_line_tool(host):
    other = host.exchange("job", 1, 2, {"qpn": 2})
    with join(host, 0, 2) as job:
        assert job.exchange(b"\x01") == [b"\x01", {"qpn": 2}]
    assert other.json() == [{"base64": "AQ=="}, {"qpn": 2}]


def test_it_finds_its_job_in_the_environment(host):
    code = "import rdma_rendezvous as r; j = r.join(); assert j.exchange(j.rank) == [0, 1, 2]"
    host.cli("run", "-n", 3, "--", sys.executable, "-c", code).expect(0)


def test_a_network_file_gives_the_device_and_its_warning_is_logged(host, caplog):
    network = host.folder / "network.json"
    entry = {"hostname": "127.0.0.1", "port": "10000", "ibdev": "mlx5_0", "rankid": 0}
    network.write_text(json.dumps({"hosts": [entry]}))
    with rdzv.join(network=network, rank=0, socket=host.socket) as job:
        assert (job.device, job.exchange(7)) == ("mlx5_0", [7])
    assert [r.levelname for r in caplog.records if "quoted numbers" in r.message] == ["WARNING"]


def test_a_timeout_carries_the_missing_ranks_also_to_another_process(host):
    with join(host, 1, 4, timeout=30, hosts="a") as job, pytest.raises(rdzv.Timeout) as caught:
        job.timeout = 0.2
        job.barrier()
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), error.code, error.ranks) == (rdzv.Timeout, "timeout", (0, 2, 3))
    assert "ranks 0,2-3 (a)" in str(error)


def test_a_rank_that_leaves_is_named(host):
    def work(job):
        job.barrier()
        if job.rank == 0:
            with pytest.raises(rdzv.PeerFailed) as caught:
                job.barrier()
            return caught.value.ranks

    assert on_ranks(host, 2, work) == [(1,), None]


def test_no_daemon_has_its_own_exception(tmp_path):
    with pytest.raises(rdzv.NoDaemon, match="absent"):
        rdzv.join("job", rank=0, size=1, socket=tmp_path / "absent")


def test_bad_arguments_are_refused_and_leave_the_job_usable(host):
    for options in {"rank": -1}, {"rank": 2**64}, {"size": 0}, {"timeout": 0}, {"root": "a\0b"}:
        with pytest.raises(ValueError):
            rdzv.join("job", **({"rank": 0, "size": 1, "socket": host.socket} | options))
    with join(host, 0, 1) as job:
        pytest.raises(TypeError, job.exchange, {1, 2})
        with pytest.raises(TypeError, match="hosts must be a str, not list"):
            rdzv.join(hosts=["a"])
        pytest.raises(ValueError, job.exchange, float("nan"))
        pytest.raises(TypeError, job.exchange_each, [1])
        pytest.raises(ValueError, job.exchange_each, {2**32: 1})
        pytest.raises(rdzv.Error, job.exchange_each, {1: 1})
        assert job.exchange(1) == [1]
    pytest.raises(ValueError, job.barrier)


@pytest.mark.parametrize("action, raised", [("cancel", rdzv.Cancelled), ("close", ValueError)])
def test_another_thread_can_end_a_call(host, action, raised):
    with join(host, 0, 2) as job, ThreadPoolExecutor() as pool:
        call = pool.submit(job.barrier)
        host.wait_for_job("job", missing=[1])
        getattr(job, action)()
        assert isinstance(call.exception(), raised)


INTERRUPTED = """
import signal, sys, rdma_rendezvous
signal.signal(signal.SIGINT, signal.default_int_handler)
job = rdma_rendezvous.join("job", rank=0, size=2, timeout=3600)
job.barrier()
try:
    job.barrier()
except KeyboardInterrupt:
    print("interrupted", flush=True)
    sys.stdin.read()
"""


def test_ctrl_c_ends_a_call_and_the_other_ranks_hear_of_it(host):
    waiting = host.spawn(sys.executable, "-c", INTERRUPTED)
    with join(host, 1, 2) as job:
        job.barrier()
        host.wait_for_job("job", missing=[1], rounds=1)
        waiting.signal(signal.SIGINT)
        waiting.wait_for_output("interrupted")
        with pytest.raises(rdzv.PeerFailed, match="cancelled"):
            job.barrier()
    assert waiting.running


def test_ctrl_c_just_before_a_call_starts_does_not_cancel_the_next(host, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(rdzv._lib, "rdzv_start_barrier", interrupted)
    with join(host, 0, 1) as job:
        pytest.raises(KeyboardInterrupt, job.barrier)
        assert job.exchange(1) == [1]


def test_an_installed_module_finds_the_library_beside_it_even_after_a_move(tmp_path):
    staged = os.environ | {"DESTDIR": str(tmp_path / "first")}
    subprocess.run(["cmake", "--install", BUILD], env=staged, check=True)
    prefix = (tmp_path / "first").rename(tmp_path / "second")
    code = "import rdma_rendezvous; print(open('/proc/self/maps').read())"
    env = {"PYTHONPATH": str(next(prefix.rglob("py.typed")).parents[1])}
    maps = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert str(next(prefix.rglob("librdma-rendezvous.so.1")).resolve()) in maps


def test_a_first_call_meets_only_its_own_step(host):
    shell = host.exchange("job", 0, 2, "shell", step="qp")
    with join(host, 1, 2, step="mr", timeout=0.1) as job:
        with pytest.raises(rdzv.Timeout, match='"mr"'):
            job.exchange("python")
        with pytest.raises(ValueError, match="step"):
            job.barrier(step="")
        job.timeout = 30
        assert job.exchange("python", step="qp") == shell.json() == ["shell", "python"]


def test_errors_speak_of_python(cluster, monkeypatch):
    (a,) = cluster.daemons("a", pairwise="off")

    def message(call=rdzv.Job.barrier, **options):
        with pytest.raises(rdzv.Error) as refusal:
            with rdzv.join(socket=a.socket, **options) as job:
                call(job)
        assert "--" not in str(refusal.value) and "rdzv_" not in str(refusal.value)
        return str(refusal.value)

    pairwise = {"network": network_file([a]), "rank": 0}
    assert "(from join(rank=...))" in message(job="j", rank=2, size=2)
    assert "join(root=...)" in message(job="j", rank=0, size=2, timeout=0.1)
    assert "join(mesh=True)" in message(**pairwise)
    assert "join(mesh=True)" in message(lambda job: job.exchange_each({}), **pairwise)
    assert "join(mesh=True)" in message(lambda job: job.barrier(step="qp"), **pairwise)
    monkeypatch.setenv("PMI_RANK", "0")
    monkeypatch.setenv("PMI_SIZE", "2")
    assert "join(job=...)" in message()
    advice = "the same root, with join(root=...) or RDMA_RENDEZVOUS_ROOT=HOST, or set default-root"
    assert advice in message(job="j")


def test_misuse_of_a_job_is_worded_for_python(host):
    with join(host, 0, 2) as job, ThreadPoolExecutor(1) as pool:
        child = os.fork()
        if child == 0:
            try:
                job.barrier()
            except rdzv.Error as error:
                os._exit(0 if "may only call close()" in str(error) else 1)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        waiting = pool.submit(job.barrier)
        host.wait_for_job("job", missing=[1])
        with pytest.raises(rdzv.Error, match="Wait until it has returned"):
            job.barrier(step="other")
        host.barrier("job", 1, 2).expect(0)
        waiting.result()


def test_later_calls_on_two_hosts_meet_only_with_one_label(cluster):
    hosts = cluster.daemons("a", "b")

    def work(rank):
        with join(hosts[rank], rank, 2, root="a") as job:
            job.barrier()
            agreed = job.exchange(rank, step="qp"), job.exchange_each({0: rank}, step="each")
            assert hosts[rank].wait_for_job("job", step="each")
            job.barrier(step="each")
            with pytest.raises(rdzv.Error, match='"qp"') as failure:
                job.exchange(rank, step=["qp", "mr"][rank])
            return *agreed, failure.value.code

    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(work, range(2)))
    assert outcomes == [([0, 1], {0: 0, 1: 1}, "mismatch"), ([0, 1], {}, "mismatch")]
