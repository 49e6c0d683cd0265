"""The languages that keep no state: each cell is a script, with a process of its own."""

import errno
import os
import re
import shutil
import tempfile
from base64 import b64encode

from . import interpreter
from .cell import MAX_RESULT_BYTES, Cell, Json, failure, interruption
from .files import open_regular
from .interpreter import Interpreter

_PROGRAMS = {"javascript": ["node"], "r": ["Rscript"], "java": ["java", "javac"]}
_ERRORS = {
    "javascript": r"^(?P<name>\w*Error)(?: \[\w+\])?: (?P<value>.*)",
    "r": r"^(?P<name>Error)(?: in .*? )?:\s+(?P<value>.*)",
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
_JAVA_IMPORTS = ("io", "math", "nio.file", "util", "util.function", "util.stream")


def require(language: str) -> None:
    for program in _PROGRAMS[language]:
        interpreter.require(program, "Install it on the host, or use an image that has it.")


def is_exhaustion(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EAGAIN, errno.EMFILE)


def run(cell: Cell) -> None:
    folder = tempfile.mkdtemp(prefix="cell-", dir="/tmp")
    try:
        process = {"javascript": _node, "r": _r, "java": _java}[cell.language](cell, folder)
        try:
            cell.begin()
            process.follow(cell)
        finally:
            process.close()
        _collect_plots(cell, folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    cell.finish(_error(cell, process.exit_code))


def _node(cell: Cell, folder: str) -> Interpreter:
    """From standard input, since imports are then looked for in /workspace."""
    argv = ["node"]
    if re.search(_MODULE_SYNTAX, cell.code):
        argv += ["--input-type=module", "--require", _write(f"{folder}/require.cjs", _REQUIRE)]
    return Interpreter(argv, cell.threads, stdin=_write(f"{folder}/cell.js", cell.code))


def _r(cell: Cell, folder: str) -> Interpreter:
    device = f'options(device = function(...) png("{folder}/%03d.png", 720, 540, res = 96))'
    script = _write(f"{folder}/cell.R", f"{device}\n{cell.code}\n")
    return Interpreter(["Rscript", script], cell.threads)


def _java(cell: Cell, folder: str) -> Interpreter:
    """Java runs a file's first class, so ours goes first. It adds no line, to keep the numbers."""
    header = re.match(_JAVA_HEADER, cell.code)
    assert header
    body = cell.code[header.end() :]
    opening = "class Cell$ { public static void main(String[] args) throws Throwable { "
    if owner := _class_with_main(body):
        source = f"{header[0]}{opening}{owner}.main(args); }} }} {body}"
    else:
        imports = "".join(f"import java.{name}.*; " for name in _JAVA_IMPORTS)
        source = f"{header[0]}{imports}{opening}{body}\n}} }}"
    options = ["-XX:+UseSerialGC", f"-XX:ActiveProcessorCount={cell.threads}"]
    return Interpreter(["java", *options, _write(f"{folder}/Cell.java", source)], cell.threads)


def _class_with_main(source: str) -> str | None:
    depth, outermost = 0, None
    for token in re.finditer(_JAVA_TOKENS, source):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if token["type"] and depth == 0:
            outermost = token["type"]
        elif token["main"] and depth == 1:
            return outermost
    return None


def _write(path: str, text: str) -> str:
    with open(path, "w", encoding="utf-8") as file:
        file.write(text)
    return path


def _collect_plots(cell: Cell, folder: str) -> None:
    for name in sorted(os.listdir(folder) if os.path.isdir(folder) else ()):
        if name.endswith(".png"):
            with open_regular(f"{folder}/{name}") as file:
                if png := b64encode(file.read(MAX_RESULT_BYTES)).decode():
                    cell.display({"png": png}, len(png))


def _error(cell: Cell, exit_code: int | None) -> Json | None:
    if exit_code == 0:
        return None
    if cell.stopped_at:
        return interruption()
    traceback = cell.stderr[-_TRACEBACK_CHARS:]
    if found := re.search(_ERRORS[cell.language], traceback, re.MULTILINE):
        return failure(found["name"] or "CompileError", found["value"], traceback)
    return failure("ExitError", f"It exited with code {exit_code}.", traceback)
