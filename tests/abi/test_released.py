"""The interfaces that no compiler checks here, as lines of text. released/ has a record of each.

A line that has gone from the product is a broken promise: restore it. A new line is a new promise:
add it to the end of the record, under its release. To reword a line is right only if every use of
it still works, as when a parameter of C++ is renamed, or one with a default is added at the end.
"""

import ast
import ctypes
import itertools
import json
import re
import subprocess
import sys

from harness import BUILD, CLI, DAEMON, SOURCE, program, wait_until
from harness.scripted_rank import ScriptedRank, running_job

sys.path.insert(0, str(SOURCE / "docs"))
import make_api as api  # noqa: E402


def check(name, lines):
    text = (SOURCE / "tests/abi/released" / name).read_text()
    recorded = {line for line in text.splitlines() if line and not line.startswith("#")}
    today = dict.fromkeys(lines)
    differences = [f"GONE {line}" for line in sorted(recorded - set(today))]
    differences += [f"NEW {line}" for line in today if line not in recorded]
    if differences:
        raise AssertionError("\n".join([f"released/{name} differs:", *differences]))


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def source(path):
    return (SOURCE / path).read_text()


# C++ and Python, as the reference reads them


def cpp_lines(header, scope, declarations):
    """A struct's fields are numbered, since a program may initialize them by position."""
    fields = itertools.count()
    for each in declarations:
        line = " ".join(re.sub("//.*", "", header.signature(each)).split())
        if each.kind in api.CLASSES:
            yield f"{scope}: {line.removesuffix(' {')}"
            name = re.search(r"(?:class|struct) (\S+)( :.*)? \{", line)[1]
            yield from cpp_lines(header, f"{scope}::{name}", api.public_members(each))
        elif each.kind == api.CursorKind.FIELD_DECL:
            yield f"{scope}: [{next(fields)}] {line}"
        else:
            yield f"{scope}: {line}"


def test_the_cpp_api():
    headers = {header.name: header for header in api.read_headers(".hpp")}
    lines = [line for h in headers.values() for line in cpp_lines(h, h.name, h.declarations)]
    # Code that was built on the headers of different releases catches each other's errors.
    namespace = headers["error.hpp"].declarations[-1].semantic_parent.spelling
    check("cpp.txt", [*lines, f"error.hpp: inline namespace {namespace}"])


def python_lines(scope, node, module):
    """With no types, which may widen, and with a line of its own for each keyword."""
    if isinstance(node, ast.AnnAssign):
        yield f"{scope}.{ast.unparse(node.target).removeprefix('self.')}"
    elif isinstance(node, ast.ClassDef):
        bases = [name for name in map(ast.unparse, node.bases) if not name.startswith("_")]
        yield f"class {scope}.{node.name}({', '.join(bases)})"
        for member in api.python_members(node, module):
            yield from python_lines(f"{scope}.{node.name}", member, module)
    elif api.is_property(node):
        yield f"{scope}.{node.name}"
    else:
        for argument in ast.walk(node.args):
            argument.annotation = None
        name = f"{'async ' * isinstance(node, ast.AsyncFunctionDef)}{scope}.{node.name}"
        positional, _, keywords = re.sub(r"^self,? ?", "", ast.unparse(node.args)).partition("*, ")
        yield f"{name}({positional.removesuffix(', ')})"
        yield from (f"{name}(*, {keyword})" for keyword in keywords.split(", ") if keyword)


def test_the_python_api():
    lines = []
    for path in sorted(api.MODULE.glob("[a-z]*.py")) + [api.MODULE / "__init__.py"]:
        assert path.stem in api.PYTHON_FILES, "the reference leaves this module out"
        scope = f"rdma_rendezvous.{path.stem}".removesuffix(".__init__")
        module = ast.parse(path.read_text())
        for node in api.python_definitions(module):
            lines += python_lines(scope, node, module)
        for names in re.findall(r"^__all__ \+?= (.*)", path.read_text(), re.M):
            lines += [f"from {scope} import {name}" for name in ast.literal_eval(names)]
    check("python.txt", lines)


# The programs


def options_in(name, text):
    options = re.findall(r"^ {2,12}(?:-\w, *)?(--?[a-z][\w-]*)", text, re.M)
    return [f"{name} {option}" for option in options if option != "--help"]


def test_commands_and_options():
    lines = options_in("rdma-rendezvousd", output(DAEMON, "--help"))
    overview = output(CLI, "--help")
    lines += options_in("rdma-rendezvous", overview)
    for command in re.findall(r"^  ([a-z]+) ", overview.partition("Examples:")[0], re.M):
        text = output(CLI, command, "--help").partition("Examples:")[0]
        lines += [f"rdma-rendezvous {command}", *options_in(f"rdma-rendezvous {command}", text)]
    actions = re.search(r"ACTION REQUIRED +(.*)", output(CLI, "store", "--help"))[1]
    lines += [f"rdma-rendezvous store {action}" for action in re.split(", | or ", actions)]
    refusal = subprocess.run([CLI, "doctor", "--require=?"], capture_output=True, text=True).stderr
    checks = refusal.strip().partition("they are ")[2].split(", ")
    lines += [f"rdma-rendezvous doctor --require {name}" for name in checks]
    check("commands.txt", lines)


def test_the_names_of_errors_and_each_exit_status():
    library = ctypes.CDLL(BUILD / "lib/librdma-rendezvous.so.1")
    library.rdzv_code_name.restype = library.rdzv_loss_cause_name.restype = ctypes.c_char_p
    codes = re.findall(r" = (\d+),", source("proto/include/rdma_rendezvous/codes.h"))
    lines = [
        f"code {n} {library.rdzv_code_name(n).decode()} exits {library.rdzv_code_exit_status(n)}"
        for n in map(int, codes)
    ]
    lines += [f"loss {n} {library.rdzv_loss_cause_name(n).decode()}" for n in range(4)]
    check("codes.txt", lines)


def members(path, value):
    """The path to each value in some JSON, and its type."""
    if isinstance(value, dict) and value:
        for key, member in value.items():
            yield from members(f"{path}.{key}", member)
    elif isinstance(value, list) and value:
        for element in value:
            yield from members(f"{path}[]", element)
    else:
        names = {str: "string", int: "number", float: "number", bool: "boolean"}
        yield f"{path}: {names.get(type(value)) or json.dumps(value)}"


def test_metrics_and_alerts(cluster):
    [host] = cluster.daemons("a")
    host.barrier("job", 0, 1).expect(0)
    text = host.cli("metrics").expect(0).out
    lines = re.findall(r"^# TYPE (.*)", text, re.M)
    series = re.findall(r"^(\w+\{.*\}) ", text, re.M)
    lines += [re.sub(r'(release|version|fingerprint)=".*?"', r"\1", each) for each in series]
    lines += members("metrics", host.cli("metrics", "--json").json())
    lines += re.findall(r"alert: \w+", source("packaging/alerts.yml"))
    check("metrics.txt", lines)


def test_json_output(cluster):
    a, b = cluster.daemons("a", "b")
    running_job([a, b])
    store = {"RDMA_RENDEZVOUS_STORE": "s", "RDMA_RENDEZVOUS_ROOT": "a"}
    watch = a.cli("store", "watch", "--json", env=store)
    watch.wait_for_output("synced")
    a.cli("store", "set", "k", "--hold", "--bytes", data="x", env=store)
    wait_until(lambda: watch.out.count("\n") == 2, "the key")
    ScriptedRank(b).start_join(job="job", root="a", grow=1)
    job = wait_until(lambda: (shown := a.wait_for_job("job"))["newcomers"] and shown, "a newcomer")
    [host, _] = hosts = a.cli("status", "--json", hosts="a,a:7000").json(1)["hosts"]
    printed = {
        "env": a.cli("run", "-n1", "--", CLI, "env", "--json", "--step=s").json(),
        "status": a.status(),
        "peers": a.cli("peers", "--json", "job").json(),
        "store-watch": [json.loads(line) for line in watch.out.splitlines()],
        "cancel": a.cli("cancel", "--json", "job", hosts="a,a:7000").json(1),
        "drain": a.cli("drain", "--json", "--undo").json(),
        "status-hosts": {"hosts": hosts},
        "check": json.loads(output(program("check-made-up"), "12", "1", "json")),
    }
    # These repeat what `status` has.
    for repeated in printed["peers"], *printed["cancel"]["cancelled"]:
        for key in job:
            del repeated[key]
    for key in printed["status"]:
        del host[key]
    check("json.txt", [line for name in printed for line in members(name, printed[name])])
