#!/usr/bin/python3
"""Writes the API reference. libclang reads the public headers, and ast reads the Python module.

With --check it writes nothing, and fails if a page is out of date. In a header, a comment describes
the declarations from there to the next comment or blank line. A comment that stands alone is text,
and its first paragraph is a heading if it is no sentence.
"""

from __future__ import annotations

import ast
import re
import sys
import textwrap
import tokenize
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from clang.cindex import AccessSpecifier, Cursor, CursorKind, Index, TokenKind, TranslationUnit

SOURCE = Path(__file__).resolve().parents[1]
INCLUDES = [SOURCE / "client/include", SOURCE / "proto/include"]
MODULE = SOURCE / "client/python/rdma_rendezvous"
FIRST_HEADERS = ["rendezvous", "store", "verbs", "verbs_peers"]
PYTHON_FILES = ["__init__", "store", "aio", "torch", "verbs"]

CLASSES = {
    CursorKind.CLASS_DECL,
    CursorKind.STRUCT_DECL,
    CursorKind.CLASS_TEMPLATE,
    CursorKind.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION,
}
FREE_FUNCTIONS = {CursorKind.FUNCTION_DECL, CursorKind.FUNCTION_TEMPLATE}
CALLABLES = FREE_FUNCTIONS | {CursorKind.CXX_METHOD, CursorKind.CONSTRUCTOR, CursorKind.DESTRUCTOR}
DATA = {CursorKind.VAR_DECL, CursorKind.FIELD_DECL, CursorKind.TYPE_ALIAS_DECL}

Function = ast.FunctionDef | ast.AsyncFunctionDef
FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef

# In a comment: what is quoted, *pointers, names with _ or ::, calls, headers, and codes of errors.
CODE_WORD = re.compile(
    r"`[^`]+`|\*[a-z]+|\b(?=[\w:.]*(_|::|\(\d?\)|\.h(pp)?\b))\w+((::|\.)\w+)*(\*|\(\d?\))?"
    r"|\b(NULL|OK|IO|TIMEOUT|MISMATCH|DENIED|LIMIT|CANCELLED|UNSUPPORTED|VERBS|EVICTED)\b"
)


# Reading the headers


@dataclass
class Entry:
    """Some declarations and the comment above them. Either may be missing."""

    comment: str
    declarations: list[Cursor] = field(default_factory=list)


class Header:
    """Clang finds the declarations and the comments, and they are shown as they were written."""

    def __init__(self, unit: TranslationUnit, path: Path, declarations: list[Cursor]) -> None:
        text = path.read_text()
        self.name = path.name
        self.lines = ["", *text.splitlines()]  # Clang counts from 1
        self.declarations = [each for each in declarations if each.location.file.name == str(path)]
        self.comments: dict[int, range] = {}  # those with lines of their own, by their last line
        for token in unit.get_tokens(extent=unit.get_extent(str(path), (0, len(text.encode())))):
            if token.kind == TokenKind.COMMENT:
                start, last = token.extent.start, token.extent.end.line
                if self.lines[start.line][: start.column - 1].strip():
                    continue
                above = self.comments.pop(start.line - 1, range(start.line, last))
                self.comments[last] = range(above.start, last + 1)

    def text(self, lines: range) -> str:
        return textwrap.dedent("\n".join(self.lines[number] for number in lines))

    def grouped(self, declarations: Iterable[Cursor]) -> dict[int, Entry]:
        """By the line where each begins."""
        found: dict[int, Entry] = {}
        for declaration in declarations:
            above = first_line(declaration) - 1
            if not found or above in self.comments or not self.lines[above]:
                found[above] = Entry(self.text(self.comments.get(above, range(0))))
            found[max(found)].declarations.append(declaration)
        return found

    def entries(self) -> list[Entry]:
        alone = {
            lines.start: Entry(self.text(lines))
            for lines in self.comments.values()
            if lines.start == 1 or not (self.lines[lines.stop] or self.lines[lines.start][0] == " ")
        }
        found = self.grouped(sorted(self.declarations, key=first_line))
        return [entry for _, entry in sorted((found | alone).items())]

    def signature(self, declaration: Cursor) -> str:
        """A function without its body, the head of a class, or all of anything else."""
        first, end = first_line(declaration), declaration.extent.end
        if declaration.kind in CLASSES:
            return self.text(range(first, declaration.location.line + 1))
        if declaration.kind == CursorKind.MACRO_DEFINITION and end.line > first:
            return f"#define {declaration.spelling} {{ /* the defaults */ }}"
        if declaration.kind not in CALLABLES:
            return self.text(range(first, end.line + 1))
        lines = [*self.lines[first: end.line], self.lines[end.line][: end.column - 1] + ";"]
        code = textwrap.dedent("\n".join(lines))
        for word in "RDZV_API ", "inline ":
            if code.startswith(word):
                code = code.removeprefix(word).replace("\n" + " " * len(word), "\n")
        return code

    def code(self, declaration: Cursor) -> str:
        """For a class, with its public members and their comments."""
        if declaration.kind not in CLASSES:
            return self.signature(declaration)
        body = "\n\n".join(
            "\n".join([entry.comment, *map(self.code, entry.declarations)]).strip()
            for entry in self.grouped(public_members(declaration)).values()
        )
        label = " public:\n" if declaration.kind == CursorKind.CLASS_DECL else ""
        return f"{self.signature(declaration)}\n{label}{textwrap.indent(body, '  ')}\n}};"


def first_line(declaration: Cursor) -> int:
    return int(declaration.extent.start.line)


def public_members(owner: Cursor) -> Iterator[Cursor]:
    for member in owner.get_children():
        if member.kind in CLASSES | CALLABLES | DATA:
            if member.access_specifier == AccessSpecifier.PUBLIC:
                yield member


def cpp_declarations(scope: Cursor) -> Iterator[Cursor]:
    for each in scope.get_children():
        if each.kind == CursorKind.NAMESPACE:
            if each.spelling != "std" and not each.spelling.endswith("detail"):
                yield from cpp_declarations(each)
        elif each.kind in FREE_FUNCTIONS | DATA or (each.kind in CLASSES and each.is_definition()):
            yield each


def c_declarations(scope: Cursor) -> Iterator[Cursor]:
    kinds = CursorKind.FUNCTION_DECL, CursorKind.TYPEDEF_DECL, CursorKind.MACRO_DEFINITION
    for each in scope.get_children():
        if each.kind in kinds and each.spelling.lower().startswith("rdzv_"):
            if each.spelling != "RDZV_API":
                yield each


def read_headers(suffix: str) -> list[Header]:
    """All the public ones that end with ".h", or with ".hpp"."""
    first = [INCLUDES[0] / f"rdma_rendezvous/{stem}{suffix}" for stem in FIRST_HEADERS]
    paths = first + sorted({p for i in INCLUDES for p in i.glob(f"*/*{suffix}")} - set(first))
    name = "all.c" if suffix == ".h" else "all.cpp"
    unit = Index.create().parse(
        name,
        ["-std=c99" if suffix == ".h" else "-std=c++17", *(f"-I{folder}" for folder in INCLUDES)],
        [(name, "".join(f'#include "{path}"\n' for path in paths))],
        TranslationUnit.PARSE_SKIP_FUNCTION_BODIES
        | (TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD if suffix == ".h" else 0),  # macros
    )
    for problem in unit.diagnostics:
        sys.exit(f"cannot read the headers: {problem}")
    declarations = list((c_declarations if suffix == ".h" else cpp_declarations)(unit.cursor))
    return [Header(unit, path, declarations) for path in paths]


# Text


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


# C and C++


def c_heading(entry: Entry) -> str:
    return ", ".join(declaration.spelling for declaration in entry.declarations)


def c_links(headers: list[Header]) -> dict[str, str]:
    """The anchor for each name, and for each value of an enum."""
    return {
        part.spelling: anchor(c_heading(entry))
        for header in headers
        for entry in header.entries()
        for declaration in entry.declarations
        for part in declaration.walk_preorder()
        if part is declaration or part.kind == CursorKind.ENUM_CONSTANT_DECL
    }


def c_header(header: Header, links: dict[str, str]) -> Iterator[str]:
    for index, entry in enumerate(header.entries()):
        text = without_markers(entry.comment)
        title, _, rest = text.partition("\n\n")
        if entry.declarations:
            yield f"#### {c_heading(entry)}"
            yield fenced("c", "\n".join(map(header.code, entry.declarations)))
        elif "." not in title:
            yield f"### {title}"
            text = rest
        elif index > 0:
            yield "---"  # the text introduces what follows
        yield from prose(text, "c", links)


def cpp_name(declaration: Cursor) -> str:
    prefix = "verbs::" if declaration.semantic_parent.spelling == "verbs" else ""
    return f"{prefix}{declaration.spelling}"


def cpp_header(header: Header, links: dict[str, str]) -> Iterator[str]:
    heading = ""
    for entry in header.entries():
        title = ", ".join(dict.fromkeys(map(cpp_name, entry.declarations)))
        if title and title != heading:
            heading = title
            yield f"### {title}"
        yield from prose(without_markers(entry.comment), "cpp", links)
        if entry.declarations:
            yield fenced("cpp", "\n".join(map(header.code, entry.declarations)))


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


def python_item(node: ast.AnnAssign | Function, comments: dict[int, str]) -> str:
    """An attribute's description is the comment at the end of its line."""
    if isinstance(node, ast.AnnAssign):
        name = ast.unparse(node.target).removeprefix("self.")
        annotation = ast.unparse(node.annotation)
        code = name if annotation.startswith("_") else f"{name}: {annotation}"
        text = comments.get(node.lineno, "").removeprefix("# ")
        text = text and f"{text[0].upper()}{text[1:]}."
    else:
        code, text = python_signature(node), ast.get_docstring(node) or ""
    text = " ".join(prose(text, "python", {})).replace("\n", " ")
    return f"- `{code}`" + (f"<br>{text}" if text else "")


def python_definitions(module: ast.Module) -> Iterator[ast.ClassDef | Function]:
    for node in module.body:
        if isinstance(node, (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)):
            if not node.name.startswith("_"):
                yield node


def python_file(name: str) -> Iterator[str]:
    source = (MODULE / f"{name}.py").read_text()
    tree = ast.parse(source)
    tokens = tokenize.generate_tokens(iter(source.splitlines(keepends=True)).__next__)
    comments = {each.start[0]: each.string for each in tokens if each.type == tokenize.COMMENT}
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
            yield "\n".join(python_item(each, comments) for each in python_members(node, tree))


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


def pages() -> dict[str, str]:
    c_headers = read_headers(".h")
    links = c_links(c_headers)
    from_cpp = {name: f"api-c.md{target}" for name, target in links.items()}
    c = {header.name: c_header(header, links) for header in c_headers}
    cpp = {header.name: cpp_header(header, from_cpp) for header in read_headers(".hpp")}
    python = {
        f"rdma_rendezvous.{name}".removesuffix(".__init__"): python_file(name)
        for name in PYTHON_FILES
    }
    return {
        "api-c.md": page("The C API", "library.md", c),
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
