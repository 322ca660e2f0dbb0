"""pip, in clean virtual environments with no index.

The wheel takes its programs from the build under test. With RDZV_WHEEL_FROM_SCRATCH=1, pip compiles
them, as it does for a user.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile

import pytest
from harness import BUILD, SOURCE
from harness.packing import check_licences

APP = """
import json, rdma_rendezvous, rdma_rendezvous.verbs
with rdma_rendezvous.join() as job:
    everyone = job.exchange(job.rank)
loaded = {line.split()[-1] for line in open("/proc/self/maps") if "librdma-rendezvous" in line}
print(json.dumps([everyone, sorted(loaded)]))
"""
CLEAN = {"PATH": "/usr/bin:/bin", "PIP_NO_INDEX": "1", "PIP_CONFIG_FILE": os.devnull}


def run(*argv, cwd="/", env=CLEAN):
    done = subprocess.run([*map(str, argv)], cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"{argv}\n{done.stdout}{done.stderr}"
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The source archive, as a git repository. So it has this tree's uncommitted changes too."""
    folder = tmp_path_factory.mktemp("source")
    make = f"import wheel_backend; print(wheel_backend.build_sdist({str(folder)!r}))"
    name = run(sys.executable, "-Bc", make, cwd=SOURCE / "client/python").strip()
    with tarfile.open(folder / name) as archive:
        archive.extractall(folder)
    tree = folder / name.removesuffix(".tar.gz")
    author = "-c user.name=test -c user.email=test@localhost"
    run("sh", "-ec", f"git init -q; git add .; git {author} commit -qm all", cwd=tree)
    return tree


@pytest.fixture(scope="module")
def venv(repository, tmp_path_factory):
    """With the wheel that pip built from a git URL. The repository has then gone."""
    folder = tmp_path_factory.mktemp("a user")
    run(sys.executable, "-m", "venv", folder / "venv")
    pip = folder / "venv/bin/pip"
    from_scratch = os.environ.get("RDZV_WHEEL_FROM_SCRATCH")
    reuse = [] if from_scratch else [f"--config-settings=build-dir={BUILD}"]
    run(pip, "wheel", "--no-cache-dir", *reuse, "-w", folder, f"git+file://{repository}")
    shutil.rmtree(repository)
    run(pip, "install", *folder.glob("*.whl"))
    return folder / "venv"


def test_the_main_job_runs_on_the_wheels_own_programs_and_libraries(venv):
    out = run(venv / "bin/rdma-rendezvous", "run", "-n", 2, "--", venv / "bin/python", "-c", APP)
    (first, loaded), (second, _) = map(json.loads, out.splitlines())
    assert first == second == [0, 1]
    assert len(loaded) == 2 and all("/site-packages/rdma_rendezvous/" in path for path in loaded)


def test_two_hosts_need_nothing_but_the_wheel(venv, cluster):
    env = CLEAN | {"HOME": cluster.folder}
    job = [venv / "bin/rdma-rendezvous", *"exec --private --job j --size 2 --rank".split()]
    hosts = [cluster.host(name) for name in "ab"]
    ranks = [h.spawn(*job, r, venv / "bin/python", "-c", APP, env=env) for r, h in enumerate(hosts)]
    assert [rank.json()[0] for rank in ranks] == [[0, 1]] * 2


def test_it_takes_only_openssl_and_rdma_core_from_the_host(venv):
    native = [path for path in venv.glob("lib/*/*/rdma_rendezvous/_native/**/*") if path.is_file()]
    found = [line.split() for line in run("ldd", *native).splitlines() if "=>" in line]
    outside = {words[0].split(".so")[0] for words in found if str(venv) not in " ".join(words)}
    runtime = {"libc", "libm", "libstdc++", "libgcc_s"}
    assert outside - runtime == {"libssl", "libcrypto", "libibverbs", "libnl-3", "libnl-route-3"}


def test_it_carries_the_text_of_each_licence_that_it_names(venv):
    [folder] = venv.glob("lib/*/*/rdma_rendezvous-*.dist-info")
    named = re.search("^License: (.*)", (folder / "METADATA").read_text(), re.M)[1]
    check_licences((folder / "LICENSE").read_text() + (folder / "NOTICES").read_text(), named)


def test_its_commands_are_of_its_release_and_leave_signals_as_they_were(venv):
    shown = "from importlib.metadata import version; print(version('rdma-rendezvous'))"
    release = run(venv / "bin/python", "-c", shown)
    assert run(venv / "bin/rdma-rendezvousd", "--version") == f"rdma-rendezvousd {release}"
    ignored = "grep", "SigIgn", "/proc/self/status"
    assert run(venv / "bin/rdma-rendezvous", "run", "-n", 1, *ignored) == run(*ignored)
