"""Runs the manual's samples on two hosts, against an installed copy."""

import os
import re
import shutil
import subprocess

import pytest
from fabric import MACHINES, RANK, Fabric
from harness import BUILD, SOURCE, cannot_run, results
from harness.manual import Page, install, pages, shell

ON_SOFT_ROCE = "tests/verbs/test_soft_roce/test_manual.py"
# Pages whose sessions need RDMA adapters, and so have tests of their own below.
ON_ADAPTERS = "README.md", "docs/tutorial.md", "docs/programs/verbs.md"
# Pages with a file that no session of theirs uses, and the tests that do.
FILES_RUN_ELSEWHERE = {
    "docs/tutorial.md": ON_SOFT_ROCE,
    "docs/programs/pytorch.md": "tests/programs/test_torch.py",
}
# Pages with code that is no whole file, and the tests that supply the rest.
FRAGMENTS = {
    "README.md": ON_SOFT_ROCE,
    "docs/internals/local-protocol.md": "tests/docs/test_samples.py",
    "docs/programs/python.md": ON_SOFT_ROCE,
    "docs/programs/rust.md": "tests/docs/test_samples.py",
    "docs/programs/verbs.md": ON_SOFT_ROCE,
}
WRITTEN = [page for page in pages() if not page.path.name.startswith("api-")]
RUNNABLE = [p for p in WRITTEN if p.blocks("console") and p.name not in ON_ADAPTERS]
COMPILING = 300  # seconds


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    # Unbuffered, Python writes a line and its end apart, so the ranks' lines would mix.
    return install(tmp_path_factory.mktemp("prefix")) | {"PYTHONUNBUFFERED": ""}


@pytest.fixture
def run_session(cluster, installed, tmp_path):
    hosts = {host.name: host for host in cluster.daemons("node1", "node2")}
    (tmp_path / "build").symlink_to(BUILD)

    def start(command):
        return hosts[command.host or "node1"].spawn(*shell(command.line, tmp_path), env=installed)

    def run(session):
        at_once = [start(command) if command.host else None for command in session]
        for command, started in zip(session, at_once):
            process = (started or start(command)).wait(COMPILING)
            command.check(process.status, process.out)

    return run


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_commands_print_what_the_page_shows(page, run_session, tmp_path):
    page.save_files(tmp_path)
    if page.name == "docs/internals/local-protocol.md":
        (tmp_path / "client.py").write_text(*page.blocks("python"))
    for session in page.sessions():
        run_session(session)


def test_the_steps_of_the_tutorial_that_need_no_rdma(run_session):
    exchange, _, _, with_a_rank_missing = Page("docs/tutorial.md").sessions()
    run_session(exchange)
    run_session(with_a_rank_missing)


def test_the_tutorial_leads_to_a_write_on_modelled_adapters(cluster, tmp_path):
    page = Page("docs/tutorial.md")
    _, settings, _soft_roce, compiling, _ = page.blocks("sh")
    _, on_one_host, on_two_hosts, _ = page.sessions()
    fabric = Fabric(cluster, MACHINES["h100-ib"], hosts=2)
    for host in fabric.hosts:
        host.set_names(*(f"{h.address} {h.name} node{n}" for n, h in enumerate(fabric.hosts, 1)))
    page.save_files(tmp_path)
    (tmp_path / "build").symlink_to(BUILD)

    # The hosts share the home folder, so the key needs no copying.
    steps = ["set -e", page.recipe("cmake --install"), settings, compiling, page.recipe("keygen")]
    fabric.hosts[0].spawn(*shell("\n".join(steps), tmp_path)).expect(0, COMPILING)
    for session in on_one_host, on_two_hosts:
        started = [
            fabric.spawn(number, *shell(settings + command.line, tmp_path))
            for number, command in enumerate(session)
        ]
        for command, process in zip(session, started):
            command.check(process.status, process.out)


@pytest.mark.parametrize("name", ["README.md", "docs/programs/verbs.md"])
def test_peers_prints_the_table_that_is_shown(name, cluster, tmp_path):
    def cells(table):
        """PSNs are random, and queue pairs are numbered in the order in which ranks make them."""
        title, _, headings, *rows = table.splitlines()
        columns = zip(headings.split(), zip(*map(str.split, rows), strict=True), strict=True)
        steady = {
            heading: [re.sub(r"\d+", "N", c) if heading[-3:] in ("QPN", "PSN") else c for c in rest]
            for heading, rest in columns
        }
        return title.split(",")[:2], headings.split(), steady

    fabric = Fabric(cluster, MACHINES["h100-ib"], hosts=2)
    results(fabric.launch(RANK, ranks=2, env={"RDMA_RENDEZVOUS_JOB": "train"}))
    ((command,),) = Page(name).sessions()
    printed = fabric.hosts[0].spawn(*shell(command.line, tmp_path)).expect(0).out
    assert cells(printed) == cells(command.output), printed


def test_a_program_links_statically(cluster, installed, tmp_path):
    Page("docs/programs/library.md").save_files(tmp_path)
    host = cluster.host("node1")
    query = host.spawn("pkg-config", "--variable=includedir", "rdma-rendezvous", env=installed)
    linking = shell(Page("docs/programs/embedding.md").recipe("cc hello.c"), tmp_path)
    paths = {"CPATH": query.expect(0).out.strip(), "LIBRARY_PATH": installed["LD_LIBRARY_PATH"]}
    host.spawn(*linking, env=paths).expect(0, COMPILING)
    assert host.cli("run", "-n", 2, tmp_path / "a.out").expect(0).out == "rank 1 says hello\n"


def test_a_program_for_torchrun_gets_its_variables(cluster, tmp_path):
    (tmp_path / "app.py").write_text(
        "import os\nos.write(1, '{RANK} of {WORLD_SIZE}\\n'.format(**os.environ).encode())"
    )
    launch = shell(Page("docs/programs/pytorch.md").recipe("-n 8 --torch"), tmp_path)
    printed = cluster.host("node1").spawn(*launch).expect(0).out
    assert sorted(printed.splitlines()) == [f"{rank} of 8" for rank in range(8)]


def test_the_rust_program_runs(cluster, installed, tmp_path):
    if not shutil.which("cargo"):
        cannot_run("cargo is not installed")
    page = Page("docs/programs/rust.md")
    (dependencies,), (source,) = page.blocks("toml"), page.blocks("rust")
    (tmp_path / "src").mkdir()
    (tmp_path / "src/main.rs").write_text(source)
    (tmp_path / "Cargo.toml").write_text(
        '[package]\nname = "sample"\nversion = "1.0.0"\nedition = "2021"\n'
        + dependencies.replace("/path/to/rdma-rendezvous", str(SOURCE))
    )
    # With the folder and the settings of the crate's own tests, serde is compiled only once.
    target = BUILD / "rust"
    settings = {"RDMA_RENDEZVOUS_LIB_DIR": str(BUILD / "lib"), "CARGO_PROFILE_DEV_DEBUG": "0"}
    offline = ["--config", SOURCE / "client/rust/debian.toml"]
    command = ["cargo", *offline, "build", "--target-dir", target]
    subprocess.run(command, cwd=tmp_path, env=os.environ | settings, check=True)
    run = cluster.host("a").cli("run", "-n", "2", target / "debug/sample", env=installed)
    assert run.expect(0).out == "rank 1 has queue pair 101\n" * 2


def test_no_sample_is_left_unrun():
    languages = "c", "cpp", "python", "rust"
    assert {p.name for p in WRITTEN if any(map(p.fragments, languages))} == set(FRAGMENTS)
    for page in WRITTEN:
        commands = "".join(page.blocks("console"))
        unused = [name for name in page.files() if name not in commands]
        assert unused == [] or page.name in FILES_RUN_ELSEWHERE
