"""Cells that keep no state, and have a process each: JavaScript, and Java with a `main`."""

import errno
import re
import shutil
import tempfile

from . import interpreter
from .cell import Cell, Json, failure, interruption
from .interpreter import Interpreter

_PROGRAMS = {"javascript": ["node"], "r": ["Rscript"], "java": ["java", "javac"]}
_ERRORS = {
    "javascript": r"^(?P<name>\w*Error)(?: \[\w+\])?: (?P<value>.*)",
    "java": r'(?:^Exception in thread "main" (?P<name>[\w.$]+):? ?|\berror: )(?P<value>.*)',
}
_TRACEBACK_CHARS = 20_000
_MODULE_SYNTAX = r"(?m)^\s*(import\s*[\w{*'\"]|export\s)|\bawait\b"
_REQUIRE = "globalThis.require = require('module').createRequire(process.cwd() + '/');"
_JAVA_HEADER = r"(?:\s|//.*|/\*[\s\S]*?\*/|(?:import|package)\s[^;]*;)*"
_JAVA_TOKENS = (
    r'"""[\s\S]*?"""|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\'|//.*|/\*[\s\S]*?\*/|[{}]'
    r"|(?<!\.)\b(?:class|record|enum|interface)\s+(?P<type>\w+)|(?P<main>\bvoid\s+main\s*\()"
)


def require(language: str) -> None:
    for program in _PROGRAMS[language]:
        interpreter.require(program, "Install it on the host, or use an image that has it.")


def is_exhaustion(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EAGAIN, errno.EMFILE)


def is_script(cell: Cell) -> bool:
    if cell.language == "java":
        return _class_with_main(cell.code) is not None
    return cell.language == "javascript"


def java_command(threads: int) -> list[str]:
    return ["java", "-XX:+UseSerialGC", f"-XX:ActiveProcessorCount={threads}"]


def run(cell: Cell) -> None:
    folder = tempfile.mkdtemp(prefix="cell-", dir="/tmp")
    try:
        process = {"javascript": _node, "java": _java}[cell.language](cell, folder)
        try:
            cell.begin()
            process.follow(cell)
        finally:
            process.close()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    cell.finish(_error(cell, process.exit_code))


def _node(cell: Cell, folder: str) -> Interpreter:
    """From standard input, since imports are then looked for in /workspace."""
    argv = ["node"]
    if re.search(_MODULE_SYNTAX, cell.code):
        argv += ["--input-type=module", "--require", write(f"{folder}/require.cjs", _REQUIRE)]
    return Interpreter(argv, cell.threads, stdin=write(f"{folder}/cell.js", cell.code))


def _java(cell: Cell, folder: str) -> Interpreter:
    """Java runs a file's first class, so ours goes first. It adds no line, to keep the numbers."""
    header = re.match(_JAVA_HEADER, cell.code)
    assert header
    body = cell.code[header.end() :]
    opening = "class Cell$ { public static void main(String[] args) throws Throwable { "
    source = f"{header[0]}{opening}{_class_with_main(body)}.main(args); }} }} {body}"
    argv = [*java_command(cell.threads), write(f"{folder}/Cell.java", source)]
    return Interpreter(argv, cell.threads)


def _class_with_main(source: str) -> str | None:
    depth, outermost = 0, None
    for token in re.finditer(_JAVA_TOKENS, source):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if token["type"] and depth == 0:
            outermost = token["type"]
        elif token["main"] and depth == 1:
            return outermost
    return None


def write(path: str, text: str) -> str:
    with open(path, "w", encoding="utf-8") as file:
        file.write(text)
    return path


def _error(cell: Cell, exit_code: int | None) -> Json | None:
    if exit_code == 0:
        return None
    if cell.stopped_at:
        return interruption()
    traceback = cell.stderr[-_TRACEBACK_CHARS:]
    if found := re.search(_ERRORS[cell.language], traceback, re.MULTILINE):
        return failure(found["name"] or "CompileError", found["value"], traceback)
    return failure("ExitError", f"It exited with code {exit_code}.", traceback)
