#!/usr/bin/env python3
"""Writes the API reference from the public headers and the Python module.

With --check it writes nothing, and fails if a page is out of date. It relies on the layout that
clang-format gives. In a header, a comment describes the declarations from there to the next comment
or blank line. A comment that stands alone is text, and its first paragraph is a heading if it is no
sentence.
"""

import ast
import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
INCLUDE = SOURCE / "client/include/rdma_rendezvous"
MODULE = SOURCE / "client/python/rdma_rendezvous"
FIRST_HEADERS = ["rendezvous", "store", "verbs", "verbs_peers"]
PYTHON_FILES = ["__init__", "store", "aio", "torch", "verbs"]

Function = ast.FunctionDef | ast.AsyncFunctionDef
FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef

COMMENT = r"/\*.*?\*/|//[^\n]*(?:\n *//[^\n]*)*"
LITERAL = r'"(?:\\.|[^"\\])*"' + r"|'(?:\\.|[^'\\])'"
TOKEN = re.compile(rf"{COMMENT}|{LITERAL}|.", re.S)
# In a comment: what is quoted, *pointers, names with _ or ::, calls, headers, and codes of errors.
CODE_WORD = re.compile(
    r"`[^`]+`|\*[a-z]+|\b(?=[\w:.]*(_|::|\(\d?\)|\.h(pp)?\b))\w+((::|\.)\w+)*(\*|\(\d?\))?"
    r"|\b(NULL|OK|IO|TIMEOUT|MISMATCH|DENIED|LIMIT|CANCELLED|UNSUPPORTED|VERBS)\b"
)
# What a header has for the compiler, and not for the reader.
SCAFFOLDING = [
    r"^namespace (\w*detail) \{\n.*?^\}  // namespace \1\n",
    r"^#ifdef __cplusplus\n.*?^#endif\n",
    r"^(//[^\n]*\n)*(inline )?namespace [\w:]+ \{\n",
    r"^\}  // namespace[^\n]*\n",
    r"^#(include|pragma|if|else|endif|define (RDZV_API|\w+_H$))[^\n]*\n",
    r"RDZV_API |\binline ",
]


@dataclass
class Entry:
    """Some declarations and the comment above them. Either may be missing."""

    comment: str = ""
    declarations: list[str] = field(default_factory=list)


def outermost(code: str) -> Iterator[tuple[int, str]]:
    """The position and text of each token that is inside no bracket, the brackets included."""
    depth = 0
    for token in TOKEN.finditer(code):
        depth -= token[0] in (")", "}")
        if depth == 0:
            yield token.start(), token[0]
        depth += token[0] in ("(", "{")


def first_declaration(code: str) -> str:
    if directive := re.match(r"#(?:\\\n|[^\n])*", code):
        return directive[0]
    for at, token in outermost(code):
        if token in (";", "}") and (end := re.match(r"( +(//|/\*)[^\n]*)?\n", code[at + 1:])):
            return code[: at + end.end()]
    raise ValueError(f"cannot find the end of: {code[:200]}")


def entries(code: str) -> list[Entry]:
    found = [Entry()]
    while rest := code.lstrip():
        comment = re.match(COMMENT, rest, re.S)
        if comment or code[: -len(rest)].count("\n") > 1:
            found.append(Entry(comment[0] if comment else ""))
        taken = comment[0] if comment else first_declaration(rest)
        if not comment:
            found[-1].declarations.append(taken)
        code = rest[len(taken):]
    return [entry for entry in found if entry.comment or entry.declarations]


def read_header(path: Path) -> list[Entry]:
    code = path.read_text()
    for pattern in SCAFFOLDING:
        code = re.sub(pattern, "", code, flags=re.S | re.M)
    return entries(code)


def without_markers(comment: str) -> str:
    return re.sub(r"^ *(/\*|\*(?!/)|//) ?|\s*\*/$", "", comment, flags=re.M).strip()


def fenced(language: str, code: str) -> str:
    return f"```{language}\n{code.strip()}\n```"


def prose(text: str, language: str, links: dict[str, str]) -> list[str]:
    """Markdown for a comment. Indented paragraphs become code, and known names become links."""

    def mark(word: re.Match[str]) -> str:
        name = word[0].strip("`")
        return f"[`{name}`]({links[name]})" if name in links else f"`{name}`"

    return [
        fenced(language, textwrap.dedent(paragraph))
        if paragraph.startswith("  ")
        else CODE_WORD.sub(mark, paragraph).replace("\nErrors:", "\n\nErrors:")
        for paragraph in re.split(r"\n\n(?! )|(?<=[.:])\n\n", text)
        if paragraph
    ]


def anchor(heading: str) -> str:
    return "#" + re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


# C


def c_name(declaration: str) -> str:
    for pattern in r"\A#define (\w+)", r"\Atypedef .*?(\w+);[^\n]*\Z", r"(\w+)\(":
        if found := re.search(pattern, declaration, re.S):
            return found[1]
    raise ValueError(f"cannot find the name in: {declaration}")


def c_heading(entry: Entry) -> str:
    return ", ".join(c_name(declaration) for declaration in entry.declarations)


def c_code(declaration: str) -> str:
    """Without an initializer's members, and with the lines that follow RDZV_API realigned."""
    if declaration.startswith("#"):
        return re.sub(r" *\\\n.*", " { /* the defaults */ }", declaration, flags=re.S)
    if declaration.startswith("typedef"):
        return declaration
    return re.sub(r"\n *", "\n" + " " * (declaration.index("(") + 1), declaration)


def c_header(found: list[Entry], links: dict[str, str]) -> Iterator[str]:
    for entry in found:
        text = without_markers(entry.comment)
        title, _, rest = text.partition("\n\n")
        if entry.declarations:
            yield f"#### {c_heading(entry)}"
            yield fenced("c", "\n".join(map(c_code, entry.declarations)))
        elif "." not in title:
            yield f"### {title}"
            text = rest
        elif entry is not found[0]:
            yield "---"  # the text introduces what follows
        yield from prose(text, "c", links)


# C++


def class_head(declaration: str) -> re.Match[str] | None:
    return re.match(r"(template <.*>\n)?(class|struct) ([\w<>:]+)[^{;]* \{\n", declaration)


def signature(declaration: str) -> str:
    """A class without its private part, or a function without its body."""
    if head := class_head(declaration):
        body = textwrap.dedent(declaration[head.end(): declaration.rindex("}")])
        public = re.sub(r"^public:\n|^private:\n.*", "", body, flags=re.S | re.M)
        label = " public:\n" if head[2] == "class" else ""
        return f"{head[0]}{label}{textwrap.indent(members(public), '  ')}\n}};"
    parameters_seen = False
    for at, token in outermost(declaration):
        parameters_seen |= token == ")"
        if parameters_seen and (token == "{" or declaration.startswith(" : ", at)):
            return declaration[:at].rstrip() + ";"
    return declaration


def members(body: str) -> str:
    groups = []
    for entry in entries(textwrap.dedent(body)):
        shown = [signature(d) for d in entry.declarations if not d.startswith("static_assert")]
        groups.append("\n".join([entry.comment, *shown]).strip())
    return "\n\n".join(groups)


def cpp_name(declaration: str) -> str:
    if head := class_head(declaration):
        return head[3].partition("<")[0]
    if found := re.search(r"using (\w+)|(?<= )(\w+)[({]", signature(declaration)):
        return found[1] or found[2]
    return ""  # a class that is only declared here, or a member that is only defined here


def wrapped_function(entry: Entry) -> str:
    """The C function behind a function of C++, since that has the description."""
    functions = "".join(code for code in entry.declarations if not class_head(code))
    found = re.search(r"detail::call\((\w+)", functions)
    return found[1] if found else ""


def cpp_header(found: list[Entry], prefix: str, links: dict[str, str]) -> Iterator[str]:
    heading = ""
    for entry in found:
        names = dict.fromkeys(filter(None, map(cpp_name, entry.declarations)))
        title = ", ".join(name if name == "Codec" else prefix + name for name in names)
        if title and title != heading:
            heading = title
            yield f"### {title}"
        text = without_markers(entry.comment)
        if wrapped := wrapped_function(entry):
            text += f" See {wrapped}."
        yield from prose(text.strip(), "cpp", links)
        if names:
            yield fenced("cpp", "\n".join(map(signature, entry.declarations)))


# Python


def is_property(function: Function) -> bool:
    return any(ast.unparse(each).endswith("property") for each in function.decorator_list)


def python_signature(function: Function) -> str:
    returns = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    if is_property(function):
        return function.name + returns.replace(" ->", ":")
    arguments = re.sub(r"^self(, )?", "", ast.unparse(function.args)).replace("=", " = ")
    keyword = "async " if isinstance(function, ast.AsyncFunctionDef) else ""
    return f"{keyword}{function.name}({arguments}){returns}"


def one_argument_a_line(line: str) -> str:
    indent = " " * (line.index("(") + 1)
    return line if len(line) <= 100 else re.sub(r", (?=\*|\w+:)", ",\n" + indent, line)


def with_inherited(owner: ast.ClassDef, module: ast.Module) -> list[ast.stmt]:
    """A class's statements, and then the functions that it has from its bases in that module."""
    bases = [ast.unparse(base).partition("[")[0] for base in owner.bases]
    overridden = {node.name for node in owner.body if isinstance(node, FUNCTIONS)} - {"__init__"}
    return owner.body + [
        node
        for base in module.body
        if isinstance(base, ast.ClassDef) and base.name in bases
        for node in with_inherited(base, module)
        if isinstance(node, FUNCTIONS) and node.name not in overridden
    ]


def python_members(owner: ast.ClassDef, module: ast.Module) -> Iterator[ast.AnnAssign | Function]:
    """The public attributes and functions."""
    for node in with_inherited(owner, module):
        if isinstance(node, ast.AnnAssign):
            yield node
        if not isinstance(node, FUNCTIONS):
            continue
        if node.name == "__init__":
            for line in node.body:
                if isinstance(line, ast.AnnAssign) and "._" not in ast.unparse(line.target):
                    yield line
        is_setter = any(isinstance(each, ast.Attribute) for each in node.decorator_list)
        # One in camel case is there only for PyTorch's C++ to call.
        if not node.name.startswith("_") and node.name.islower() and not is_setter:
            yield node


def python_item(node: ast.AnnAssign | Function) -> str:
    if isinstance(node, ast.AnnAssign):
        name = ast.unparse(node.target).removeprefix("self.")
        annotation = ast.unparse(node.annotation)
        return f"- `{name}`" if annotation.startswith("_") else f"- `{name}: {annotation}`"
    text = " ".join(prose(ast.get_docstring(node) or "", "python", {})).replace("\n", " ")
    return f"- `{python_signature(node)}`" + (f"<br>{text}" if text else "")


def python_definitions(module: ast.Module) -> Iterator[ast.ClassDef | Function]:
    for node in module.body:
        if isinstance(node, (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)):
            if not node.name.startswith("_"):
                yield node


def python_file(name: str) -> Iterator[str]:
    tree = ast.parse((MODULE / f"{name}.py").read_text())
    yield from prose(ast.get_docstring(tree) or "", "python", {})
    prefix = f"{name}." if name in ("aio", "torch", "verbs") else ""  # they use the same names
    for node in python_definitions(tree):
        text = ast.get_docstring(node) or ""
        yield f"### {prefix}{node.name}"
        if not isinstance(node, ast.ClassDef):
            yield fenced("python", one_argument_a_line(python_signature(node)))
        elif [ast.unparse(base) for base in node.bases] == ["Error"]:
            text = f"An `Error`. {text}"
        yield from prose(text, "python", {})
        if isinstance(node, ast.ClassDef):
            yield "\n".join(map(python_item, python_members(node, tree)))


# Pages


def page(title: str, guide: str, sections: dict[str, Iterator[str]]) -> str:
    contents = ", ".join(f"[{name}]({anchor(name)})" for name in sections)
    parts = [
        "<!-- Do not edit: docs/make_api.py writes this page from the source. -->",
        f"# {title}",
        f"This page describes {contents}. Start with the [guide](../programs/{guide}).",
    ]
    for name, section in sections.items():
        parts += [f"## {name}", *section]
    return "\n\n".join(filter(None, parts)) + "\n"


def headers(suffix: str) -> list[Path]:
    first = [INCLUDE / f"{stem}{suffix}" for stem in FIRST_HEADERS]
    return first + sorted(set(SOURCE.glob(f"*/include/rdma_rendezvous/*{suffix}")) - set(first))


def pages() -> dict[str, str]:
    c = {path.name: read_header(path) for path in headers(".h")}
    links = {
        c_name(declaration): anchor(c_heading(entry))
        for found in c.values()
        for entry in found
        for declaration in entry.declarations
    }
    from_cpp = {name: f"api-c.md{target}" for name, target in links.items()}
    cpp = {
        path.name: cpp_header(read_header(path), "verbs::" * ("verbs" in path.stem), from_cpp)
        for path in headers(".hpp")
    }
    python = {
        f"rdma_rendezvous.{name}".removesuffix(".__init__"): python_file(name)
        for name in PYTHON_FILES
    }
    return {
        "api-c.md": page("The C API", "library.md", {n: c_header(c[n], links) for n in c}),
        "api-cpp.md": page("The C++ API", "library.md", cpp),
        "api-python.md": page("The Python API", "python.md", python),
    }


def main() -> None:
    if sys.argv[1:] not in ([], ["--check"]):
        sys.exit("usage: docs/make_api.py [--check]")
    for name, text in pages().items():
        path = SOURCE / "docs/reference" / name
        if not sys.argv[1:]:
            path.write_text(text)
        elif not path.exists() or path.read_text() != text:
            sys.exit(f"{path.relative_to(SOURCE)} is out of date: run docs/make_api.py")


if __name__ == "__main__":
    main()
