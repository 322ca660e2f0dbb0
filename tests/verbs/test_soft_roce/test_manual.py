"""The manual's samples that need an RDMA device. They are compiled outside the slow guests."""

import os
import shlex
import shutil
import string
import subprocess
from pathlib import Path

from guests import PYTHON, job, on_all, one_network
from harness import BUILD
from harness.manual import Page, install


def shell(script, folder, **variables):
    subprocess.run(["bash", "-ec", script], cwd=folder, env=os.environ | variables, check=True)


def filled(template, **samples):
    text = Path(__file__).with_name(template).read_text()
    return string.Template(text).substitute(samples)


def test_the_tutorial_goes_from_a_build_to_a_write_between_hosts(a, b, tmp_path):
    page = Page("docs/tutorial.md")
    build, settings, _soft_roce, compiling, making_the_key = page.blocks("sh")
    _, on_one_host, on_two_hosts, _ = page.sessions()  # tests/docs runs the others

    page.save_files(tmp_path)
    (tmp_path / "build").symlink_to(BUILD)
    shell(build.removeprefix("./dev build\n") + settings + compiling, tmp_path, HOME=str(tmp_path))
    for guest in a, b:
        shutil.copytree(tmp_path / "rdzv", guest.share / "rdzv")
        shutil.copy(tmp_path / "write", guest.share)
    on_all((a, b), "mkdir /tmp/home; ln -s /run/share/{rdzv,write} /tmp/home")
    login = f"export HOME=/tmp/home; cd; {settings}"

    def run(session):
        started = [(b if c.host == "node2" else a).start(login + c.line) for c in session]
        for command, outcome in zip(session, [each.wait() for each in started]):
            command.check(outcome.status, outcome.out + outcome.err)

    run(on_one_host)
    # The guests have no ssh.
    scp = 'scp() { [[ $3 == node2: ]] && tar -cC "${2%/*}" "${2##*/}" | base64 -w0; }\n'
    copied = a.run(f"{login}{scp}{{ {making_the_key} }} | tail -n 1").out
    b.run(f"{login}base64 -d <<<{copied} | tar -x")
    run(on_two_hosts)


def test_the_samples_of_the_readme_and_the_verbs_guide_move_data(a, b, tmp_path):
    names = "connect_all rails share dmabuf reconnect connect_peer own_queue_pair".split()
    names += "datagrams listen dial".split()
    samples = dict(zip(names, Page("docs/programs/verbs.md").fragments("cpp"), strict=True))
    samples["choose"], samples["connect_peer"] = samples["connect_peer"].split("\n", 1)
    (readme,) = Page("README.md").fragments("cpp")
    (tmp_path / "samples.cpp").write_text(filled("manual.cpp.in", readme=readme, **samples))
    flags = "$(pkg-config --cflags --libs rdma-rendezvous-verbs)"
    shell(f"c++ -std=c++20 samples.cpp -o samples {flags}", tmp_path, **install(tmp_path))
    for guest in a, b:
        shutil.copy(tmp_path / "samples", guest.share)
    rank = "LD_LIBRARY_PATH=$RDZV_BUILD/lib /run/share/samples"
    with one_network((a, b)):
        outcomes = job((a, rank), (b, rank))
    assert [(each.status, each.out, each.err) for each in outcomes] == [(0, "done\n", "")] * 2


def test_the_samples_for_pyverbs_move_data(a, b):
    names = "connect_all own_queue_pair listen dial".split()
    samples = dict(zip(names, Page("docs/programs/python.md").fragments("python"), strict=True))
    rank = f"{PYTHON} -c {shlex.quote(filled('manual.py.in', **samples))}"
    assert [outcome.json() for outcome in job((a, rank), (b, rank))] == [[11] * 3, [10] * 3]
