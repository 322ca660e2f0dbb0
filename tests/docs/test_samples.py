"""Runs the manual's samples on two hosts with a daemon each, against an installed copy."""

import os
import shutil
import subprocess

import pytest
from harness import BUILD, SOURCE, cannot_run
from harness.manual import Page, install, pages

ON_SOFT_ROCE = "tests/verbs/test_soft_roce/test_manual.py"
# Pages that need more than two daemons, and the tests that run their files and sessions.
PAGES_RUN_ELSEWHERE = {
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
RUNNABLE = [p for p in WRITTEN if p.blocks("console") and p.name not in PAGES_RUN_ELSEWHERE]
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
        script = f"cd {tmp_path}; HOME=$PWD; exec 2>&1; {command.line}"
        return hosts[command.host or "node1"].spawn("bash", "-c", script, env=installed)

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


def test_the_rust_program_runs(cluster, installed, tmp_path):
    if not shutil.which("cargo"):
        cannot_run("cargo is not installed")
    page = Page("docs/programs/rust.md")
    (dependencies,), (program,) = page.blocks("toml"), page.blocks("rust")
    (tmp_path / "src").mkdir()
    (tmp_path / "src/main.rs").write_text(program)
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
    for name, test in [*FRAGMENTS.items(), *PAGES_RUN_ELSEWHERE.items()]:
        assert f'"{name}"' in (SOURCE / test).read_text()
    for page in WRITTEN:
        commands = "".join(page.blocks("console"))
        unused = [name for name in page.files() if name not in commands]
        assert unused == [] or page.name in PAGES_RUN_ELSEWHERE
